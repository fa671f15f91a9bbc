//! Hooks that are owed, their couriers, and approvals that run out.

use super::*;
use crate::alert::AlertKind;

fn telling(hooks: usize) -> Bench {
    let hook = json!({"tool": "mail", "args": {"text": "{{ job.output }}"}});
    let mut bench =
        Bench::new(json!({"workflow": {"steps": [step("charge")], "on_done": vec![hook; hooks], "deadline": "1s"}}));
    bench.call("charge", returns(json!("paid")));
    bench
}

/// The courier that the bench's job has last made.
fn courier_of(bench: &Bench) -> Bench {
    let (child, mut courier) = (bench.children.last().unwrap(), Bench::workflow(json!([])));
    (courier.stored.input, courier.stored.row.task) = (child.input.clone(), child.task.clone());
    (courier.stored.row.id, courier.settings.tasks) = (child.id.clone(), BTreeMap::new());
    courier.job =
        Job::load(courier.stored.clone(), Arc::new(crate::frozen::thaw(&child.definition.body).unwrap())).unwrap();
    courier
}

fn fail_until_it_is_passed_on(bench: &mut Bench, step: &str) {
    for _ in 0..4 {
        bench.call(step, not_run());
        bench.pass(8);
    }
}

#[test]
fn a_job_that_has_said_it_is_done_is_done_whatever_its_deadline_or_a_cancel() {
    let mut bench = telling(2);
    bench.call("on_done:1", done());
    bench.pass(5);
    assert!(bench.try_to(json!({"do": "cancel"})).unwrap_err().contains("on_done"));
    bench.call("on_done:2", done());
    assert_eq!((bench.next(), bench.sent[2].0.as_str()), ("done".into(), r#"mail {"text":"paid"}"#));
}

#[test]
fn a_hook_with_a_list_is_called_for_each_item_in_order() {
    let hook = json!({"tool": "mail", "each": "{{ job.output | pieces(5) }}", "args": {"text": "{{ item }}"}});
    for (output, expected) in
        [(json!("one two"), &["on_done:1+1", "on_done:1+2"][..]), (json!(""), &[]), (json!([]), &[])]
    {
        let mut bench = Bench::new(json!({"workflow": {"steps": [step("charge")], "on_done": hook}}));
        bench.call("charge", returns(output.clone()));
        for step in expected {
            assert_eq!(bench.next(), format!("send {step}"));
            bench.call(step, done());
        }
        assert_eq!(
            (bench.next(), bench.job.row.summary.detail.hooks.len()),
            ("done".into(), usize::from(output.is_array()))
        );
    }
}

#[test]
fn past_its_attempts_a_hook_and_those_behind_it_go_to_couriers_with_their_call_ids() {
    let mut bench = telling(2);
    fail_until_it_is_passed_on(&mut bench, "on_done:1");
    assert_eq!((bench.next(), bench.children.len()), ("done".into(), 2));
    assert_eq!(bench.children[0].thread, bench.children[1].thread);
    bench.children.pop();
    let mut courier = courier_of(&bench);
    while courier.next() != "dead tool" {
        courier.pass(300);
        courier.call("delivery", not_run());
    }
    assert!(
        courier.now >= Timestamp::UNIX_EPOCH + crate::time::DAY
            && courier.sent.iter().all(|sent| *sent == bench.sent[1])
    );
}

#[test]
fn a_hook_goes_behind_the_couriers_of_its_thread() {
    let mut bench = telling(1);
    bench.job.row.thread = Some("chat".into());
    assert_eq!(bench.next(), "backlog");
    bench.job.hook_backlog = Some(true);
    assert_eq!((bench.next(), bench.children[0].thread.as_deref()), ("done".into(), Some("chat.hook")));
}

#[test]
fn a_hook_that_is_refused_or_in_doubt_raises_an_alert_and_is_sent_again_only_on_request() {
    for (outcome, is_same_id) in [(refused(), false), (unknown(), true)] {
        let mut bench = telling(1);
        bench.call("on_done:1", outcome);
        bench.job.poll(&bench.settings, bench.now);
        assert_eq!(bench.job.write(&Place::Running, bench.now).alerts[0].kind, AlertKind::HookFailed);
        assert_eq!(
            (bench.next(), bench.children.len(), bench.job.row.summary.unsettled),
            ("done".into(), 0, is_same_id)
        );
        bench.obey("not_run");
        assert!(!bench.job.row.summary.unsettled && bench.try_to(json!({"do": "not_run"})).is_err());
        let mut courier = courier_of(&bench);
        courier.call("delivery", done());
        assert_eq!((courier.next(), courier.sent[0].1 == bench.sent[1].1), ("done".into(), is_same_id));
    }
}

#[test]
fn a_courier_in_doubt_makes_way_and_a_verdict_revives_it() {
    let mut bench = telling(1);
    fail_until_it_is_passed_on(&mut bench, "on_done:1");
    bench.next();
    let mut courier = courier_of(&bench);
    courier.call("delivery", unknown());
    assert_eq!(courier.next(), "dead in_doubt");
    courier.obey("retry");
    assert_eq!(courier.next(), "dead in_doubt");
    courier.obey("not_run");
    assert_eq!(courier.next(), "send delivery");
}

#[test]
fn a_hold_is_told_with_its_call_even_if_it_is_over_before_the_hook_gets_through() {
    let hook = json!({"tool": "mail", "args": {"text": "{{ job.call.tool }} {{ job.call.args.order }}"}});
    let mut bench = Bench::new(json!({"workflow": {"steps": [step("charge")], "on_held": hook}}));
    bench.tool("charge").approval = true;
    bench.call("on_held-1", not_run());
    bench.obey("approve");
    assert_eq!(bench.next(), "sleep 1");
    bench.pass(1);
    bench.call("on_held-1", done());
    assert_eq!((bench.next(), bench.sent[1].0.as_str()), ("send charge".into(), r#"mail {"text":"charge A"}"#));
}

#[test]
fn an_approval_runs_out_at_its_timeout_or_at_the_jobs_deadline() {
    for (timeout, end) in [(10, "dead tool"), (90, "dead budget")] {
        let mut bench = Bench::new(json!({"workflow": {"steps": [step("charge")], "deadline": "1m"}}));
        (bench.tool("charge").approval, bench.tool("charge").approval_timeout) =
            (true, Some(Duration::from_secs(timeout)));
        assert_eq!(bench.next(), "held approval");
        bench.now = bench.job.row.summary.wake_at.unwrap();
        assert_eq!(bench.now.as_second(), timeout.min(60) as i64);
        assert!(timeout > 60 || bench.try_to(json!({"do": "approve"})).unwrap_err().contains("run out"));
        assert_eq!(bench.next(), end);
    }
}
