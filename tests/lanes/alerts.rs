//! What a person is told, and that it arrives.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::config;
use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, one_step, until, until_true};

fn alerting(config: &str, inbox: &Mock) -> Rig {
    Rig::serving(&format!("{config}\n[alerts]\nurl = '{}'", inbox.url))
}

#[track_caller]
fn until_alert(inbox: &Mock, kind: &str) -> Value {
    until(kind, || inbox.bodies().into_iter().find(|alert| alert["kind"] == kind))
}

#[test]
fn each_trouble_of_a_provider_has_its_own_kind() {
    let daily = json!({"error": {"code": "rate_limit_exceeded", "message": "Rate limit reached on requests per day (RPD). Try again in 2h."}});
    let troubles = [
        ("quota", 429, json!({"error": {"code": "insufficient_quota"}})),
        ("auth", 401, json!({})),
        ("daily_quota", 429, daily),
        ("breaker_open", 500, json!({})),
    ];
    for (kind, status, body) in troubles {
        let (model, inbox) = (Mock::new(move |_| Reply::json(status, body.clone())), Mock::tool());
        let rig = alerting(&config(&model, "breaker = { failures = 2 }"), &inbox);
        rig.submit("a", json!("x"));
        assert_eq!(until_alert(&inbox, kind)["provider"], "p");
    }
}

#[test]
fn a_job_that_needs_a_person_says_what_to_type() {
    let tools = "[tools.asks]\ncommand = ['true']\napproval = true\n[tools.unsure]\ncommand = ['false']
        [tools.works]\ncommand = ['true']\n[tools.refuses]\ncommand = ['sh', '-c', 'exit 65']
        [workflows.stuck]
        steps = [{ name = 'a', tool = 'works', undo = { tool = 'refuses' } }, { name = 'b', tool = 'refuses' }]";
    let inbox = Mock::tool();
    let rig = alerting(&(tools.to_owned() + &["asks", "unsure", "refuses"].map(one_step).concat()), &inbox);
    for (task, kind, command) in [
        ("asks", "approval", "rienda approve"),
        ("unsure", "in_doubt", "rienda resolve"),
        ("refuses", "dead_letter", "rienda dead retry"),
        ("stuck", "undo_failed", "rienda dead discard"),
    ] {
        let id = rig.submit(task, json!({"order": "<!channel>"}));
        let alert = until_alert(&inbox, kind);
        assert_eq!(alert["job"], id);
        assert_mentions(&alert["text"], &[command]);
        assert!(!alert["text"].to_string().contains("<!channel>"));
    }
}

#[test]
fn an_alert_that_was_not_delivered_is_sent_after_a_crash() {
    let inbox = Mock::new(|_| Reply::error(500, "down"));
    let mut rig = alerting(&config(&Mock::new(|_| Reply::error(400, "bad_request")), ""), &inbox);
    let id = rig.submit("a", json!("x"));
    inbox.until_asked(1);
    rig.stop(Signal::SIGKILL);

    let mended = Mock::tool();
    rig.write("config.toml", rig.read("config.toml").replace(&inbox.url, &mended.url));
    rig.serve();
    assert_eq!(until_alert(&mended, "dead_letter")["job"], id);
}

#[test]
fn an_alert_that_is_on_its_way_at_a_stop_is_not_sent_again() {
    let latch = Latch::default();
    let inbox = Mock::new(latch.before(|_| Reply::json(200, json!({}))));
    let mut rig = alerting(&config(&Mock::new(|_| Reply::error(400, "bad_request")), ""), &inbox);
    rig.submit("a", json!("x"));
    inbox.until_asked(1);
    rig.signal(Signal::SIGTERM);
    until_true("the stop to begin", || rig.read("daemon.log").contains("stopping"));
    latch.open();
    assert_eq!((rig.stop(Signal::SIGCONT), inbox.count()), (Some(0), 1));
}

#[test]
fn a_command_hears_of_a_flood_as_a_count_before_run_leaves() {
    let model = Mock::new(|_| Reply::error(400, "bad_request"));
    let rig = Rig::new(&(config(&model, "") + "[alerts]\ncommand = ['sh', '-c', 'cat >> alerts']"));
    rig.write("rows.jsonl", "1\n".repeat(30));
    rig.fails(1, &["run", "a", "--file", "rows.jsonl"]);

    let alerts: Vec<Value> = rig.read("alerts").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(alerts.len() <= 3, "{alerts:?}");
    assert_eq!(alerts.iter().map(|alert| alert["count"].as_u64().unwrap()).sum::<u64>(), 30, "{alerts:?}");
}
