//! From SQLite to PostgreSQL, and back as a backup.

use super::*;

#[test]
fn a_state_moves_up_with_its_unfinished_jobs_and_keys_and_comes_back_as_a_backup() {
    let Some(schema) = Schema::new() else { return };
    let (tool, latch) = (Mock::tool(), Latch::default());
    let config = format!(
        "[tools.pay]\nurl = '{}'\nkey = '{{{{ args.order }}}}'\napproval = true\n{}",
        tool.url,
        one_step("pay")
    );
    let mut rig = Rig::serving(&config);
    let submit = |rig: &Rig, key: &str, order: &str| {
        let job = rig.ask(&["submit", "pay", "--key", key, "--input", &json!({"order": order}).to_string()]).remove(0);
        rig.settled(job["id"].as_str().unwrap())
    };
    let done = rig.act(&submit(&rig, "first", "ñ \"1\""), &["approve", "ID"]);
    let held = submit(&rig, "second", "2");
    tool.answer(latch.before(|_| Reply::json(200, json!({}))));
    let cut_off = submit(&rig, "third", "3")["id"].as_str().unwrap().to_owned();
    rig.ask(&["approve", &cut_off]);
    tool.until_asked(2);

    rig.write("config.toml", format!("daemon.database = '{}'\n{config}", schema.url));
    assert_mentions(&rig.fails(1, &["migrate"]).stderr, &["stop it first"]);
    rig.stop(Signal::SIGKILL);
    latch.open();
    assert_mentions(&rig.fails(1, &["serve"]).stderr, &["rienda migrate"]);
    let moved = rig.ask(&["migrate"]).remove(0);
    assert_eq!([&moved["jobs"], &moved["unfinished"], &moved["keys"]], [3, 2, 5]);

    // As after a move that was cut short just before its end.
    std::fs::rename(rig.path("state/rienda.db-migrated"), rig.path("state/rienda.db")).unwrap();
    assert_eq!(rig.ask(&["migrate"]), [moved]);

    rig.serve();
    assert_eq!(submit(&rig, "first", "ñ \"1\""), done);
    assert_eq!(fate(&rig.act(&submit(&rig, "fourth", "ñ \"1\""), &["approve", "ID"])), "done");
    assert_eq!((fate(&rig.settled(&cut_off)), tool.count()), ("held in_doubt".into(), 2));

    let mut restored = Rig::new(&config);
    std::fs::create_dir(restored.path("state")).unwrap();
    rig.ask(&["backup", restored.path("state/rienda.db").to_str().unwrap()]);
    assert_eq!(fate(&rig.act(&held, &["approve", "ID"])), "done");
    restored.serve();
    restored.until_fate(held["id"].as_str().unwrap(), "held restored");
    assert_eq!(restored.ask(&["status"])[0]["jobs"]["done"], 2);
    assert_eq!(submit(&restored, "first", "ñ \"1\""), done);

    rig.stop(Signal::SIGTERM);
    restored.stop(Signal::SIGTERM);
    restored.write("config.toml", rig.read("config.toml"));
    assert_mentions(&restored.fails(1, &["migrate"]).stderr, &["already holds other jobs"]);
}
