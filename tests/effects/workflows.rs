//! Steps, undoing them, and `dead retry`.

use serde_json::{Value, json};

use super::order;
use crate::support::{Latch, Mock, Reply, Request, Rig, assert_mentions, fate, provider};

const STEPS: &str = "
[[workflows.w.steps]]
name = 'reserve'
tool = 'reserve'
args = { order = '{{ input.order }}' }
undo = { tool = 'release', args = { receipt = '{{ steps.reserve.receipt }}' } }

[[workflows.w.steps]]
name = 'note'
tool = 'note'

[[workflows.w.steps]]
name = 'charge'
tool = 'charge'
args = { reserved = '{{ steps.reserve }}' }
undo = { tool = 'refund' }

[[workflows.w.steps]]
name = 'ship'
tool = 'ship'
";

/// Each tool is the path of its name at `shop`.
fn serving(shop: &Mock) -> Rig {
    let tools = ["reserve", "release", "note", "charge", "refund", "ship"];
    let tools = tools.map(|name| format!("[tools.{name}]\nurl = '{}/{name}'\n", shop.url)).concat();
    Rig::serving(&format!("{}{tools}{STEPS}", provider(&Mock::new(Reply::chat))))
}

/// Works, but for these tools. Status 0 never answers.
fn failing(statuses: &'static [(&str, u16)]) -> impl Fn(&Request) -> Reply {
    |request| match statuses.iter().find(|(tool, _)| *tool == &request.path[1..]) {
        Some((_, 0)) => Reply::never(),
        Some((_, status)) => Reply::error(*status, "not_today"),
        None => Reply::json(200, json!({"receipt": request.path})),
    }
}

fn calls(shop: &Mock) -> String {
    shop.paths().join(" ").replace('/', "")
}

fn retry(rig: &Rig, job: &Value) -> Value {
    rig.act(job, &["dead", "retry", "ID"])
}

#[test]
fn steps_run_in_order_on_earlier_results_and_the_last_is_the_output() {
    let shop = Mock::new(failing(&[]));
    let rig = serving(&shop);
    let agent = "[agents.a]\nmodel = 'p/m'\n[[workflows.w.steps]]\nname = 'tell'\nagent = 'a'\ninput = '{{ steps.ship.receipt }}'";
    rig.reconfigure("tool = 'ship'", &format!("tool = 'ship'\n{agent}"));
    assert_eq!(rig.outcome("w", order())["output"], "done /ship");
    assert_eq!(calls(&shop), "reserve note charge ship");
    assert_eq!(shop.bodies()[2], json!({"reserved": {"receipt": "/reserve"}}));
}

#[test]
fn a_failure_undoes_in_reverse_and_a_retry_repeats_only_what_was_undone() {
    let shop = Mock::new(failing(&[("ship", 422)]));
    let rig = serving(&shop);
    let job = rig.outcome("w", order());
    assert_eq!((&*fate(&job), &*calls(&shop)), ("dead tool", "reserve note charge ship refund release"));
    assert_eq!(shop.bodies()[5], json!({"receipt": "/reserve"}));
    assert_mentions(&job["message"], &["ship", "not_today"]);

    shop.answer(failing(&[]));
    assert_eq!(fate(&retry(&rig, &job)), "done");
    assert_eq!(calls(&shop), "reserve note charge ship refund release reserve charge ship");
    assert_eq!(shop.call_ids().iter().collect::<std::collections::BTreeSet<_>>().len(), 9);
}

#[test]
fn a_failed_undo_stops_no_other_and_a_retry_finishes_it_first() {
    let shop = Mock::new(failing(&[("ship", 422), ("refund", 403)]));
    let rig = serving(&shop);
    let job = rig.outcome("w", order());
    assert_eq!((&*fate(&job), &*calls(&shop)), ("dead undo_failed", "reserve note charge ship refund release"));
    assert_mentions(&job["message"], &["step charge needs refund"]);

    shop.answer(failing(&[]));
    assert_eq!(fate(&retry(&rig, &job)), "done");
    assert_eq!(calls(&shop), "reserve note charge ship refund release refund reserve charge ship");
}

#[test]
fn a_crash_while_undoing_resumes_the_undoing() {
    let shop = Mock::new(failing(&[("ship", 422), ("release", 0)]));
    let mut rig = serving(&shop);
    rig.reconfigure("[tools.release]", "[tools.release]\neffect = 'idempotent'");
    let id = rig.submit("w", order());
    shop.until_asked(6);
    rig.stop(nix::sys::signal::Signal::SIGKILL);
    shop.answer(failing(&[]));
    rig.serve();
    assert_eq!(fate(&rig.settled(&id)), "dead tool");
    assert_eq!(calls(&shop), "reserve note charge ship refund release release");
}

#[test]
fn an_optional_step_that_fails_or_stays_in_doubt_is_skipped() {
    for statuses in [&[("note", 422)], &[("note", 500)]] {
        let shop = Mock::new(failing(statuses));
        let rig = serving(&shop);
        rig.reconfigure("tool = 'note'", "tool = 'note'\noptional = true");
        let job = rig.outcome("w", order());
        assert_eq!((&*fate(&job), &*calls(&shop)), ("done", "reserve note charge ship"));
        assert_eq!(job["failures"][0]["step"], "note");
    }
}

#[test]
fn a_step_has_its_own_retry_policy() {
    let shop = Mock::new(failing(&[("note", 408)]));
    let rig = serving(&shop);
    rig.reconfigure("tool = 'note'", "tool = 'note'\nretry = { attempts = 2 }");
    rig.outcome("w", order());
    assert_eq!(calls(&shop), "reserve note note release");
}

#[test]
fn cancel_lets_the_call_in_flight_settle_and_then_undoes_it_too() {
    let (latch, works) = (Latch::default(), failing(&[]));
    let slow = latch.before(failing(&[]));
    let shop = Mock::new(move |request| if request.path == "/charge" { slow(request) } else { works(request) });
    let rig = serving(&shop);
    let id = rig.submit("w", order());
    shop.until_asked(3);
    rig.ask(&["cancel", &id]);
    latch.open();
    assert_eq!((&*fate(&rig.settled(&id)), &*calls(&shop)), ("cancelled", "reserve note charge refund release"));
}

#[test]
fn nothing_is_undone_while_a_step_is_in_doubt_even_after_a_cancel() {
    let shop = Mock::new(failing(&[("charge", 500)]));
    let rig = serving(&shop);
    let job = rig.act(&rig.outcome("w", order()), &["cancel", "ID"]);
    assert_eq!((&*fate(&job), &*calls(&shop)), ("held in_doubt", "reserve note charge"));

    assert_eq!(fate(&rig.act(&job, &["resolve", "ID", "--ran"])), "cancelled");
    assert_eq!(calls(&shop), "reserve note charge refund release");
}

#[test]
fn resolve_wants_the_result_that_a_later_step_reads() {
    let shop = Mock::new(failing(&[("reserve", 500)]));
    let rig = serving(&shop);
    let job = rig.outcome("w", order());
    assert_mentions(&rig.fails(1, &["resolve", job["id"].as_str().unwrap(), "--ran"]).stderr, &["--result"]);
    assert_eq!(fate(&rig.act(&job, &["resolve", "ID", "--ran", "--result", "7"])), "done");
    assert_eq!(shop.bodies()[2], json!({"reserved": 7}));
}

#[test]
fn fixing_the_config_fixes_a_dead_job() {
    let shop = Mock::new(failing(&[]));
    let rig = serving(&shop);
    rig.reconfigure("tool = 'ship'", "tool = 'ship'\nargs = { order = '{{ steps.reserve.recipt }}' }");
    let job = rig.outcome("w", order());
    assert_mentions(&job["message"], &["steps.reserve.recipt"]);

    rig.reconfigure("recipt", "receipt");
    assert_eq!(fate(&retry(&rig, &job)), "done");
    assert_eq!(calls(&shop), "reserve note charge refund release reserve charge ship");
    assert_eq!(shop.bodies()[7], json!({"order": "/reserve"}));
}

#[test]
fn a_retry_keeps_the_old_steps_if_one_that_ran_is_gone() {
    let shop = Mock::new(failing(&[("ship", 422)]));
    let rig = serving(&shop);
    let job = rig.outcome("w", order());
    rig.reconfigure("name = 'note'", "name = 'renamed'");
    shop.answer(failing(&[]));
    assert_eq!(fate(&retry(&rig, &job)), "done");
    assert_eq!(calls(&shop).matches("note").count(), 1);
}

#[test]
fn only_the_owner_of_a_key_undoes_it_and_that_frees_the_key() {
    let shop = Mock::new(failing(&[("ship", 422)]));
    let rig = serving(&shop);
    rig.reconfigure("[tools.reserve]", "[tools.reserve]\nkey = '{{ args.order }}'");
    let count = |tool| calls(&shop).matches(tool).count();
    rig.outcome("w", order());
    shop.answer(failing(&[]));
    rig.outcome("w", order());
    assert_eq!((count("reserve"), count("release")), (2, 1));

    shop.answer(failing(&[("ship", 422)]));
    assert_eq!(fate(&rig.outcome("w", order())), "dead tool");
    assert_eq!((count("reserve"), count("release")), (2, 1));
}

#[test]
fn dead_jobs_are_listed_retried_and_discarded_by_reason() {
    let shop = Mock::new(failing(&[("reserve", 422)]));
    let rig = serving(&shop);
    let refused = rig.outcome("w", order());
    shop.answer(|_| Reply::json(200, json!({"no": "receipt"})));
    rig.reconfigure("{{ steps.reserve }}", "{{ steps.note.receipt }}");
    rig.reconfigure("steps.reserve.receipt", "steps.reserve");
    let invalid = rig.outcome("w", order());
    assert_eq!(rig.ask(&["dead", "list"]).len(), 2);
    assert_eq!(rig.ask(&["dead", "list", "--reason", "invalid"])[0]["id"], invalid["id"]);

    shop.answer(failing(&[]));
    assert_eq!(fate(&rig.act(&refused, &["dead", "retry", "--reason", "tool"])), "done");
    assert_eq!(rig.act(&invalid, &["dead", "discard", "--all"])["state"], "cancelled");
    assert!(rig.ask(&["dead", "list"]).is_empty());
    rig.fails(1, &["dead", "retry", refused["id"].as_str().unwrap()]);
}
