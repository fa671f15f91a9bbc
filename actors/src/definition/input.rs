//! The check of a job's input against the templates that will read it.

use std::collections::BTreeSet;

use super::{Agent, Definition, Step, Task};
use crate::json::Json;
use crate::template::{Scope, Template, Unfilled};

impl Definition {
    /// The templates that need nothing but the input, and that a job cannot finish without.
    pub fn input_check(&self) -> InputCheck {
        InputCheck(match &self.task {
            Task::Agent(agent) => agent.prompts(),
            Task::Program(_) | Task::Courier(_) => Vec::new(),
            Task::Workflow(workflow) => {
                // An agent that is given no input of its own gets the job's.
                let prompts = |step: &Step| self.agents.get(step.agent.as_ref()?).map(Agent::prompts);
                let needed = |step: &Step| match (&step.when, &step.each) {
                    (Some(when), _) => vec![when.clone()],
                    (_, Some(each)) => each.leaves(),
                    _ => step
                        .templates()
                        .chain(prompts(step).filter(|_| step.input.is_none()).into_iter().flatten())
                        .collect(),
                };
                let is_early = |name: &String| matches!(name.split('.').next(), Some("input" | "job"));
                let leaves = workflow.steps.iter().filter(|step| !step.optional).flat_map(needed);
                leaves.filter(|leaf| leaf.reads().iter().all(is_early)).collect()
            }
        })
    }
}

/// Finds an input that lacks a field, before any model is paid.
pub struct InputCheck(pub(super) Vec<Template>);

impl InputCheck {
    /// The fields of the input that it reads by name.
    pub fn fields(&self) -> BTreeSet<String> {
        let field = |name: String| Some(name.strip_prefix("input.")?.split('.').next()?.to_owned());
        self.0.iter().flat_map(Template::reads).filter_map(field).collect()
    }

    pub fn check(&self, input: &Json) -> Result<(), Unfilled> {
        if self.0.is_empty() {
            return Ok(());
        }
        let unknown = ["id", "task", "key", "thread"].map(|name| (name, Json::of("")));
        let job = unknown.into_iter().chain([("input", input.clone())]);
        let scope = Scope::default().with("input", input).with_job(job, [input.clone()]);
        self.0.iter().try_for_each(|template| template.try_on(&scope))
    }
}
