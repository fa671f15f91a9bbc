//! Rehearses a config against simulated failures.
//!
//! Each task runs once with nothing wrong, which shows the requests that it makes. It then runs once
//! for each thing that can go wrong with each of them, and likewise for each branch that it did not take.
//! The actors, the store's SQL, the wires and the
//! classifiers are the real ones. The clock, the providers and the tools are not.

mod judge;
mod made_up;
mod providers;
mod rehearsal;
#[cfg(test)]
mod tests;
mod tools;
mod trouble;
mod values;
mod vendors;

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::definition::{Definition, Step, Task};
use rienda_actors::job::{Record, State, StepId};
use rienda_actors::time::{DAY, MINUTE};
use serde::Serialize;
use serde_json::Value;
use strum::VariantArray;

use self::made_up::{CHILD, MadeUp};
use self::rehearsal::{Rehearsal, Seen};
use self::trouble::{ModelTrouble, ToolTrouble, Trouble};
use crate::config::{Config, Disabled};

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub trials: Vec<Trial>,
    /// Why each task that was passed over could not be drilled.
    pub skipped: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

/// One failure, at one step of one task.
#[derive(Debug, Serialize)]
pub struct Trial {
    pub task: String,
    pub step: String,
    /// The model or tool that failed.
    pub target: String,
    pub failure: &'static str,
    pub expected: &'static str,
    pub observed: String,
    pub verdict: Grade,
    /// What is wrong, and what to change.
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Pass,
    Warn,
    Harm,
}

impl Findings {
    pub fn count(&self, verdict: Grade) -> usize {
        self.trials.iter().filter(|trial| trial.verdict == verdict).count()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Broken(#[from] anyhow::Error),
}

/// Drills every task, or only `task`. It runs runtimes of its own, so it must not be called on one.
pub fn run(config: &Config, task: Option<&str>, input: Option<&Value>) -> Result<Findings, Error> {
    // Every failure here is on purpose, and a log of them would read like a real incident.
    let _silence = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    let settings = config.settings(&Disabled { providers: BTreeMap::new(), tools: BTreeMap::new() });
    if task.is_some_and(|task| !settings.tasks.contains_key(task)) {
        let hint = crate::text::did_you_mean(task.unwrap_or_default(), settings.tasks.keys().map(String::as_str));
        return Err(Error::Usage(format!("there is no such task; {hint}")));
    }

    let mut report = Findings::default();
    for (name, definition) in settings.tasks.iter().filter(|(name, _)| task.is_none_or(|task| task == *name)) {
        if !matches!(definition.task, Task::Agent(_) | Task::Workflow(_)) {
            report.skipped.insert(name.clone(), "it is a program, and a drill starts no process".into());
            continue;
        }
        if let Some(Err(why)) = input.map(|input| definition.input_check().check(&input.clone().into())) {
            return Err(Error::Usage(format!("{why}, and `{name}` needs it")));
        }
        let rehearsal =
            |favoured: Option<&Step>| Rehearsal::new(config, name, MadeUp::new(definition, &settings, input, favoured));
        drill(rehearsal, definition, &mut report)?;
    }
    if config.file.alerts.is_none() {
        report.warnings.push("nobody would be told of a dead job, a held one or a halt; add [alerts]".into());
    }
    Ok(report)
}

fn drill<'a>(
    rehearse: impl Fn(Option<&Step>) -> Rehearsal<'a>,
    definition: &Definition,
    report: &mut Findings,
) -> anyhow::Result<()> {
    let rehearsal = rehearse(None);
    let (task, calm) = (rehearsal.task, rehearsal.run(None, DAY)?);
    if calm.summary.state != State::Done {
        let why = calm.summary.detail.message.unwrap_or_else(|| format!("it stays {}", calm.summary.state));
        let hint = format!("If the made-up input is at fault, run `rienda drill {task} --input JSON`");
        report.skipped.insert(task.to_owned(), format!("it does not finish even with no failure ({why}). {hint}"));
        return Ok(());
    }
    let mut tried = BTreeSet::new();
    strike(&rehearsal, definition, &calm, &mut tried, report)?;
    let mut warned = BTreeSet::new();
    for record in &calm.journal {
        let (Record::Rejected { step, why } | Record::Skipped { step, why, .. } | Record::Undelivered { step, why }) =
            record
        else {
            continue;
        };
        let branch = definition.task.steps().iter().find(|it| it.when.is_some() && step.is_run_of(&it.name));
        if let Some(branch) = branch {
            let rehearsal = rehearse(Some(branch));
            let calm = rehearsal.run(None, DAY)?;
            if calm.summary.state == State::Done && !calm.journal.contains(record) {
                strike(&rehearsal, definition, &calm, &mut tried, report)?;
                continue;
            }
        }
        if !tried.contains(&place_of(step)) && warned.insert(place_of(step)) {
            report.warnings.push(format!("step {step} of `{task}` was not drilled: {why}"));
        }
    }
    Ok(())
}

/// Runs the trials of each spot that is not among those `tried`.
fn strike(
    rehearsal: &Rehearsal,
    definition: &Definition,
    calm: &Seen,
    tried: &mut BTreeSet<String>,
    report: &mut Findings,
) -> anyhow::Result<()> {
    // Only a step's last item or round is drilled, since it has the most before it to undo.
    let spots: Vec<_> = spots(calm).into_iter().rev().filter(|spot| tried.insert(place_of(&spot.step))).collect();
    for Spot { step, target, troubles } in spots.into_iter().rev() {
        for trouble in troubles {
            // After a permanent failure a later step may rightly wait for ever on the halted lane, so give up soon.
            let patience = calm.took.min(DAY) + if trouble.is_permanent() { MINUTE * 5 } else { DAY };
            let seen = rehearsal.run(Some(&trouble), patience)?;
            let (verdict, advice) = judge::verdict(&trouble, &target, definition, calm, &seen);
            report.trials.push(Trial {
                task: rehearsal.task.to_owned(),
                step: step.to_string(),
                target: target.clone(),
                failure: trouble.name(),
                expected: trouble.expected(),
                observed: judge::describe(&trouble, calm, &seen),
                verdict,
                advice,
            });
        }
    }
    Ok(())
}

/// The step's id without its item and round parts.
fn place_of(step: &StepId) -> String {
    let is_kept = |(at, part): &(usize, &str)| *at == 0 || !(part.starts_with("item-") || part.starts_with("round-"));
    step.split('.').enumerate().filter(is_kept).map(|(_, part)| part).collect::<Vec<_>>().join(".")
}

/// A request or a wait of a task, and what can go wrong with it.
struct Spot {
    step: StepId,
    target: String,
    troubles: Vec<Trouble>,
}

/// Every tool call and wait for a signal, and each agent's last request, since by then it has effects that could repeat.
fn spots(calm: &Seen) -> Vec<Spot> {
    let (mut spots, mut requests) = (Vec::new(), 0);
    for record in &calm.journal {
        requests += usize::from(matches!(record, Record::Answered { .. }));
        let (step, target, troubles) = match record {
            Record::Answered { step, model, answer, .. } if answer.calls.is_empty() => {
                let troubles = ModelTrouble::VARIANTS.iter().map(|&kind| Trouble::Model { request: requests, kind });
                (step, model.to_string(), troubles.collect())
            }
            Record::Planned { step, tool, call_id, .. } if let Some(account) = calm.calls.get(call_id) => {
                // Only two things can go wrong with a child: it dies, or the daemon crashes while it runs.
                let of_child = [ToolTrouble::Refusal, ToolTrouble::CrashAfterActing];
                let kinds = if account.tool == CHILD { &of_child } else { ToolTrouble::VARIANTS };
                (step, tool.clone(), kinds.iter().map(|&kind| Trouble::Tool { call: call_id.clone(), kind }).collect())
            }
            Record::Awaited { step, signal: Some(name), .. } => {
                (step, format!("signal {name}"), vec![Trouble::NoSignal { step: step.clone() }])
            }
            _ => continue,
        };
        spots.push(Spot { step: step.clone(), target, troubles });
    }
    spots
}
