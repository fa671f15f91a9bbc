//! A job among others: the jobs below it, its couriers, and its place in a thread.

use std::collections::BTreeSet;

use rienda_actors::job::{JobId, OpenHook, Record, StepId};
use rienda_actors::json::{Json, clip};

use crate::desk::view::{Job, Remembered, Told, ToldCall};
use crate::text::one_line;

pub const MOST_DESCENDANTS: usize = 100;

pub struct Descendant {
    pub id: JobId,
    pub depth: usize,
    /// The parent's step that started this job.
    step: StepId,
    /// `None` until it is read, and if it is no longer kept.
    pub job: Option<Job>,
}

impl Descendant {
    pub fn below(parent: &Job, depth: usize) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let made = parent.journal.iter().flatten().filter_map(|entry| match &entry.record {
            Record::Spawned { step, child: id, .. } | Record::Owed { step, courier: id } if seen.insert(id) => {
                Some(Self { id: id.clone(), depth, step: step.clone(), job: None })
            }
            _ => None,
        });
        made.collect()
    }
}

pub fn tree(family: &[Descendant]) -> String {
    let line = |Descendant { id, depth, step, job }: &Descendant| {
        let how = job.as_ref().map_or("no longer kept".into(), |job| {
            let state = job.reason.map_or(job.state.to_string(), |reason| format!("{} ({reason})", job.state));
            format!("{}  {state}", job.task)
        });
        format!("{}{id}  {how}  from {step}\n", "  ".repeat(*depth))
    };
    let more = if family.len() == MOST_DESCENDANTS { "  (the journal names any further ones)\n" } else { "" };
    if family.is_empty() {
        String::new()
    } else {
        format!("Children:\n{}{more}\n", family.iter().map(line).collect::<String>())
    }
}

pub fn open_hook(OpenHook { step, courier, error, .. }: &OpenHook) -> String {
    match courier {
        Some(courier) => format!("its hook {step} was still owed, and passed to job {courier}, which tries for a day."),
        None => {
            format!("its hook {step} was not delivered: {}", one_line(&clip(error.as_deref().unwrap_or_default(), 600)))
        }
    }
}

pub fn remembered(Remembered { id, state, finished_at, input, output, exchanges }: &Remembered) -> String {
    let line = |who: &str, text: &str| format!("  {who:<10}{}\n", text.trim().replace('\n', "\n            "));
    let call = |ToldCall { tool, args, result, is_error }: &ToldCall| {
        let outcome = if *is_error { "error:" } else { "=>" };
        line("tool", &one_line(&format!("{tool} {} {outcome} {}", clip(args.as_str(), 300), clip(&result.text(), 300))))
    };
    let file = |(_, file): (String, Json)| line("file", &file.get("name").unwrap_or_default().text());
    let exchange = |Told { prompt, attached, calls, answer }: &Told| {
        let between: String = attached.file_values().into_iter().map(file).chain(calls.iter().map(call)).collect();
        line("user", prompt) + &between + &line("assistant", answer)
    };
    let told = match exchanges.is_empty() {
        true => line("input", &input.text()) + &line("output", &output.text()) + "  (Agents are not shown this job.)",
        false => exchanges.iter().map(exchange).collect(),
    };
    format!("{id}  {:.0}  {state}\n{told}", finished_at.unwrap_or_default())
}
