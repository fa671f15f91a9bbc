//! A full context.

use super::history::Chat;
use super::*;
use crate::conversation::{Conversation, Message};
use crate::fault::TooLong;

fn too_long(limit: Option<u32>) -> Result<Answer, Fault> {
    Err(Fault { too_long: Some(TooLong { limit, tokens: None }), ..fault(Class::Invalid) })
}

fn request(bench: &mut Bench, step: &str) -> Arc<Conversation> {
    let Action::Ask { conversation, .. } = bench.work(step).action else { panic!("{step} is a call") };
    conversation
}

/// For each turn, whether it is signed and whether its result is whole.
fn turns(bench: &mut Bench, step: &str) -> Vec<(bool, bool)> {
    let of_turn = |message: &Message| {
        let Message::Turn(turn) = message else { return None };
        Some((turn.signed_for.is_some(), !turn.results[0].value.text().contains("left out")))
    };
    request(bench, step).messages.iter().filter_map(of_turn).collect()
}

fn find(bench: &mut Bench, turn: u32, bytes: usize) {
    bench.ask(&format!("turn-{turn}"), Ok(calls(&[("find", "A")])));
    bench.call(&format!("turn-{turn}.call-1"), returns(json!("x".repeat(bytes))));
}

#[test]
fn one_huge_result_is_cut_at_no_cost_in_attempts_or_signatures_and_the_journal_keeps_it() {
    let mut bench = Bench::agent(agent());
    find(&mut bench, 1, 500);
    find(&mut bench, 2, 1_000_000);
    while request(&mut bench, "turn-3").size() > 8000 {
        bench.ask("turn-3", too_long(None));
    }
    assert!(request(&mut bench, "turn-3").size() > 4000);
    assert_eq!(turns(&mut bench, "turn-3"), [(true, true), (true, false)]);
    assert!(bench.stored.bytes() > 1_000_000);
}

#[test]
fn a_cut_spoils_the_turns_after_it_and_stays_the_same_through_a_crash() {
    let mut bench = Bench::agent(with(agent(), "context", json!(3000)));
    (1..=3).for_each(|turn| find(&mut bench, turn, 4000));
    find(&mut bench, 4, 10);
    let before = format!("{:?}", request(&mut bench, "turn-5"));
    bench.crash();
    assert_eq!(format!("{:?}", request(&mut bench, "turn-5")), before);
    assert_eq!(turns(&mut bench, "turn-5"), [(true, false), (false, true), (false, true), (true, true)]);
}

#[test]
fn the_oldest_history_goes_before_any_result() {
    let prompts = ["one ", "two ", "six "].map(|word| word.repeat(500));
    let mut bench = Chat::of(&prompts.each_ref().map(String::as_str)).begin(agent(), "now", Format::NEWEST);
    find(&mut bench, 1, 2000);
    bench.ask("turn-2", too_long(Some(2500)));
    let request = request(&mut bench, "turn-2");
    assert!(
        matches!(&request.messages[..], [Message::Earlier(first), _, _] if first.prompt == prompts[2]),
        "{request:?}"
    );
    assert!(request.system.as_ref().unwrap().contains("left out"));
    assert_eq!(turns(&mut bench, "turn-2"), [(false, true)]);
}

#[test]
fn the_tokens_that_a_provider_counted_go_before_a_guess() {
    let mut bench = Bench::agent(with(agent(), "context", json!(3000)));
    find(&mut bench, 1, 5000);
    let (attempt, usage) = (bench.send("turn-2").unwrap(), Usage { input_tokens: 2900, ..Usage::default() });
    bench.job.settle_ask(&attempt, Ok(calls(&[("find", "A")])), Some(usage), bench.now, &mut StdRng::seed_from_u64(0));
    bench.call("turn-2.call-1", returns(json!("x".repeat(1000))));
    assert_eq!(turns(&mut bench, "turn-3"), [(true, false), (false, true)]);
}

#[test]
fn a_prompt_that_is_too_long_alone_is_invalid_but_not_by_a_limit_that_was_only_learned() {
    let begin = |agent| Chat::of(&["hello"]).begin(agent, &"x".repeat(8000), Format::NEWEST);
    let mut bench = begin(with(agent(), "context", json!(1000)));
    assert_eq!(bench.next(), "dead invalid");
    assert!(bench.message().contains("`context` is 1000"), "{}", bench.message());

    let mut bench = begin(agent());
    bench.job.windows.insert("p/m".parse().unwrap(), 1000);
    assert_eq!(request(&mut bench, "turn-1").messages.len(), 2);
    bench.ask("turn-1", too_long(None));
    bench.ask("turn-1", too_long(None));
    assert_eq!(bench.next(), "dead invalid");
    assert!(bench.message().contains("shorten the prompt"), "{}", bench.message());
}

#[test]
fn a_retry_sends_all_again() {
    let mut bench = Bench::agent(agent());
    find(&mut bench, 1, 50_000);
    bench.ask("turn-2", too_long(Some(2000)));
    find(&mut bench, 2, 10);
    bench.ask("turn-3", Err(fault(Class::Quota)));
    assert_eq!(bench.next(), "dead quota");
    bench.obey("retry");
    assert_eq!(turns(&mut bench, "turn-3"), [(true, true), (false, true)]);
}

#[test]
fn the_first_format_has_no_cuts() {
    let mut bench = Chat::default().begin(with(agent(), "context", json!(2000)), "now", Format::FIRST);
    find(&mut bench, 1, 50_000);
    assert_eq!(turns(&mut bench, "turn-2"), [(true, true)]);
    bench.ask("turn-2", too_long(Some(2000)));
    assert_eq!(bench.next(), "dead invalid");
}
