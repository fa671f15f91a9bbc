//! Tasks as a Mermaid chart. A node's id is made here, and only its label has the config's words.

use std::collections::BTreeSet;

use rienda_actors::definition::{Definition, Graph, Step, Task};
use rienda_actors::json::clip;
use rienda_actors::settings::Settings;

/// Draws these tasks, and the tasks that they call.
pub fn graph<'a>(settings: &'a Settings, tasks: impl Iterator<Item = &'a String>) -> String {
    let (mut wanted, mut drawn) = (Vec::from_iter(tasks), BTreeSet::new());
    let (mut lines, mut calls) = (vec!["flowchart TD".to_owned()], Vec::new());
    let place = |task: &String| settings.tasks.keys().position(|known| known == task).unwrap_or_default();
    wanted.reverse();
    while let Some(name) = wanted.pop() {
        let Some(definition) = settings.tasks.get(name).filter(|_| drawn.insert(name)) else { continue };
        let id = format!("t{}", place(name));
        lines.push(format!("  subgraph {id}[{}]", label([name.clone()])));
        let (inner, callers) = nodes(&id, definition);
        lines.extend(inner.iter().map(|line| format!("    {line}")));
        lines.push("  end".into());
        for (node, policy) in callers.iter().filter_map(|(node, tool)| Some((node, settings.tool(tool)?))) {
            let Some(task) = &policy.task else { continue };
            calls.push(format!(
                "  {node} -. {} .-> t{}",
                if policy.detach { "detaches" } else { "awaits" },
                place(task)
            ));
            wanted.push(task);
        }
    }
    lines.into_iter().chain(calls).map(|line| line + "\n").collect()
}

/// The lines of one task, and each of its nodes that calls a tool.
fn nodes(id: &str, definition: &Definition) -> (Vec<String>, Vec<(String, String)>) {
    let (mut lines, mut callers) = (Vec::new(), Vec::new());
    let (middle, tools) = match &definition.task {
        Task::Agent(agent) => (agent.model.first().to_string(), &agent.tools),
        Task::Program(program) => ("program".into(), &program.tools),
        task => {
            let graph = Graph::new(task.steps());
            for (place, step) in task.steps().iter().enumerate() {
                let (node, (open, close)) =
                    (format!("{id}_{place}"), if step.pause().next().is_some() { ("([", "])") } else { ("[", "]") });
                lines.push(format!("{node}{open}{}{close}", label(describe(step))));
                lines.extend(graph.after[place].iter().map(|earlier| format!("{id}_{earlier} --> {node}")));
                let offered =
                    step.agent.iter().filter_map(|agent| definition.agents.get(agent)).flat_map(|it| &it.tools);
                callers.extend(step.tool.iter().chain(offered).map(|tool| (node.clone(), tool.clone())));
            }
            return (lines, callers);
        }
    };
    lines.push(format!("{id}_own(({}))", label([middle])));
    for (place, tool) in tools.iter().enumerate() {
        lines.push(format!("{id}_own <--> {id}_{place}[{}]", label([tool.clone()])));
        callers.push((format!("{id}_{place}"), tool.clone()));
    }
    (lines, callers)
}

fn describe(step: &Step) -> Vec<String> {
    let bare = |source: &str| clip(source.replace("{{ ", "").replace(" }}", "").trim(), 60);
    let each = step.each.as_ref().map(|each| bare(&rienda_actors::json::text(&serde_json::json!(each))));
    let parts = [
        ("tool", step.tool.clone()),
        ("agent", step.agent.clone()),
        ("for each of", each),
        ("when", step.when.as_ref().map(|when| bare(when.source()))),
        ("repeat until", step.repeat.as_ref().map(|repeat| bare(repeat.until.source()))),
        ("undo", step.undo.as_ref().map(|undo| undo.tool.clone())),
    ];
    let waits = step.pause().map(|(key, template)| (key, Some(bare(template.source()))));
    let parts = waits.chain(parts).filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
    [step.name.clone() + if step.optional { " (optional)" } else { "" }].into_iter().chain(parts).collect()
}

fn label(lines: impl IntoIterator<Item = String>) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-.,:/()=!?'".contains(c) { c.to_string() } else { format!("#{};", c as u32) }
    };
    format!(
        "\"{}\"",
        lines.into_iter().map(|line| line.chars().map(escape).collect::<String>()).collect::<Vec<_>>().join("<br>")
    )
}
