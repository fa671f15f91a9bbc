//! What a newcomer types first, and what commands have in common.

use std::fs;

use serde_json::json;

use crate::support::{Ran, Rig, assert_mentions};

fn empty_folder() -> Rig {
    let rig = Rig::new("");
    fs::remove_file(rig.path("config.toml")).unwrap();
    rig
}

/// Its jobs stay queued.
fn paused() -> Rig {
    let rig = Rig::serving("providers.p.api = 'simulated'\nagents.a.model = 'p/m'\n");
    rig.ask(&["provider", "pause", "p"]);
    rig
}

fn words_after_rienda(command: &str) -> Vec<&str> {
    command.strip_prefix("rienda ").unwrap().split_whitespace().collect()
}

#[test]
fn init_prints_a_command_that_works_and_whose_results_name_their_rows() {
    let rig = empty_folder();
    assert_mentions(&rig.fails(2, &["jobs"]).stderr, &["rienda init"]);

    let command = rig.run(&["init"]).stdout;
    let ran = rig.run(&words_after_rienda(&command));

    assert_eq!(ran.code, 0, "{ran:?}");
    let rows: Vec<_> = ran.stdout.lines().map(|line| &line.split_once("  done  ").unwrap().1[..5]).collect();
    assert_eq!(rows, ["B-201", "B-202", "B-203"]);
    assert_eq!(rig.read("state/refunds.jsonl").lines().count(), 3);
    assert_eq!(rig.ask(&["jobs"]).len(), 3);
}

#[test]
fn init_writes_beside_a_chosen_config() {
    let rig = empty_folder();
    let wrote = rig.ask(&["init", "--config", "bot/rienda.toml"]).remove(0);
    assert_eq!(wrote["files"], json!(["bot/rienda.toml", "bot/config.schema.json", "bot/tickets.csv"]));
    assert_eq!(rig.ask(&words_after_rienda(wrote["command"].as_str().unwrap())).len(), 3);
    let advice = rig.fails(3, &["--config", "bot/rienda.toml", "status"]).stderr;
    assert_mentions(&advice, &["rienda --config bot/rienda.toml serve"]);
}

#[test]
fn init_writes_nothing_where_one_of_its_files_exists() {
    for name in ["config.toml", "config.schema.json", "tickets.csv"] {
        let rig = empty_folder();
        rig.write(name, "mine");
        assert_mentions(&rig.fails(1, &["init"]).stderr, &[name]);
        assert_eq!((rig.read(name), fs::read_dir(rig.path("")).unwrap().count()), ("mine".into(), 1));
    }
}

#[test]
fn the_starter_names_its_schema_and_is_valid_with_its_suggestion_uncommented() {
    let rig = empty_folder();
    rig.ask(&["init"]);
    let starter = rig.read("config.toml");
    let schema = rig.read(starter.lines().next().unwrap().strip_prefix("#:schema ").unwrap());
    assert_eq!(schema, rig.run(&["schema"]).stdout);

    rig.write("config.toml", starter.replace("# approval", "approval"));
    let checked = rig.ask(&["check"]).remove(0);
    assert_eq!(checked["warnings"], json!([]));
}

#[test]
fn a_part_of_an_id_will_do_if_it_fits_one_job() {
    let rig = paused();
    let first = rig.submit("a", json!(1));
    rig.write("rows.jsonl", "2\n3\n");
    let rows = rig.ask(&["submit", "a", "--file", "rows.jsonl"]);
    let (second, third) = (rows[0]["id"].as_str().unwrap(), rows[1]["id"].as_str().unwrap());

    assert_eq!(rig.job(&first[14..])["id"], first);
    assert_eq!(rig.ask(&["cancel", &second[..19]])[0]["id"], second);
    // The ids of a batch begin alike.
    assert_mentions(&rig.fails(2, &["cancel", &third[..5]]).stderr, &["fits both"]);
    assert_mentions(&rig.fails(2, &["cancel", &third[16..]]).stderr, &["too short"]);
    assert_mentions(&rig.fails(1, &["show", "uuuuu"]).stderr, &["there is no job uuuuu"]);
    assert_eq!(rig.job(third)["state"], "queued");
}

#[test]
fn cancel_takes_the_filters_that_other_commands_take() {
    let rig = paused();
    let other = rig.submit("a", json!(0));
    rig.write("rows.jsonl", "1\n2\n3\n");
    let rows = rig.ask(&["submit", "a", "--file", "rows.jsonl", "--batch", "b", "--thread", "t"]);
    rig.ask(&["cancel", rows[1]["id"].as_str().unwrap()]);

    assert_eq!(rig.ask(&["cancel", "--batch", "b"]).len(), 2);

    assert_eq!(rig.ask(&["jobs", "--state", "cancelled"]).len(), 3);
    assert_eq!(rig.job(&other)["state"], "queued");
    rig.fails(2, &["cancel"]);
}

/// Three dead jobs, and no daemon.
fn refused() -> (Rig, Ran) {
    let rig = Rig::new("tools.t.command = ['sh', '-c', 'exit 65']\nworkflows.w.steps = [{ name = 's', tool = 't' }]");
    rig.write("rows.jsonl", "1\n2\n3\n");
    let ran = rig.fails(1, &["run", "w", "--file", "rows.jsonl"]);
    (rig, ran)
}

#[test]
fn why_a_row_died_is_said_once() {
    let (rig, ran) = refused();
    assert_eq!(ran.stdout.matches("dead (tool)").count(), 3);
    assert!(!ran.stderr.contains("is dead"), "{ran:?}");
    // A single job prints no row.
    assert_mentions(&rig.fails(1, &["run", "w", "--input", "1"]).stderr, &["is dead (tool)"]);
}

#[test]
fn a_retry_that_fails_again_offers_to_retry_all_that_it_chose() {
    let (rig, ran) = refused();
    let ids: Vec<_> = ran.stdout.lines().map(|row| &row[..20]).collect();
    for choice in ["--all", "--reason tool --task w", &ids.join(" ")] {
        let command = format!("rienda dead retry {choice} --wait");
        assert_mentions(&rig.fails(1, &words_after_rienda(&command)).stderr, &[&command]);
    }
}

#[test]
fn a_misspelt_filter_is_refused_and_does_not_list_everything() {
    let rig = Rig::serving("[daemon]\nlisten = '127.0.0.1:0'\ntoken = 'a-token'");
    let get = |path: &str| rig.http(&format!("GET {path}"), &[("authorization", "Bearer a-token")], "").0;
    assert_eq!(get("/v1/jobs?state=dead"), 200);
    assert_eq!(["/v1/jobs?stat=dead", "/v1/jobs/x/wait?time=1", "/v1/events?kinds=held"].map(get), [400; 3]);
}

#[test]
fn a_finished_run_says_how_to_print_its_rows_again_without_running_them() {
    let rig = empty_folder();
    rig.ask(&["init"]);
    let run = ["run", "support", "--file", "tickets.csv"];
    let said = rig.run(&run).stderr;
    let flag = said.split_once("repeat this command with ").unwrap().1.split_once(';').unwrap().0;

    let again = rig.run(&run.into_iter().chain(flag.split(' ')).chain(["--csv"]).collect::<Vec<_>>());

    assert_eq!((again.code, again.stdout.matches(",done,").count()), (0, 3), "{again:?}");
    assert_eq!(rig.read("state/refunds.jsonl").lines().count(), 3);
    assert!(!again.stderr.contains("repeat this command"), "{again:?}");
}

#[test]
fn submit_with_no_daemon_offers_run() {
    let rig = Rig::new("providers.p.api = 'simulated'\nagents.a.model = 'p/m'\n");
    assert_mentions(&rig.fails(3, &["submit", "a", "--input", "1"]).stderr, &["Use `run`", "rienda serve"]);
}

#[test]
fn dead_list_prints_only_dead_jobs() {
    let (rig, ran) = refused();
    let ids: Vec<_> = ran.stdout.lines().map(|row| &row[..20]).collect();
    rig.ask(&["dead", "discard", ids[0]]);

    let listed = rig.fails(1, &["dead", "list", ids[0], ids[1]]);

    assert!(listed.stdout.starts_with(ids[1]) && !listed.stdout.contains(ids[0]), "{listed:?}");
    assert_mentions(&listed.stderr, &["is cancelled, not dead"]);
}

#[test]
fn a_filter_that_would_miss_its_jobs_is_refused() {
    let rig = paused();
    rig.fails(2, &["cancel", "--reason", "pasued"]);
    assert_mentions(&rig.fails(2, &["events", "--kind", "held,finish"]).stderr, &["finished"]);
}
