//! A thread's history, through crashes, sweeps and retries.

use super::*;
use crate::conversation::Message;

/// The journals of a thread's done jobs, each with its end.
#[derive(Default)]
pub struct Chat(Vec<(Timestamp, Vec<String>)>);

impl Chat {
    /// Each job answers its prompt in capitals.
    pub fn of(prompts: &[&str]) -> Self {
        let mut chat = Self::default();
        prompts.iter().for_each(|prompt| chat.add(prompt));
        chat
    }

    fn add(&mut self, prompt: &str) {
        let mut bench = self.begin(agent(), prompt, Format::NEWEST);
        bench.ask("turn-1", Ok(says(&prompt.to_uppercase())));
        assert_eq!(bench.next(), "done");
        self.0.push((bench.now, bench.stored.journal));
    }

    pub(super) fn begin(&self, agent: Value, prompt: &str, format: Format) -> Bench {
        let mut bench = Bench::agent(with(agent, "history", json!(3)));
        bench.pass(self.0.len() as u64);
        (bench.stored.row.thread, bench.stored.row.format) = (Some("chat".into()), format);
        bench.stored.input = json!(prompt).to_string();
        self.resume(&mut bench);
        bench
    }

    pub(super) fn resume(&self, bench: &mut Bench) {
        bench.crash();
        if let Some((step, Need::Recall { prompt, attached, past })) = bench.job.poll(&bench.settings, bench.now).pop()
        {
            let done = self.0.iter().filter(|(end, _)| *end <= past.through).map(|(_, journal)| journal.clone());
            let mut journals: Vec<_> = done.rev().take(past.jobs).collect();
            journals.reverse();
            bench.job.recall(step, (prompt, attached), &past, journals, bench.now).unwrap();
        }
        bench.commit(&Place::Running);
    }
}

fn told(bench: &mut Bench, step: &str) -> String {
    let Action::Ask { conversation, .. } = bench.work(step).action else { panic!("{step} is a call") };
    let words = conversation.messages.iter().map(|message| match message {
        Message::Earlier(earlier) => {
            let results =
                earlier.turns.iter().flat_map(|turn| &turn.results).map(|it| format!(" [{}]", it.value.text()));
            format!("{}{} {}", earlier.prompt, results.collect::<String>(), earlier.answer)
        }
        Message::User(text) => text.clone(),
        Message::Turn(turn) if turn.signed_for.is_some() => "signed".into(),
        Message::Turn(_) => "unsigned".into(),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn in_second_turn(chat: &Chat, format: Format) -> Bench {
    let mut bench = chat.begin(agent(), "now", format);
    bench.ask("turn-1", Ok(calls(&[("find", "A")])));
    bench.call("turn-1.call-1", done());
    assert_eq!(told(&mut bench, "turn-2"), "two TWO three THREE four FOUR now signed");
    bench
}

#[test]
fn a_history_is_copied_only_in_the_first_format() {
    let chat = Chat::of(&["one", "two", "three", "four"]);
    for (format, is_copied) in [(Format::FIRST, true), (Format::NEWEST, false)] {
        let journal = in_second_turn(&chat, format).stored.journal.concat();
        assert_eq!((journal.contains("THREE"), journal.contains("earlier")), (is_copied, !is_copied));
    }
}

#[test]
fn a_retried_job_sends_the_history_that_it_began_with_though_its_thread_has_gone_on() {
    for format in [Format::FIRST, Format::NEWEST] {
        let mut chat = Chat::of(&["one", "two", "three", "four"]);
        let mut bench = in_second_turn(&chat, format);
        bench.ask("turn-2", Err(fault(Class::Invalid)));
        assert_eq!(bench.next(), "dead invalid");
        chat.add("five");
        bench.obey("retry");
        chat.resume(&mut bench);
        assert_eq!(told(&mut bench, "turn-2"), "two TWO three THREE four FOUR now signed");
        assert_eq!(bench.stored.journal.concat().matches("recalled").count(), 1);
    }
}

#[test]
fn once_a_sweep_has_changed_its_history_only_later_turns_are_signed() {
    for (swept, left) in [(2, "three THREE four FOUR now"), (4, "now")] {
        let mut chat = Chat::of(&["one", "two", "three", "four"]);
        let mut bench = in_second_turn(&chat, Format::NEWEST);
        chat.0.drain(..swept);
        chat.resume(&mut bench);
        bench.ask("turn-2", Ok(calls(&[("find", "B")])));
        bench.call("turn-2.call-1", done());
        chat.resume(&mut bench);
        assert_eq!(told(&mut bench, "turn-3"), format!("{left} unsigned signed"));
    }
}

#[test]
fn a_write_by_someone_else_does_not_make_a_job_read_its_history_again() {
    let mut bench = in_second_turn(&Chat::of(&["two", "three", "four"]), Format::NEWEST);
    bench.job.rebase(bench.stored.clone(), bench.job.definition.clone()).unwrap();
    assert_eq!(bench.next(), "send turn-2");
}

#[test]
fn a_job_that_died_is_remembered_only_if_it_had_made_a_call() {
    let mut chat = Chat::default();
    for (prompt, has_called) in [("refund", true), ("poison", false)] {
        let mut bench = chat.begin(agent(), prompt, Format::NEWEST);
        if has_called {
            bench.ask("turn-1", Ok(calls(&[("refund", "A"), ("nothing", "A")])));
            bench.call("turn-1.call-1", returns(json!("r-1")));
        }
        bench.ask(if has_called { "turn-2" } else { "turn-1" }, Err(fault(Class::Invalid)));
        assert_eq!(bench.next(), "dead invalid");
        chat.0.push((bench.now, bench.stored.journal));
    }
    let told = told(&mut chat.begin(agent(), "now", Format::NEWEST), "turn-1");
    assert_eq!(told, "refund [r-1] [this did not run] (This request was broken off here, and got no answer.) now");
}
