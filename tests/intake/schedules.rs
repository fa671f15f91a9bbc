use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::{until, until_true};

fn rig(model: &Mock, schedule: &str) -> Rig {
    Rig::new(&config(model, &format!("[schedules.s]\nrun = 'a'\n{schedule}")))
}

fn status(rig: &Rig) -> Value {
    rig.ask(&["status"])[0]["schedules"][0].clone()
}

/// Winds back what the schedule has noted.
fn set_handled(rig: &Rig, time: &str) {
    let db = rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap();
    let sql =
        "UPDATE notes SET value = json_set(value, '$.handled', ?, '$.last_batch', NULL) WHERE name = 'schedule/s'";
    until_true("the schedule's note", || db.execute(sql, [time]).unwrap() == 1);
}

#[test]
fn missed_runs_fire_once_even_if_a_crash_loses_the_note_that_they_did() {
    let model = model();
    let mut rig = rig(&model, "cron = '0 0 0 1 1 * 2020-2022'\nfile = 'rows.csv'");
    rig.write("rows.csv", "text\nx\n");
    rig.serve();
    assert_eq!(status(&rig)["next_run"], Value::Null);
    for rows in ["text\nx\n", "text\nx\n", "text\nchanged since\n"] {
        set_handled(&rig, "2019-06-01T00:00:00Z");
        rig.stop(Signal::SIGKILL);
        rig.write("rows.csv", rows);
        rig.serve();
        until_true("the run", || status(&rig)["last_batch"] == "s@2022-01-01T00:00:00Z");
        let [id] = column(&jobs(&rig), "id").try_into().unwrap();
        assert_eq!(rig.settled(&id)["output"], "done x");
    }
    assert_eq!(status(&rig)["skips"][0], json!({"due": "2021-01-01T00:00:00Z", "runs": 2, "why": "missed"}));
    assert_eq!(prompts(&model), ["x"]);
}

#[test]
fn a_schedule_that_makes_up_for_a_crash_runs_each_time_once() {
    let mut rig = rig(&model(), "cron = '* * * * * *'\ninput.text = 'x'\nmissed = 'all'\noverlap = 'allow'");
    for runs in [1, 2, 4] {
        rig.serve();
        until_true("more runs", || jobs(&rig).len() >= runs);
        rig.stop(Signal::SIGKILL);
    }
    rig.serve();
    let second = |batch: &String| batch["s@".len()..].parse::<jiff::Timestamp>().unwrap().as_second();
    let due: Vec<_> = column(&jobs(&rig), "batch").iter().map(second).collect();
    assert!(due.windows(2).all(|pair| pair[1] == pair[0] + 1), "{due:?}");
}

#[test]
fn a_run_that_would_overlap_the_last_is_skipped_and_recorded() {
    let mut rig = rig(&Mock::new(|_| Reply::never()), "cron = '* * * * * *'\ninput.text = 'x'");
    rig.serve();
    until_true("a skip", || column(status(&rig)["skips"].as_array().unwrap(), "why").contains(&"overlap".into()));
    assert_eq!(jobs(&rig).len(), 1);
}

#[test]
fn a_run_whose_file_is_gone_is_recorded_and_the_next_tries_again() {
    let mut rig = rig(&model(), "cron = '* * * * * *'\nfile = 'rows.csv'");
    rig.serve();
    until_true("a skip", || status(&rig)["skips"].to_string().contains("cannot read rows.csv"));
    rig.write("rows.csv", "text\nx\n");
    let id = until("a run", || column(&jobs(&rig), "id").pop());
    assert_eq!(rig.settled(&id)["output"], "done x");
}

#[test]
fn status_shows_the_next_run_in_the_schedules_zone() {
    let mut rig = rig(&model(), "cron = '0 0 9 1 7 * 2099'\ntimezone = 'Europe/Madrid'\ninput.text = 'x'");
    rig.serve();
    assert!(rig.run(&["status"]).stdout.contains("2099-07-01T07:00:00Z"));
}

#[test]
fn a_schedule_whose_history_cannot_be_read_starts_from_now() {
    let mut rig = rig(&model(), "cron = '* * * * * *'\ninput.text = 'x'");
    rig.serve();
    set_handled(&rig, "no time");
    let runs = jobs(&rig).len();
    until_true("more runs", || status(&rig)["next_run"].is_string() && jobs(&rig).len() > runs + 1);
}
