//! What a batch remembers of its file, so that its results can be written as the same sheet. This is a stored format.

use rienda_actors::definition::{Definition, Task};
use rienda_actors::store::StoredBatch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub task: Option<String>,
    pub file_name: Option<String>,
    /// How many rows the file has. A sample has jobs for only some.
    pub rows: Option<u64>,
    /// `None` unless the file was a table.
    pub table: Option<Table>,
    /// The fields that the task promises in its output.
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// Each as it was written, and the field that it became.
    pub columns: Vec<(String, String)>,
    /// `None` for a workbook.
    pub separator: Option<char>,
}

impl About {
    /// The default for a batch of the first release, which stored none.
    pub fn of(batch: &StoredBatch) -> Self {
        batch.about.as_deref().and_then(|about| serde_json::from_str(about).ok()).unwrap_or_default()
    }
}

/// The properties of the task's `output_schema`, or the fields of its `output`.
pub fn output_columns(definition: &Definition) -> Vec<String> {
    let last_agent = match &definition.task {
        Task::Agent(agent) => Some(&**agent),
        Task::Workflow(workflow) if workflow.output.is_some() => {
            let output = serde_json::json!(workflow.output);
            return output.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
        }
        task => task
            .steps()
            .last()
            .filter(|step| step.each.is_none())
            .and_then(|step| definition.agents.get(step.agent.as_ref()?)),
    };
    let properties = last_agent.and_then(|agent| agent.output_schema.as_ref()?.as_json()["properties"].as_object());
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}
