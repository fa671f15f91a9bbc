//! The key under which a call has its effect once, over all jobs.

use serde_json::{Value, json};

use super::Planner;
use super::call::{Purpose, Use};
use crate::template::{JsonTemplate, Scope};

const LONGEST_KEY: usize = 512;

impl Planner<'_> {
    pub(super) fn key(&self, used: &Use, tool: &str, args: &Value) -> Result<Option<String>, String> {
        let Some(template) = self.settings.tool(tool).and_then(|policy| policy.key.as_ref()) else { return Ok(None) };
        let mut args = args.clone();
        sort_tables(&mut args, &json!(self.written_args(used)));
        let key = template.text(&Scope::new(&json!({"args": args, "job": self.job.about()})))?;
        match key.len() {
            // PostgreSQL's text cannot hold a NUL.
            1..=LONGEST_KEY if !key.contains('\0') => Ok(Some(key)),
            _ => Err(format!("it must be 1 to {LONGEST_KEY} bytes long, with no NUL")),
        }
    }

    /// The `args` in the config that this call's were made from, if any were.
    fn written_args(&self, used: &Use) -> Option<&JsonTemplate> {
        let task = &self.job.definition.task;
        let named = |name: &str| task.steps().iter().find(|step| step.name == name);
        match used.purpose {
            Purpose::Model | Purpose::Check => None,
            Purpose::Step => named(used.step)?.args.as_ref(),
            Purpose::Aside => {
                let hook = if used.step.starts_with("on_dead") { task.on_dead() } else { task.on_held() };
                used.step.parent().map_or(hook, |undone| named(undone)?.undo.as_ref()).map(|call| &call.args)
            }
        }
    }
}

/// A key may spell out a whole table, and must not change with the order of the config's lines. What a template
/// filled in keeps its own order, as it has in the keys that are stored.
fn sort_tables(args: &mut Value, written: &Value) {
    match args {
        Value::Object(fields) if written.is_object() => {
            fields.sort_keys();
            fields.iter_mut().for_each(|(name, field)| sort_tables(field, &written[name]));
        }
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| sort_tables(item, &written[at])),
        _ => {}
    }
}
