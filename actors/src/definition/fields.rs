//! The fields of its input that a task reads, as far as its templates show.

use serde::Serialize;

use super::{Agent, Definition, Task};
use crate::template::{JsonTemplate, Template};

/// This is a public format.
#[derive(Debug, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    /// A job without it is refused.
    pub required: bool,
    pub kind: FieldKind,
}

/// Where two uses of a field disagree, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    Any,
    Object,
    List,
    File,
}

impl Definition {
    /// The input's fields, in the order first named. Empty if the task takes its input whole, as a program does.
    pub fn fields(&self) -> Vec<Field> {
        let (checked, mut fields) = (self.input_check().0, Vec::<Field>::new());
        for (template, as_a_whole) in self.input_readers() {
            let mut paths = Vec::from_iter(template.paths());
            paths.sort_by_key(|path| template.source().find(path.get(1).map_or("", String::as_str)));
            for path in &paths {
                let parts = Vec::from_iter(path.iter().map(String::as_str));
                let (["input", name, within @ ..] | ["job", "input", name, within @ ..]) = &*parts else { continue };
                let dotted = format!("input.{name}");
                let is_looped_over =
                    [" ", "%", "-"].iter().any(|end| template.source().contains(&format!(" in {dotted}{end}")));
                let kind = match within.first() {
                    Some(index) if index.parse::<i64>().is_ok() => FieldKind::List,
                    Some(_) => FieldKind::Object,
                    None if is_looped_over && template.source().contains("for ") => FieldKind::List,
                    None => as_a_whole,
                };
                // What a branch reads may never be needed.
                let is_certain = !template.is_prepared_to_miss(&dotted) && !template.has_branches();
                let required = is_certain && checked.contains(&template);
                match fields.iter_mut().find(|field| field.name == *name) {
                    Some(known) => (known.required, known.kind) = (known.required || required, known.kind.max(kind)),
                    None => fields.push(Field { name: (*name).to_owned(), required, kind }),
                }
            }
        }
        fields
    }

    /// The templates whose `input` is the job's, each with the kind of a field that it uses whole.
    fn input_readers(&self) -> Vec<(Template, FieldKind)> {
        let leaves = |template: &Option<JsonTemplate>, kind| {
            template.iter().flat_map(JsonTemplate::leaves).map(|leaf| (leaf, kind)).collect::<Vec<_>>()
        };
        let of_agent = |agent: &Agent| {
            let texts = agent.system.iter().chain(&agent.prompt).map(|text| (text.clone(), FieldKind::Any));
            texts.chain(leaves(&agent.attach, FieldKind::File)).collect::<Vec<_>>()
        };
        let mut readers = match &self.task {
            Task::Agent(agent) => of_agent(agent),
            Task::Workflow(_) => Vec::new(),
            Task::Program(_) | Task::Courier(_) => return Vec::new(),
        };
        for step in self.task.steps() {
            let agent = step.agent.as_ref().filter(|_| step.input.is_none() && step.each.is_none());
            readers.extend(agent.and_then(|name| self.agents.get(name)).into_iter().flat_map(of_agent));
            readers.extend(leaves(&step.each, FieldKind::List).into_iter().filter(|(each, _)| !each.computes()));
            readers.extend(step.templates().map(|template| (template, FieldKind::Any)));
        }
        readers.extend(self.task.templates().map(|template| (template, FieldKind::Any)));
        readers
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fields(task: Value) -> Vec<String> {
        let reader = serde_json::from_value(json!({"model": "p/m", "prompt": "{{ input.own }}"})).unwrap();
        let agents = [("reader".to_owned(), reader)].into();
        let definition = Definition::new(serde_json::from_value(task).unwrap(), &agents, &Default::default());
        let show = |it: Field| format!("{}{} {:?}", it.name, if it.required { "" } else { "?" }, it.kind);
        definition.fields().into_iter().map(show).collect()
    }

    #[test]
    fn an_agents_fields_come_in_the_order_written() {
        let prompt = "Say if {{ input.text }} {{ input.buyer.name }} {{ input.note | default('') }} {{ input.rows[0] }}
                      {% for tag in input.tags %}{{ tag }}{% endfor %}";
        assert_eq!(
            fields(json!({"agent": {"model": "p/m", "prompt": prompt, "attach": "{{ input.scan }}"}})),
            ["text Any", "buyer Object", "note? Any", "rows List", "tags List", "scan File"]
        );
        assert!(fields(json!({"agent": {"model": "p/m", "prompt": "Answer {{ input }}"}})).is_empty());
    }

    #[test]
    fn a_workflow_has_an_agents_fields_only_where_it_passes_its_own_input_on() {
        let each = json!({"name": "pages", "each": "{{ input.pages }}", "agent": "reader"});
        let pay = json!({"name": "pay", "tool": "pay", "args": {"to": "{{ input.to }}"}, "optional": true});
        assert_eq!(fields(json!({"workflow": {"steps": [each, pay]}})), ["pages List", "to? Any"]);
        assert_eq!(fields(json!({"workflow": {"steps": [{"name": "read", "agent": "reader"}]}})), ["own Any"]);
    }
}
