//! The key under which a call has its effect once, over all jobs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Planner;
use super::call::{Purpose, Use};
use crate::json::Json;
use crate::template::JsonTemplate;
use crate::world::JobFacts;

const LONGEST_KEY: usize = 512;

impl Planner<'_> {
    pub(super) fn key(&self, used: &Use, tool: &str, args: &Json) -> Result<Option<String>, String> {
        self.key_from(used, tool, args, self.job.about())
    }

    /// The key that a release which rounded long numbers would have stored for the same call.
    pub(super) fn rounded_key(&self, used: &Use, tool: &str, args: &Json) -> Option<String> {
        let job = JobFacts { input: self.job.input.rounded(), ..self.job.about() };
        self.key_from(used, tool, &args.rounded(), job).ok().flatten()
    }

    fn key_from(&self, used: &Use, tool: &str, args: &Json, job: JobFacts) -> Result<Option<String>, String> {
        let Some(template) = self.settings.tool(tool).and_then(|policy| policy.key.as_ref()) else { return Ok(None) };
        let key = template.text(&job.scope().with("args", &sort_tables(args, &json!(self.written_args(used)))))?;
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
fn sort_tables(args: &Json, written: &Value) -> Json {
    match written {
        Value::Object(_) if args.is_object() => {
            let fields: BTreeMap<_, _> = args.fields().into_iter().collect();
            Json::object(fields.iter().map(|(name, field)| (name, sort_tables(field, &written[&**name]))))
        }
        Value::Array(_) if args.is_list() => {
            Json::list(args.items().enumerate().map(|(at, item)| sort_tables(&item, &written[at])))
        }
        _ => args.clone(),
    }
}
