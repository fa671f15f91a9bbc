//! Results as a sheet, and running only some of a file's rows.

use serde_json::json;

use super::*;
use crate::support::{assert_mentions, fate, until, until_true};

const PRICED: &str = "ramp = false, models.m.price = { input = 100000, output = 200000 }";

/// Each request costs 2. A prompt that begins with `bad` is refused.
fn rig(rows: &str) -> (Rig, Mock) {
    let model = Mock::new(|request| match said(request)[0].starts_with("bad") {
        true => Reply::error(400, "nonsense"),
        false => Reply::chat(request),
    });
    let mut rig = Rig::new(&config(&model, "").replace("ramp = false", PRICED));
    rig.env.insert("TOKEN".into(), "0123456789abcdef".into());
    rig.write("rows.csv", rows);
    (rig, model)
}

fn numbered(rows: usize) -> String {
    (1..=rows).fold("text\n".into(), |file, row| file + &format!("row {row}\n"))
}

fn run<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["run", "a", "--file", "rows.csv"], flags].concat()
}

#[test]
fn a_sheet_has_the_users_own_columns_and_every_row_by_command_and_over_http() {
    let (mut rig, _) = rig("TEXT;Net Amount;Note\ngood;-12,50;=1+1\nbad;3;\n");
    rig.fails(1, &run(&["--batch", "b", "--out", "out.csv"]));
    let sheet = rig.read("out.csv");
    let lines = Vec::from_iter(sheet.lines());
    assert_eq!(lines[0], "\u{feff}TEXT;Net Amount;Note;output;state;error;model;cost");
    assert_eq!(lines[1], "good;-12,50;'=1+1;done good;done;;p/m;2.0");
    assert!(lines[2].starts_with("bad;3;;;dead;") && lines[2].contains("nonsense") && lines.len() == 3, "{sheet}");

    assert_mentions(&rig.fails(2, &["jobs", "--batch", "b", "--out", "rows.csv"]).stderr, &["it is the input"]);
    std::fs::remove_file(rig.path("rows.csv")).unwrap();
    rig.ask(&["jobs", "--batch", "b", "--out", "again.csv"]);
    assert_eq!(rig.read("again.csv"), sheet);
    let listed = &rig.ask(&["batches"])[0];
    assert_eq!(
        (&listed["file_name"], &listed["jobs"]["dead"], &listed["cost"]),
        (&json!("rows.csv"), &json!(1), &json!(2.0))
    );
    rig.write("config.toml", rig.read("config.toml") + "\n[clients.boss]\ntoken = '${BOSS}'\noperator = true");
    rig.env.insert("BOSS".into(), "fedcba9876543210".into());
    rig.serve();
    let download = rig.http("GET /v1/batches/b/sheet?format=csv", &[("authorization", "Bearer fedcba9876543210")], "");
    assert_eq!((download.0, body(&download.1)), (200, &*sheet));
}

#[test]
fn a_workbook_that_was_written_reads_back_as_the_same_rows() {
    let (rig, _) = rig("text,Code\n=SUM(A1),007\n<r><t>marked up</t></r>,\u{1}\n_x0041_,é\n");
    rig.ask(&run(&["--out", "out.xlsx"]));
    let inputs = rig.ask(&["run", "a", "--file", "out.xlsx"]).into_iter().map(|job| job["input"].clone());
    let cells = Value::from_iter(inputs.map(|row| json!([row["text"], row["Code"], row["cost"]])));
    assert_eq!(cells, json!([["=SUM(A1)", "007", 2], ["<r><t>marked up</t></r>", "\u{1}", 2], ["_x0041_", "é", 2]]));
}

#[test]
fn a_place_that_cannot_take_the_results_is_named_before_anything_is_paid_for() {
    let (rig, model) = rig(&numbered(2));
    std::os::unix::fs::symlink("rows.csv", rig.path("link.csv")).unwrap();
    for (out, cause) in [("link.csv", "it is the input"), ("none/out.csv", "No such file"), ("out.pdf", ".xlsx")] {
        assert_mentions(&rig.fails(2, &run(&["--out", out])).stderr, &[out, cause]);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn a_sample_says_what_all_will_cost_and_its_rows_are_not_run_again() {
    let (rig, model) = rig(&numbered(100));
    let sample = rig.fails(0, &run(&["--sample", "5", "--out", "out.csv"]));
    assert_mentions(&sample.stderr, &["100 rows should cost about 200", "rienda run a --file rows.csv --out out.csv"]);
    assert_eq!((model.count(), rig.read("out.csv").lines().count()), (5, 6));
    let all = column(&rig.ask(&run(&[])), "output");
    assert_eq!((all, model.count()), (Vec::from_iter((1..=100).map(|row| format!("done row {row}"))), 100));
}

#[test]
fn an_edited_sheet_reuses_the_rows_that_the_task_sees_no_change_in() {
    let (rig, model) = rig("text,note\none,a\ntwo,b\nbad,c\n");
    let first = rig.fails(1, &[&["--json"], &run(&[])[..]].concat()).values();
    rig.write("rows.csv", "text,note\nnew,z\ntwo,changed\none,a\n");
    assert_mentions(&rig.fails(2, &run(&["--redo", "dead"])).stderr, &["use --reuse"]);
    let second = rig.ask(&run(&["--reuse"]));
    assert_eq!(column(&second, "output"), ["done new", "done two", "done one"]);
    assert_eq!((&second[1]["reused_from"], &second[1]["input"]["note"]), (&first[1]["id"], &json!("changed")));
    assert_eq!(model.count(), 4);
    rig.write("config.toml", rig.read("config.toml").replace("}}\"", "}}!\""));
    rig.ask(&run(&["--reuse"]));
    assert_eq!(model.count(), 7);
}

#[test]
fn a_batch_stops_at_its_limit_of_deaths_and_is_redone_with_the_edited_prompt() {
    let (rig, model) = rig("text\nfine\nbad 1\nbad 2\nbad 3\nbad 4\n");
    rig.write("config.toml", rig.read("config.toml").replace("daemon = {", "daemon = { max_running = 1,"));
    for flag in ["--max-dead", "--sample"] {
        assert_mentions(&rig.fails(2, &run(&[flag, "0"])).stderr, &[flag, "a number of rows from 1 up"]);
    }
    let stopped = rig.fails(1, &run(&["--max-dead", "2"])).stderr;
    assert!(stopped.contains("--max-dead of 2") && !stopped.contains("only under a daemon"), "{stopped}");
    assert_eq!(
        Vec::from_iter(jobs(&rig).iter().map(fate)).join(", "),
        "done, dead invalid, dead invalid, queued budget, queued budget"
    );

    rig.write("config.toml", rig.read("config.toml").replace("\"{{", "\"not {{"));
    rig.fails(1, &run(&["--redo", "unfinished"]));
    assert_eq!(prompts(&model)[3..], ["not bad 3", "not bad 4"]);
    let outputs = column(&rig.ask(&run(&["--redo", "dead"])), "output");
    assert_eq!(outputs, ["done fine", "done not bad 1", "done not bad 2", "done not bad 3", "done not bad 4"]);
    assert_eq!(column(&rig.ask(&run(&["--redo", "all"])), "output")[0], "done not fine");
    assert_eq!(model.count(), 12);
}

#[test]
fn a_large_file_that_is_killed_on_its_way_in_is_there_whole_or_not_at_all() {
    const ROWS: u64 = 20_000;
    let (mut rig, _) = rig(&numbered(ROWS as usize));
    let count = |rig: &Rig, table: &str| {
        let database = rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap();
        database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0)).unwrap()
    };
    rig.serve();
    rig.ask(&["drain"]);
    for (table, least) in [("staged_rows", 0), ("jobs", ROWS)] {
        let mut submit = rig.command(&["submit", "a", "--file", "rows.csv", "--batch", "b"]);
        let mut submit = submit.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        until_true("some rows", || count(&rig, table) > 0 || submit.try_wait().unwrap().is_some());
        rig.crash();
        until("the command to end", || submit.try_wait().unwrap());
        rig.ask(&["drain"]);
        let jobs = rig.ask(&["status"])[0]["jobs"].as_object().unwrap().values().flat_map(Value::as_u64).sum::<u64>();
        assert!([least, ROWS].contains(&jobs), "{jobs} jobs after a kill amid {table}");
    }
}
