//! Beside a host of the first format, which here is only its lease.

use super::*;

#[test]
fn newer_formats_wait_until_the_last_older_host_has_gone() {
    let Some(schema) = Schema::new() else { return };
    let run = |sql: &str| schema.run(format!("SET search_path = {}; {sql}", schema.name));
    let inbox = Mock::tool();
    let config = format!("[alerts]\nurl = '{}'\n{}", inbox.url, agent(&Mock::new(Reply::chat), ""));
    let [rig] = hosts(&schema.url, &config);
    let withheld = || rig.ask(&["status"])[0]["withheld"].to_string();
    // Fails unless a job that cannot be read is stored so.
    let set_one_aside = |stored: &str, kind: &str| {
        rig.ask(&["provider", "pause", "p"]);
        let id = rig.submit("a", json!("x"));
        run(&format!("UPDATE jobs SET detail = '{{' WHERE id = '{id}'"));
        rig.ask(&["provider", "resume", "p"]);
        assert_eq!(fate(&rig.settled(&id)), "held unreadable");
        run(&format!("DO $$ BEGIN ASSERT (SELECT {stored} FROM jobs WHERE id = '{id}'); END $$"));
        until_true(kind, || inbox.bodies().iter().any(|alert| alert["kind"] == kind && alert["job"] == id));
    };

    run(r#"INSERT INTO hosts VALUES ('old', now() + '1h', '{"about": {"name": "veteran", "pid": 7}}')"#);
    until_true("the older host to be seen", || withheld().contains("parallel tool calls"));
    assert_mentions(&rig.run(&["status"]).stdout, &["wait until every host is upgraded", "veteran (pid 7)"]);
    set_one_aside("format = 1 AND reason IS NULL", "in_doubt");

    run("UPDATE hosts SET lease_until = now() WHERE id = 'old'");
    until_true("its lease to run out", || withheld() == "[]");
    set_one_aside("format = 2 AND reason = 'unreadable'", "unreadable");
}

#[test]
fn a_job_of_a_later_release_is_left_to_its_hosts() {
    let Some(schema) = Schema::new() else { return };
    let [rig] = hosts(&schema.url, &agent(&Mock::new(Reply::chat), ""));
    rig.ask(&["provider", "pause", "p"]);
    let [begun, defined] = ["x", "y"].map(|input| rig.submit("a", json!(input)));
    schema.run(format!(
        r#"SET search_path = {};
           UPDATE jobs SET format = 99 WHERE id = '{begun}';
           INSERT INTO definitions VALUES ('later', '{{"format": 99, "definition": {{}}}}');
           UPDATE jobs SET definition = 'later' WHERE id = '{defined}'"#,
        schema.name
    ));
    rig.ask(&["provider", "resume", "p"]);
    assert_eq!(fate(&rig.outcome("a", json!("z"))), "done");
    for id in [begun, defined] {
        assert_mentions(&rig.fails(1, &["cancel", &id]).stderr, &["newer Rienda"]);
        assert_eq!(fate(&rig.job(&id)), "queued");
    }
}
