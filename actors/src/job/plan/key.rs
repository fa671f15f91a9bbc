//! The key under which a call has its effect once, over all jobs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Planner;
use super::call::{Purpose, Use};
use crate::json::Json;
use crate::step::StepId;
use crate::template::JsonTemplate;
use crate::world::JobFacts;

const LONGEST_KEY: usize = 512;

impl Planner<'_> {
    pub(super) fn key(&self, used: &Use, tool: &str, args: &Json) -> Result<Option<String>, String> {
        self.key_from(used, tool, args, self.job.about())
    }

    /// The key that a release which rounded long numbers would have stored for the same call.
    pub(super) fn rounded_key(&self, used: &Use, tool: &str, args: &Json) -> Option<String> {
        let job = self.job.about();
        let job = JobFacts { input: job.input.rounded(), ..job };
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
        let step_of = |run: &StepId| self.job.definition.task.steps().iter().find(|step| run.is_run_of(&step.name));
        match (used.purpose, self.job.hook_at(used.step)) {
            (Purpose::Model | Purpose::Check, _) => None,
            (_, Some(hook)) => Some(&hook.args),
            (Purpose::Step, _) => step_of(used.step)?.args.as_ref(),
            (Purpose::Aside, _) => Some(&step_of(&used.step.parent()?.into())?.undo.as_ref()?.args),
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
