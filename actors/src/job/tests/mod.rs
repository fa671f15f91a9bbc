//! The job's states, with no actor and no clock. A [`Bench`] plays the driver, the store and the outside.

mod agents;
mod calls;
mod cuts;
mod flows;
mod history;
mod hooks;
mod keys;
mod parallel;
mod programs;
mod properties;
mod workflows;

use std::collections::BTreeMap;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::*;
use crate::conversation::{Answer, AskedCall, Usage};
use crate::definition::{Task, ToolSpec};
use crate::fault::{Class, Fault};
use crate::format::Format;
use crate::retry::Retry;
use crate::schema::Schema;
use crate::settings::ToolPolicy;
use crate::store::{Ending, KeyOwner, KeyState, Letter, WaitState};
use crate::world::Outcome;

const TOOLS: &[&str] = &["charge", "refund", "ship", "mail", "find"];

struct Bench {
    job: Job,
    settings: Settings,
    now: Timestamp,
    stored: Stored,
    /// The store's, by `TOOL KEY`.
    keys: BTreeMap<String, KeyOwner>,
    /// Each call that was sent: its tool and arguments, and its id.
    sent: Vec<(String, String)>,
    children: Vec<Child>,
    /// The store's: what has become of each wait.
    waits: BTreeMap<String, WaitState>,
}

fn fault(class: Class) -> Fault {
    Fault::new(class, "it failed")
}

fn returns(result: Value) -> Outcome {
    Outcome::Done(result.into())
}

fn done() -> Outcome {
    returns(json!({"ok": true}))
}

fn not_run() -> Outcome {
    Outcome::NotRun(fault(Class::Network))
}

fn refused() -> Outcome {
    Outcome::Refused(fault(Class::Invalid))
}

fn unknown() -> Outcome {
    Outcome::Unknown(fault(Class::Timeout))
}

fn says(text: &str) -> Answer {
    Answer { text: text.into(), ..Answer::default() }
}

/// Calls each tool with an order.
fn calls(calls: &[(&str, &str)]) -> Answer {
    let call = |(name, order): &(&str, &str)| AskedCall {
        id: None,
        name: (*name).into(),
        args: json!({"order": order}).into(),
    };
    Answer { calls: calls.iter().map(call).collect(), ..Answer::default() }
}

/// A step that passes the input's `order` to the tool of its name.
fn step(tool: &str) -> Value {
    json!({"name": tool, "tool": tool, "args": {"order": "{{ input.order }}"}})
}

fn with(mut table: Value, key: &str, value: Value) -> Value {
    table[key] = value;
    table
}

fn agent() -> Value {
    json!({"model": "p/m", "tools": TOOLS})
}

impl Bench {
    fn agent(agent: Value) -> Self {
        Self::new(json!({"agent": agent}))
    }

    /// Its steps may run the agent `a`.
    fn workflow(steps: Value) -> Self {
        Self::new(json!({"workflow": {"steps": steps}}))
    }

    fn new(task: Value) -> Self {
        let spec = ToolSpec { description: String::new(), parameters: Schema::any_object(), hint: None };
        let specs = TOOLS.iter().map(|tool| ((*tool).to_owned(), spec.clone())).collect();
        let agents = [("a".to_owned(), serde_json::from_value(agent()).unwrap())].into();
        let definition = Arc::new(Definition::new(serde_json::from_value::<Task>(task).unwrap(), &agents, &specs));
        let retry = Retry { jitter: Some(false), ..Retry::default() };
        let policy = ToolPolicy { timeout: Duration::from_secs(30), retry, ..ToolPolicy::default() };
        let tools = TOOLS.iter().chain(&["program:task"]).map(|tool| ((*tool).to_owned(), policy.clone())).collect();
        let settings = Settings { tools, tasks: [("task".into(), definition.clone())].into(), ..Settings::default() };
        let now = Timestamp::UNIX_EPOCH;
        let row = Row {
            id: "job".to_owned().into(),
            task: "task".into(),
            key: None,
            thread: None,
            batch: None,
            priority: 0,
            created_at: now,
            run_at: None,
            ancestors: Vec::new(),
            sponsors: Vec::new(),
            client: None,
            definition: String::new(),
            version: 0,
            claim: 0,
            host: String::new(),
            format: Format::NEWEST,
            summary: Summary::default(),
            damage: None,
        };
        let stored = Stored { row, input: r#"{"order":"A"}"#.into(), journal: Vec::new() };
        let job = Job::load(stored.clone(), definition).unwrap();
        Self {
            job,
            settings,
            now,
            stored,
            keys: BTreeMap::new(),
            sent: Vec::new(),
            children: Vec::new(),
            waits: BTreeMap::new(),
        }
    }

    fn tool(&mut self, name: &str) -> &mut ToolPolicy {
        self.settings.tools.get_mut(name).unwrap()
    }

    fn key_by_order(&mut self, tool: &str) {
        self.tool(tool).key = Some("{{ args.order }}".to_owned().try_into().unwrap());
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    /// Returns the owner of a key that kept the write from being committed.
    fn commit(&mut self, place: &Place) -> Option<KeyOwner> {
        let write = self.job.write(place, self.now);
        let mut keys = self.keys.clone();
        for change in write.keys {
            let name = format!("{} {}", change.key.tool, change.key.key);
            match (keys.remove(&name), change.to) {
                (Some(owner), _) if owner.call_id != change.call_id => return Some(owner),
                (_, KeyState::Claimed { args_digest }) => {
                    keys.insert(name, KeyOwner { call_id: change.call_id, args_digest, result: None });
                }
                (owner, KeyState::Settled { result }) => {
                    keys.insert(name, KeyOwner { result: Some(result), ..owner.unwrap() });
                }
                (_, KeyState::Free) => {}
            }
        }
        self.keys = keys;
        self.children.extend(write.links.children);
        self.waits.extend(write.links.waits.into_iter().map(|change| (change.name, change.to)));
        self.stored.journal.extend(write.entries);
        self.job.saved(write.summary);
        self.stored.row = self.job.row.clone();
        None
    }

    /// Forgets all that is not in the store.
    fn crash(&mut self) {
        self.job = Job::load(self.stored.clone(), self.job.definition.clone()).unwrap();
        self.job.recover(|_| false, self.now);
    }

    /// Plans and commits. It says what the job's steps need, or else how it rests.
    fn next(&mut self) -> String {
        let needs = self.job.poll(&self.settings, self.now);
        let told = needs.iter().filter_map(|(step, need)| match need {
            Need::Send(_) => Some(format!("send {step}")),
            Need::Outcome => Some(format!("await {step}")),
            Need::Recall { .. } => Some("recall".into()),
            Need::Reply(_) => Some(format!("reply {step}")),
            Need::Time(until, _) => Some(format!("sleep {}", crate::time::between(self.now, *until).as_secs())),
            Need::Spawn(_) => Some(format!("spawn {step}")),
            Need::Post(post) => {
                Some(format!("{} {step}", post.nudge.as_ref().map_or("listen".into(), |it| format!("{:?}", it.1))))
            }
            Need::Backlog => Some("backlog".into()),
            Need::Person(_) => None,
        });
        let told = told.reduce(|all, next| format!("{all}, {next}"));
        assert_eq!(self.commit(&Place::Parked(needs.into_iter().map(|(_, need)| need.into()).collect())), None);
        let Summary { state, reason, .. } = &self.job.row.summary;
        told.unwrap_or_else(|| reason.map_or(state.to_string(), |why| format!("{state} {why}")))
    }

    #[track_caller]
    fn work(&mut self, step: &str) -> Box<Work> {
        let mut needs = self.job.poll(&self.settings, self.now);
        match needs.iter().position(|(outstanding, _)| **outstanding == *step).map(|at| needs.remove(at)) {
            Some((_, Need::Send(work))) => work,
            other => panic!("{step} is not to be sent: {other:?}, beside {needs:?}"),
        }
    }

    /// Commits the step's intent. `None` if another call has its key.
    #[track_caller]
    fn send(&mut self, step: &str) -> Option<Attempt> {
        let (work, step) = (self.work(step), StepId::from(step));
        let lane = work.lanes[0].clone();
        self.commit(&Place::Running);
        self.job.record(work.intent(step.clone(), &lane, None), self.now);
        if let Some(owner) = self.commit(&Place::Running) {
            self.job.rebase(self.stored.clone(), self.job.definition.clone()).unwrap();
            self.job.meet_key_owner(&step, owner, self.now);
            return None;
        }
        if let Action::Call { call, .. } = &work.action {
            self.sent.push((format!("{} {}", call.tool, call.args), call.id.clone()));
        }
        let (retry, waited) = (Retry { jitter: Some(false), ..work.retry }, Duration::ZERO);
        Some(Attempt { step, lane, retry, probe: false, is_fallback: false, waited, sent_at: self.now })
    }

    fn settle(&mut self, attempt: &Attempt, outcome: Outcome) {
        self.job.settle_call(attempt, outcome, self.now, &mut StdRng::seed_from_u64(0));
        self.commit(&Place::Running);
    }

    #[track_caller]
    fn call(&mut self, step: &str, outcome: Outcome) {
        let attempt = self.send(step).expect("a free key");
        self.settle(&attempt, outcome);
    }

    #[track_caller]
    fn ask(&mut self, step: &str, answer: Result<Answer, Fault>) {
        let (attempt, usage) = (self.send(step).unwrap(), Usage::new(10, 5));
        self.job.settle_ask(&attempt, answer, Some(usage), self.now, &mut StdRng::seed_from_u64(0));
        self.commit(&Place::Running);
    }

    /// From now on `mail` makes a child job, of the same task.
    fn mail_is_a_child(&mut self) {
        self.tool("mail").task = Some("task".into());
    }

    #[track_caller]
    fn spawn(&mut self, step: &str) {
        let needs = self.job.poll(&self.settings, self.now);
        let Some((_, Need::Spawn(spawn))) = needs.into_iter().find(|(own, _)| **own == *step) else {
            panic!("{step} makes no child")
        };
        self.job.spawn(*spawn, self.now);
        self.commit(&Place::Running);
    }

    fn mail(&mut self, letters: &[(&str, Json)]) {
        let letter =
            |(wait, data): &(&str, Json)| Letter { wait: (*wait).into(), data: data.to_string(), at: self.now };
        self.job.read_mail(letters.iter().map(letter).collect(), self.now).unwrap();
        self.commit(&Place::Running);
    }

    fn child_ends(&mut self, step: &str, state: State) {
        let summary =
            Summary { state, detail: Detail { output: Json::of(step), ..Detail::default() }, ..Summary::default() };
        self.mail(&[(step, Json::of(&Ending::from(&summary)))]);
    }

    /// Takes the command as it comes over the socket.
    fn try_to(&mut self, command: Value) -> Result<(), String> {
        self.job.obey(&serde_json::from_value(command).unwrap(), &self.settings, self.now)?;
        self.commit(&Place::Running);
        Ok(())
    }

    #[track_caller]
    fn obey(&mut self, command: &str) {
        self.try_to(json!({"do": command})).unwrap();
    }

    fn message(&self) -> &str {
        self.job.row.summary.detail.message.as_deref().unwrap_or_default()
    }

    fn output(&self) -> Value {
        self.job.row.summary.detail.output.to_value()
    }

    fn tools_sent(&self) -> Vec<&str> {
        self.sent.iter().filter_map(|(call, _)| call.split(' ').next()).collect()
    }

    fn keys(&self) -> Vec<&str> {
        self.keys.keys().map(String::as_str).collect()
    }
}
