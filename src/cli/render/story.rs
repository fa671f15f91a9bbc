//! A journal as a story.

use rienda_actors::cut::{Cut, Shortened};
use rienda_actors::event::Event;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Entry, HeldCall, JobId, Kinship, OpenHold, Record, State, StepId, Then, Verdict, open_holds};
use rienda_actors::json::{Json, clip};
use rienda_actors::program;
use rienda_actors::settings::Effect;
use rienda_actors::time::{Period, Timestamp, between};

use super::family::{Descendant, open_hook, tree};
use crate::desk::view::Job;
use crate::text::{count, one_line};

/// Where a value is cut. `show --json` has it whole.
const GLIMPSE: usize = 300;

pub fn story(job: &Job, family: &[Descendant]) -> String {
    let usage = job.usage;
    let facts = [
        ("job", Some(format!("{} ({})", job.id, job.task))),
        ("state", Some(job.reason.map_or(job.state.to_string(), |reason| format!("{} ({reason})", job.state)))),
        ("why", job.message.clone()),
        ("created", Some(format!("{:.0}", job.created_at))),
        ("took", job.finished_at.map(|end| Period(between(job.created_at, end)).to_string())),
        ("client", job.client.clone()),
        ("parent", job.parent.as_ref().map(JobId::to_string)),
        ("key", job.key.clone()),
        ("thread", job.thread.clone()),
        ("batch", job.batch.clone()),
        ("model", job.model.as_ref().map(ToString::to_string)),
        ("fallback", job.fallback_from.as_ref().map(|model| format!("in place of {model}"))),
        ("tokens", (usage.total() > 0).then(|| format!("{} in, {} out", usage.input_tokens, usage.output_tokens))),
        ("cost", job.notable_cost().map(|cost| cost.to_string())),
        ("input", Some(clip(&job.input.text(), 2000))),
        ("output", (job.state == State::Done).then(|| job.output.text().into_owned())),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:<9}{}\n", value?.replace('\n', "\n         "))));
    let journal = job.journal.as_deref().unwrap_or_default();
    let width = journal.iter().map(|entry| tell(entry).0.len()).max().unwrap_or(0);
    let lines = journal.iter().map(|entry| {
        let (step, what) = tell(entry);
        format!("{}  {step:<width$}  {}\n", clock(entry.at), one_line(&what))
    });
    let printed = journal.iter().rev().find_map(|entry| match &entry.record {
        Record::Printed { stderr } => {
            Some(format!("Its last stderr:\n  {}\n\n", stderr.trim_end().replace('\n', "\n  ")))
        }
        _ => None,
    });
    let (facts, lines) = (facts.collect::<String>(), lines.collect::<String>());
    let (printed, tree, hooks) = (printed.unwrap_or_default(), tree(family), hooks(job));
    format!("{facts}\nJournal (UTC):\n{lines}\n{tree}{printed}{hooks}{}", next_steps(job, journal))
}

fn hooks(job: &Job) -> String {
    let told = job.hooks.iter().map(|hook| {
        let commands = hook.call_id.as_ref().filter(|_| hook.courier.is_none()).map(|call| {
            let resolve = format!("rienda resolve {} --call {call}", job.id);
            format!("  # send it again\n  {resolve} --not-run\n  # leave it at that\n  {resolve} --fail\n")
        });
        format!("Of this job, {}\n{}\n", open_hook(hook), commands.unwrap_or_default())
    });
    told.collect()
}

/// One line of `events`.
pub fn event(event: &Json) -> String {
    let Ok(Event { job, task, entry, .. }) = event.parse() else {
        return format!(
            "({} events were missed, because this reader fell behind)",
            event.get("events").unwrap_or_default()
        );
    };
    let (step, what) = tell(&entry);
    format!("{}  {job}  {task}  {}", clock(entry.at), one_line(format!("{step} {what}").trim()))
}

fn clock(at: Timestamp) -> impl std::fmt::Display {
    at.strftime("%H:%M:%S%.3f")
}

fn glimpse(value: &Json) -> String {
    clip(&value.text(), GLIMPSE)
}

fn cut(step: &StepId, left_out: &Cut, limit: u64) -> String {
    let (agent, exchanges) = (StepId::from(step.parent().unwrap_or_default()), left_out.exchanges as u64);
    let history = (exchanges > 0).then(|| format!("{} of history", count(exchanges, "exchange")));
    let results = left_out.results.iter().map(|&Shortened { turn, call, kept }| match kept {
        0 => format!("the result of {}", agent.turn(turn).call(call)),
        _ => format!("the result of {} after {}", agent.turn(turn).call(call), count(kept as u64, "byte")),
    });
    format!("to fit {limit} tokens, left out {}", history.into_iter().chain(results).collect::<Vec<_>>().join(", "))
}

/// A record's step, and what happened there.
fn tell(entry: &Entry) -> (&str, String) {
    let (step, what) = tell_record(entry);
    (step, entry.by.iter().fold(what, |what, sender| format!("{what} ({sender})")))
}

fn tell_record(entry: &Entry) -> (&str, String) {
    match &entry.record {
        Record::Recalled { step, history, earlier, .. } => {
            let exchanges = earlier.as_ref().map_or(history.len(), |earlier| earlier.exchanges);
            (step, format!("recalled {} of its thread", count(exchanges as u64, "exchange")))
        }
        Record::Cut { step, left_out, limit, .. } => (step, cut(step, left_out, *limit)),
        Record::Asked { step, model, instead_of, reserved } => {
            let instead = instead_of.as_ref().map(|first| format!(", as the fallback for {first}")).unwrap_or_default();
            let reserved = reserved.map(|worst| format!(", with {worst} reserved")).unwrap_or_default();
            (step, format!("asked {model}{instead}{reserved}"))
        }
        Record::Batched { step, batch: None } => (step, "waits for the vendor's next batch".into()),
        Record::Batched { step, batch: Some(mark) } => (step, format!("joined the batch {mark}")),
        Record::Answered { step, answer, .. } => {
            let said =
                Some(&answer.text).filter(|text| !text.is_empty()).map(|text| format!("said: {}", clip(text, GLIMPSE)));
            let wants = answer.calls.iter().map(|call| format!("wants {}", call.name));
            (
                step,
                said.into_iter()
                    .chain(wants)
                    .reduce(|all, next| format!("{all}; {next}"))
                    .unwrap_or("said nothing".into()),
            )
        }
        Record::Planned { step, tool, args, call_id, key, .. } => {
            let key = key.as_ref().map(|key| format!(", key {key}")).unwrap_or_default();
            (step, format!("{} {} (call id {call_id}{key})", tool.trim_start_matches(':'), glimpse(args)))
        }
        Record::Sent { step, effect: Effect::None } => (step, "sent".into()),
        Record::Sent { step, effect } => (step, format!("sent (effect: {effect})")),
        Record::Returned { step, result, .. } => (step, format!("returned {}", glimpse(result))),
        Record::Spawned { step, child, task, how: Kinship::Awaited } => (step, format!("made job {child} of {task}")),
        Record::Spawned { step, child, task, how: Kinship::Detached } => {
            (step, format!("made job {child} of {task}, and went on"))
        }
        Record::Spawned { step, child, how: Kinship::Resumed, .. } => {
            (step, format!("took up its child {child} again"))
        }
        Record::Awaited { step, until, signal: None } => (step, format!("sleeps until {until:.0}")),
        Record::Awaited { step, until, signal: Some(name) } => {
            (step, format!("waits for the signal {name} until {until:.0}"))
        }
        Record::Elapsed { step } => (step, "its time is up".into()),
        Record::Listed { step, items } => (step, format!("runs over {}", count(items.items().len() as u64, "item"))),
        Record::Gathered { input } => ("", format!("a further message joined: {}", glimpse(input))),
        Record::Owed { step, courier } => (step, format!("still owed; job {courier} goes on trying")),
        Record::Undelivered { step, why } => (step, format!("not delivered: {}", clip(why, GLIMPSE))),
        Record::Borrowed { step, from, .. } if step.is_empty() => {
            (step, format!("not run, as job {from} had the result"))
        }
        Record::Borrowed { step, from, result } => {
            (step, format!("not sent, as call {from} had the same key and returned {}", glimpse(result)))
        }
        Record::Failed { step, fault, free, then, .. } => {
            let request = fault.request_id.as_ref().map(|id| format!(" (request id {id})")).unwrap_or_default();
            let then = match then {
                Then::RetryAt(_) if fault.too_long.is_some() => "spends no attempt".into(),
                Then::RetryAt(_) if *free => "waits for its lane, at no cost".into(),
                Then::RetryAt(at) => format!("next try in {}", Period(between(entry.at, *at))),
                Then::Refused => "refused".into(),
                Then::GaveUp => "given up".into(),
                Then::InDoubt => "in doubt".into(),
            };
            let class = fault.shown_class().map(|class| format!(" ({class})")).unwrap_or_default();
            (step, format!("failed{class}: {}{request}; {then}", clip(&fault.to_string(), GLIMPSE)))
        }
        Record::ChildCost { child, cost: Some(cost) } => ("", format!("job {child} has cost {cost}")),
        Record::ChildCost { child, cost: None } => ("", format!("job {child} has used a model with no price")),
        Record::Unaffordable { step, why } => (step, format!("not sent: {why}")),
        Record::Interrupted { step } => (step, "cut off before its answer came".into()),
        Record::Withdrawn { step } => (step, "not sent after all, so it goes again".into()),
        Record::Approved { step } => (step, "approved".into()),
        Record::Rejected { step, why } => (step, format!("not sent: {why}")),
        Record::Resolved { step, verdict, by_check } => {
            let found = match verdict {
                Verdict::Ran(result) => format!("it ran; the job goes on with {}", glimpse(result)),
                Verdict::NotRun => "it did not run".into(),
                Verdict::Fail => "the step fails".into(),
            };
            (step, format!("{} says {found}", if *by_check { "its check" } else { "an operator" }))
        }
        Record::Skipped { step, why, .. } => (step, format!("skipped: {why}")),
        Record::Held(hold) => (&hold.step, format!("held ({})", hold.reason)),
        Record::CancelAsked => ("", "asked to cancel".into()),
        Record::Aborted(abort) => ("", format!("goes no further: {}", abort.message)),
        Record::Finished { state, reason, .. } => {
            ("", reason.map_or(state.to_string(), |reason| format!("{state} ({reason})")))
        }
        Record::Retried { .. } => ("", "retried by an operator".into()),
        Record::Rewound { undone } if undone.is_empty() => ("", "resumes at the step that failed".into()),
        Record::Rewound { undone } => ("", format!("runs again what was undone: {}", undone.join(", "))),
        Record::Relayed { model: Some(model), usage, .. } => {
            ("", format!("{model} answered the program ({} tokens)", usage.total()))
        }
        Record::Relayed { .. } => ("", "a provider answered the program".into()),
        Record::RelayFailed { model, fault, .. } => {
            ("", format!("{model} failed ({}): {}", fault.class, clip(&fault.to_string(), GLIMPSE)))
        }
        Record::Suspended => ("", "the program only waits, and is stopped meanwhile".into()),
        Record::Printed { stderr } => ("", format!("wrote {} to stderr", count(stderr.lines().count() as u64, "line"))),
        Record::Diverged { missing, .. } => ("", format!("diverged: it did not repeat {}", missing.join(", "))),
        Record::Restored => ("", "put back from a backup".into()),
        Record::Released => ("", "released by an operator".into()),
        Record::Crashed { message, .. } => ("", format!("crash: {message}")),
    }
}

fn next_steps(job: &Job, journal: &[Entry]) -> String {
    if job.state == State::Dead {
        return format!("To resume it at the step that failed: rienda dead retry {}", job.id);
    }
    // A job that is set aside as unreadable has its commands in its message, and an older hold would offer wrong ones.
    let is_open = !job.state.is_finished() && job.reason != Some(Reason::Unreadable);
    let holds = open_holds(journal.iter().map(|entry| &entry.record).filter(|_| is_open));
    holds.into_iter().map(|hold| choices(&job.id, hold)).collect::<Vec<_>>().join("\n")
}

/// The exact call that waits for a person, and the commands to choose from.
fn choices(id: &JobId, hold: OpenHold) -> String {
    let is_program = hold.call.as_ref().is_some_and(|call| program::is_start(&call.tool));
    let call = hold.call.filter(|_| !is_program);
    // Naming the call keeps a command that is typed twice from settling the job's next call unseen.
    let which = call.as_ref().map_or(id.to_string(), |call| format!("{id} --call {}", call.id));
    let call = call.map(|HeldCall { tool, args, id: call_id }| {
        format!("The call:\n  tool     {tool}\n  args     {args}\n  call id  {call_id} (its Idempotency-Key or $RIENDA_CALL_ID)\n\n")
    });
    let choices: &[_] = match hold.reason {
        Reason::Restored => &[("release", "", "let it go on"), ("cancel", "", "end it")],
        Reason::Diverged => &[("release", "", "let it make this one call"), ("cancel", "", "end it")],
        Reason::Approval => &[("approve", "", "run it"), ("reject", "", "refuse it")],
        _ if is_program => &[
            ("resolve", "--not-run", "start it again: recorded answers and calls are replayed, its own effects repeat"),
            ("resolve", "--ran", "take it as done (--result JSON gives its output)"),
            ("resolve", "--fail", "leave it dead"),
        ],
        _ => &[
            ("resolve", "--ran", "it ran: go on (--result JSON gives what it returned)"),
            ("resolve", "--not-run", "it did not: send it again"),
            ("resolve", "--fail", "fail the step without sending it"),
        ],
    };
    let choices = choices.iter().map(|(command, flag, what)| {
        let which = if *command == "cancel" { id.as_str() } else { &which };
        format!("  # {what}\n  {}\n", format!("rienda {command} {which} {flag}").trim_end())
    });
    format!("{}Choose one:\n{}", call.unwrap_or_default(), choices.collect::<String>())
}
