//! A clock that jumps. Moving every stored time one way is moving the clock the other.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::support::one_step;

const YEAR: i64 = 365 * 24;

/// Stops the daemon, and starts it with the clock this many hours on.
fn restart_after(rig: &mut Rig, hours: i64) {
    rig.stop(Signal::SIGTERM);
    let (db, by) = (database(rig), SignedDuration::from_hours(hours));
    for (table, columns) in [
        ("jobs", "created_at finished_at wake_at"),
        ("job_keys", "created_at finished_at"),
        ("effect_keys", "finished_at"),
        ("batches", "created_at"),
        ("alerts", "last_sent"),
        ("tallies", "period"),
    ] {
        let moves: Vec<_> = columns.split(' ').map(|column| format!("{column} = {column} - ?1")).collect();
        db.execute(&format!("UPDATE {table} SET {}", moves.join(", ")), [by.as_micros() as i64]).unwrap();
    }
    let time = regex_lite::Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
    let moved = |found: &regex_lite::Captures| (found[0].parse::<Timestamp>().unwrap() - by).to_string();
    for (table, column) in [("journal", "entry"), ("notes", "value")] {
        let mut texts = db.prepare(&format!("SELECT {column} FROM {table}")).unwrap();
        let texts: Vec<String> = texts.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        for text in texts {
            let sql = format!("UPDATE {table} SET {column} = ? WHERE {column} = ?");
            db.execute(&sql, [&*time.replace_all(&text, moved), &text]).unwrap();
        }
    }
    let seen = "UPDATE notes SET value = json_set(value, '$.seen', (value ->> 'seen') - ?) WHERE name = 'clock'";
    db.execute(seen, [by.as_micros() as i64]).unwrap();
    rig.serve();
}

fn clock_note(rig: &Rig) -> String {
    database(rig).query_row("SELECT value FROM notes WHERE name = 'clock'", [], |row| row.get(0)).unwrap_or_default()
}

#[test]
fn a_jump_erases_nothing_until_it_has_stood_for_a_day() {
    let tool = Mock::tool();
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &tool));
    let submit = ["submit", "a", "--key", "k", "--wait", "--input", "1"];
    let first = rig.ask(&submit).remove(0);
    for hours in [YEAR, -YEAR, YEAR, 20] {
        restart_after(&mut rig, hours);
        until_true("the clock to be read", || clock_note(&rig).contains("from") == (hours > 0));
        assert_eq!((&rig.ask(&submit)[0]["output"], tool.count()), (&first["output"], 1));
    }

    restart_after(&mut rig, 5);
    until_true("the job and its key to go", || rig.ask(&submit)[0]["id"] != first["id"]);
}

#[test]
fn a_state_from_before_the_timeline_is_believed_as_far_as_its_last_job() {
    let mut rig = Rig::new("daemon.keep = '1h'");
    std::fs::create_dir(rig.path("state")).unwrap();
    database(&rig).execute_batch(include_str!("../fixtures/released/2/sqlite.sql")).unwrap();
    let age = "UPDATE jobs SET created_at = created_at - ?1, finished_at = finished_at - ?1";
    database(&rig).execute(age, [YEAR * 3_600_000_000]).unwrap();
    database(&rig).execute("DELETE FROM tallies", []).unwrap();

    rig.serve();
    until_true("the gap to be noted", || clock_note(&rig).contains("from"));
    assert_eq!(rig.ask(&["jobs", "--state", "done"]).len(), 2);
}

#[test]
fn a_store_whose_first_reading_was_lost_is_believed_as_far_as_its_first_job() {
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &Mock::tool()));
    rig.outcome("a", json!("x"));
    until_true("the clock to be read", || !clock_note(&rig).is_empty());
    rig.stop(Signal::SIGTERM);
    database(&rig).execute("DELETE FROM notes WHERE name = 'clock'", []).unwrap();
    let age = "UPDATE jobs SET created_at = created_at - ?1, finished_at = finished_at - ?1";
    database(&rig).execute(age, [YEAR * 3_600_000_000]).unwrap();

    rig.serve();
    until_true("the gap to be noted", || clock_note(&rig).contains("from"));
    assert_eq!(rig.ask(&["jobs", "--state", "done"]).len(), 1);
}

#[test]
fn a_shorter_keep_acts_at_the_reload() {
    let rig = Rig::serving(&format!("daemon.keep = '30d'\n{}", config(&Mock::new(Reply::chat), &Mock::tool())));
    rig.outcome("a", json!("x"));
    rig.reconfigure("30d", "1s");
    until_true("the job to be removed", || rig.ask(&["jobs"]).is_empty());
}

#[test]
fn schedules_sleepers_alerts_and_reports_go_on_after_a_start_a_year_ahead() {
    let (tool, inbox) = (Mock::new(|_| Reply::error(503, "later")), Mock::tool());
    let mut rig = Rig::serving(&format!(
        "alerts.url = '{}'
         tools.pay = {{ url = '{}', effect = 'none', retry = {{ base = '12s', jitter = false }} }}
         tools.refuses.command = ['sh', '-c', 'exit 65']
         tools.tick.command = ['true']
         schedules.s = {{ cron = '* * * * * *', run = 'tick', input.order = 1 }}
         {}",
        inbox.url,
        tool.url,
        ["pay", "refuses", "tick"].map(one_step).concat()
    ));
    let dead = rig.outcome("refuses", json!({"order": 1}));
    inbox.until_asked(1);
    let sleeper = rig.submit("pay", json!({"order": 1}));
    rig.until_fate(&sleeper, "queued overloaded");
    until_true("a run", || !rig.ask(&["jobs", "--task", "tick"]).is_empty());
    tool.answer(|_| Reply::json(200, json!({})));

    restart_after(&mut rig, -YEAR);
    let runs = rig.ask(&["jobs", "--task", "tick"]).len();
    until_true("another run", || rig.ask(&["jobs", "--task", "tick"]).len() > runs);
    assert!(!rig.ask(&["report"])[0]["tasks"].to_string().contains("refuses"), "it counts what is yet to come");
    assert_eq!(rig.ask(&["dead", "retry", "--all"])[0]["jobs"], json!([dead["id"]]));
    inbox.until_asked(2);
    assert_eq!(fate(&rig.settled(&sleeper)), "done");
}

#[test]
fn a_run_that_a_wrong_clock_made_up_early_still_fires_at_its_time() {
    let mut rig = Rig::serving(&format!(
        "tools.tick.command = ['true']\nschedules.s = {{ cron = '* * * * * *', run = 'tick', input.order = 1 }}{}",
        one_step("tick")
    ));
    rig.write("row.jsonl", r#"{"order":1}"#);
    for second in 0..30 {
        let name = format!("s@{:.0}", Timestamp::now() + Duration::from_secs(3 + second));
        rig.run(&["submit", "tick", "--file", "row.jsonl", "--batch", &name]);
    }
    restart_after(&mut rig, -YEAR);
    until_true("a run", || rig.ask(&["status"])[0]["schedules"][0]["last_batch"].to_string().contains("-again"));
}
