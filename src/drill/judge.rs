//! Says what a rehearsal came to, and whether that would do harm.

use std::time::Duration;

use rienda_actors::definition::Definition;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Hold, Record, State, StepId};
use rienda_actors::time::Period;

use super::Grade;
use super::rehearsal::Seen;
use super::trouble::Trouble;
use crate::text::count;

/// `calm` is the same job with nothing wrong.
pub fn verdict(
    trouble: &Trouble,
    target: &str,
    definition: &Definition,
    calm: &Seen,
    seen: &Seen,
) -> (Grade, Option<String>) {
    let harm = |advice| (Grade::Harm, Some(advice));
    let warn = |advice| (Grade::Warn, Some(advice));
    let more_attempts = format!("raise `attempts` in [retry], or in the `retry` that overrides it for {target}");
    let deadline = definition.task.deadline().filter(|_| seen.summary.reason == Some(Reason::Budget));

    let has_lost_hook = seen.has_lost_hook && !calm.has_lost_hook;

    if let Some(call) = seen.calls.values().find(|call| call.effects > 1) {
        harm(format!("{} acted twice. A step with an `undo` has an effect, so set its `effect` to \"once\"", call.tool))
    } else if trouble.is_permanent() && was_retried(seen) {
        harm(format!("a request that can never succeed was sent to {target} again"))
    } else if seen.summary.reason == Some(Reason::UndoFailed) {
        warn(format!("an undo failed: {}", seen.summary.detail.message.as_deref().unwrap_or_default()))
    } else if trouble.is_permanent() {
        (Grade::Pass, None)
    } else if let Trouble::NoSignal { step } = trouble {
        let why = seen.summary.detail.message.as_deref().unwrap_or_default();
        match seen.summary.state {
            State::Done => (Grade::Pass, None),
            _ => {
                warn(format!("at its `timeout` step {step} is null, and the job fails ({why}); a `when` can ask first"))
            }
        }
    } else if let Some(deadline) = deadline {
        warn(format!("the `deadline` of {deadline} ends the job first; raise it if a late answer is of any use"))
    } else if seen.summary.state != State::Done {
        harm(format!("a failure that passes cost the job; {more_attempts}"))
    } else if doubt(seen).is_some() || has_lost_hook || skips(seen).any(|(_, in_doubt)| in_doubt) {
        warn(format!("only a person can say whether {target} ran; give it a `check` that can"))
    } else if skips(seen).count() > skips(calm).count() {
        warn(format!("a failure that passes cost an optional step; {more_attempts}"))
    } else {
        (Grade::Pass, None)
    }
}

/// Whether any step failed twice at the same model or tool, not counting a stalled lane's probes.
fn was_retried(seen: &Seen) -> bool {
    seen.summary.detail.failures.iter().any(|failure| failure.attempt > 1)
}

fn doubt(seen: &Seen) -> Option<&Hold> {
    seen.journal.iter().find_map(|record| match record {
        Record::Held(hold) if hold.reason == Reason::InDoubt => Some(hold),
        _ => None,
    })
}

/// Each step that was passed over, and whether it was in doubt.
fn skips(seen: &Seen) -> impl Iterator<Item = (&StepId, bool)> {
    seen.journal.iter().filter_map(|record| match record {
        Record::Skipped { step, in_doubt, .. } => Some((step, *in_doubt)),
        _ => None,
    })
}

/// Such as "done 11s late, 1 failure".
pub fn describe(trouble: &Trouble, calm: &Seen, seen: &Seen) -> String {
    let (summary, late) = (&seen.summary, seen.took.saturating_sub(calm.took).as_secs_f64().round() as u64);
    let ending = match (summary.state, summary.reason) {
        (State::Done, _) if doubt(seen).is_some() => "held in doubt".into(),
        (State::Done, _) if late > 0 => format!("done {} late", Period(Duration::from_secs(late))),
        (state, Some(reason)) => format!("{state} ({reason})"),
        (state, None) => state.to_string(),
    };
    let struck = match trouble {
        Trouble::Model { .. } | Trouble::NoSignal { .. } => None,
        Trouble::Tool { call, .. } => seen.calls.get(call),
    };
    let failed = seen.journal.iter().filter(|record| matches!(record, Record::Failed { .. })).count();
    let tally = match struck {
        Some(call) => Some(format!("{}, {}", count(call.sends.into(), "send"), count(call.effects.into(), "effect"))),
        None => (failed > 0).then(|| count(failed as u64, "failure")),
    };
    let asides =
        seen.journal.iter().filter(|record| !calm.journal.contains(record)).filter_map(|record| match record {
            Record::Resolved { by_check: true, .. } => Some("settled by its check".into()),
            Record::Skipped { step, .. } => Some(format!("skipped {step}")),
            Record::Owed { .. } => Some("passed to a courier".into()),
            Record::Returned { step, .. } => step.strip_suffix(".undo").map(|step| format!("undid {step}")),
            _ => None,
        });
    let fallback = summary.detail.fallback_from.as_ref().and(summary.detail.model.as_ref());
    let fallback = fallback.map(|model| format!("fell back to {model}"));
    [ending]
        .into_iter()
        .chain(tally)
        .chain(fallback)
        .chain(asides)
        .chain(seen.has_lost_hook.then(|| "hook failed".into()))
        .collect::<Vec<_>>()
        .join(", ")
}
