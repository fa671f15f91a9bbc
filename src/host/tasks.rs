//! The tasks that a caller may run, as the console's forms and MCP's tools show them.

use rienda_actors::definition::{Field, Task};
use serde::Serialize;

use super::{Caller, Loaded};

/// This is a public format.
#[derive(Serialize)]
pub struct Offer {
    pub name: String,
    /// `agent`, `workflow` or `program`.
    pub kind: &'static str,
    pub description: Option<String>,
    /// With none, it takes any JSON.
    pub fields: Vec<Field>,
}

impl Loaded {
    pub fn offers(&self, caller: &Caller) -> Vec<Offer> {
        let allowed = self.setup.settings.tasks.iter().filter(|(name, _)| caller.may_run(name));
        let offers = allowed.map(|(name, definition)| Offer {
            name: name.clone(),
            kind: match definition.task {
                Task::Agent(_) => "agent",
                Task::Workflow(_) => "workflow",
                Task::Program(_) | Task::Courier(_) => "program",
            },
            description: self.config.file.description_of(name).cloned(),
            fields: definition.fields(),
        });
        offers.collect()
    }
}
