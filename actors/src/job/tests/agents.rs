//! The agent loop.

use super::*;
use crate::conversation::Message;

/// What the model would be told of each call of its last turn.
fn results(bench: &mut Bench, step: &str) -> Vec<String> {
    let Action::Ask { conversation, .. } = bench.work(step).action else { panic!("{step} is a call") };
    let Some(Message::Turn(turn)) = conversation.messages.last() else { panic!("no turn: {conversation:?}") };
    turn.results.iter().map(|result| result.value.text().into_owned()).collect()
}

#[test]
fn the_calls_of_an_answer_run_in_order_and_the_model_hears_of_each() {
    let mut bench = Bench::agent(agent());
    bench.ask("turn-1", Ok(calls(&[("charge", "A"), ("nothing", "A"), ("ship", "A")])));
    assert_eq!(bench.next(), "send turn-1.call-1");
    bench.call("turn-1.call-1", returns(json!("paid")));
    bench.call("turn-1.call-3", refused());
    assert_eq!(results(&mut bench, "turn-2"), ["paid", "there is no tool named nothing", "it failed"]);
    bench.ask("turn-2", Ok(says("sorry")));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!("sorry")));
    assert_eq!(bench.job.row.summary.detail.usage.total(), 30);
}

#[test]
fn no_effect_starts_whose_result_the_model_could_never_be_shown() {
    for limit in [("max_turns", 1), ("token_budget", 15)] {
        let mut bench = Bench::agent(with(agent(), limit.0, json!(limit.1)));
        bench.ask("turn-1", Ok(calls(&[("charge", "A")])));
        assert_eq!((bench.next(), bench.sent.len()), ("dead budget".into(), 0));
    }
}

#[test]
fn an_answer_that_does_not_fit_is_repaired_once_and_once_more_for_each_retry() {
    let mut bench = Bench::agent(with(agent(), "output_schema", json!({"type": "integer"})));
    bench.ask("turn-1", Ok(says("seven")));
    bench.ask("turn-2", Ok(says("VII")));
    assert_eq!(bench.next(), "dead invalid");
    bench.obey("retry");
    bench.ask("turn-3", Ok(says("7")));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!(7)));
}

#[test]
fn a_fallback_takes_over_from_a_model_that_gave_up_unless_the_request_is_at_fault() {
    let mut bench = Bench::agent(with(agent(), "fallback", json!(["q/m"])));
    bench.ask("turn-1", Err(fault(Class::Quota)));
    bench.ask("turn-1", Ok(calls(&[("find", "A")])));
    bench.call("turn-1.call-1", done());
    assert_eq!(bench.work("turn-2").lanes[0].as_str(), "q/m", "it stays with the model that answered");
    bench.ask("turn-2", Err(fault(Class::Invalid)));
    assert_eq!(bench.next(), "dead invalid");
}

#[test]
fn a_request_that_a_crash_cut_off_spends_no_attempt() {
    let mut bench = Bench::agent(agent());
    for _ in 0..10 {
        bench.send("turn-1");
        bench.crash();
    }
    for _ in 0..4 {
        bench.ask("turn-1", Err(fault(Class::Server)));
        bench.pass(60);
    }
    assert_eq!(bench.next(), "dead server");
}

#[test]
fn a_retry_sends_a_call_that_failed_again_and_not_one_whose_refusal_the_model_has_read() {
    let mut bench = Bench::agent(agent());
    bench.ask("turn-1", Ok(calls(&[("charge", "A"), ("ship", "A")])));
    bench.call("turn-1.call-1", refused());
    for _ in 0..4 {
        bench.call("turn-1.call-2", not_run());
        bench.pass(60);
    }
    assert_eq!(bench.next(), "dead tool");
    bench.obey("retry");
    assert_eq!(bench.next(), "send turn-1.call-2");
}
