use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::json;

use super::*;
use crate::support::until_true;

const RUN: [&str; 4] = ["run", "a", "--file", "rows.csv"];
const SUBMIT: [&str; 4] = ["submit", "a", "--file", "rows.csv"];
const DONE: [&str; 3] = ["done x", "done y", "done z"];

fn rig(model: &Mock) -> Rig {
    let rig = Rig::new(&config(model, ""));
    rig.write("rows.csv", "id,text\n001,x\n002,y\n003,z\n");
    rig
}

fn with<'a>(command: [&'a str; 4], flags: &[&'a str]) -> Vec<&'a str> {
    [&command, flags].concat()
}

fn spawn(rig: &Rig, args: &[&str]) -> Child {
    rig.command(args).arg("--json").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn outputs(child: Child) -> Vec<String> {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let jobs = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap);
    column(&jobs.collect::<Vec<_>>(), "output")
}

fn crash(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn rows_come_from_stdin_and_equal_ones_are_a_job_each() {
    let rig = rig(&model());
    for rows in ["text\r\n007\r\n007\r\n", "{\"text\": \"007\"}\n{\"text\": \"007\"}\n"] {
        let mut run = spawn(&rig, &["run", "a", "--file", "-"]);
        run.stdin.take().unwrap().write_all(rows.as_bytes()).unwrap();
        assert_eq!(outputs(run), ["done 007", "done 007"]);
    }
}

#[test]
fn results_come_in_input_order_though_the_first_row_ends_last() {
    let (model, latch) = latched_model();
    let mut rig = rig(&model);
    rig.serve();
    rig.write("first.csv", "id,text\n001,x\n");
    rig.ask(&["submit", "a", "--file", "first.csv", "--key-field", "id"]);
    until_true("the first row to be asked", || model.requests().len() == 1);
    model.answer(Reply::chat);
    let run = spawn(&rig, &with(RUN, &["--key-field", "id"]));
    until_true("the others to be done", || rig.ask(&["jobs", "--state", "done"]).len() == 2);
    latch.set(()).unwrap();
    assert_eq!(outputs(run), DONE);
}

#[test]
fn a_bad_row_is_named_before_any_model_is_paid() {
    let model = model();
    let mut rig = rig(&model);
    rig.serve();
    for (last, why) in [
        (r#"{"id": 2, "text": "#, "line 2: not valid JSON"),
        (r#"{"id": 2, "txet": "y"}"#, "line 2: `input.text` is missing"),
        (r#"{"text": "y"}"#, "line 2: there is no key field `id`"),
        (r#"{"id": 2.5, "text": "y"}"#, "line 2: the key field `id` must hold text"),
    ] {
        rig.write("rows.jsonl", format!("{}\n{last}\n", json!({"id": 1, "text": "x"})));
        let ran = rig.run(&["run", "a", "--file", "rows.jsonl", "--key-field", "id"]);
        assert!(ran.code == 2 && ran.stderr.contains(why), "{ran:?}");
    }
    assert!(jobs(&rig).is_empty() && model.requests().is_empty());
}

#[test]
fn a_key_field_runs_only_new_rows_and_refuses_a_changed_one() {
    let model = model();
    let (rig, run) = (rig(&model), with(RUN, &["--key-field", "id"]));
    assert_eq!(column(&rig.ask(&run), "key"), ["001", "002", "003"]);
    rig.write("rows.csv", "id,text\n004,new\n002,y\n");
    assert_eq!(column(&rig.ask(&run), "output"), ["done new", "done y"]);
    rig.write("rows.csv", "id,text\n005,newer\n002,changed\n");
    let ran = rig.run(&run);
    assert!(ran.code == 1 && ran.stderr.contains("the key `002` was already used"), "{ran:?}");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn one_column_is_both_the_key_and_a_field_of_the_prompt_however_each_spells_it() {
    let rig = rig(&model());
    rig.write("rows.csv", "Text\nx\n");
    let jobs = rig.ask(&with(RUN, &["--key-field", "Text"]));
    assert_eq!([column(&jobs, "key"), column(&jobs, "output")], [["x"], ["done x"]]);
}

#[test]
fn a_named_batch_always_attaches_and_refuses_other_rows() {
    let (rig, run) = (rig(&model()), with(RUN, &["--batch", "march"]));
    assert_eq!(rig.ask(&run), rig.ask(&run));
    rig.write("rows.csv", "text\nother\n");
    let ran = rig.run(&run);
    assert!(ran.code == 1 && ran.stderr.contains("the batch `march` exists"), "{ran:?}");
}

#[test]
fn submit_attaches_while_a_batch_is_unfinished_and_run_until_it_was_printed() {
    let (model, latch) = latched_model();
    let mut rig = rig(&model);
    rig.serve();
    let ids = |command: [&str; 4]| column(&rig.ask(&command), "id");
    let finish = |ids: &[String]| ids.iter().for_each(|id| assert_eq!(rig.settled(id)["state"], "done"));
    let first = ids(SUBMIT);
    assert_eq!(ids(SUBMIT), first);
    latch.set(()).unwrap();
    finish(&first);
    let second = ids(SUBMIT);
    assert_ne!(second, first);
    finish(&second);
    assert_eq!(ids(RUN), second);
    assert_ne!(ids(RUN), second);
}

#[test]
fn the_same_run_after_a_crash_pays_for_no_finished_row_again() {
    let model = Mock::new(|request| if said(request) == ["y"] { Reply::never() } else { Reply::chat(request) });
    let rig = rig(&model);
    let first = spawn(&rig, &RUN);
    until_true("two rows to be done", || rig.run(&["--json", "jobs", "--state", "done"]).values().len() == 2);
    crash(first);
    model.answer(Reply::chat);
    assert_eq!(column(&rig.ask(&RUN), "output"), DONE);
    assert_eq!(prompts(&model).iter().filter(|prompt| *prompt != "y").count(), 2);
}

#[test]
fn a_second_run_takes_over_from_a_host_that_finishes_or_crashes() {
    for crashes in [false, true] {
        let (model, latch) = latched_model();
        let rig = rig(&model);
        let host = spawn(&rig, &["run", "a", "--input", r#"{"text": "host"}"#]);
        until_true("the host's job to begin", || model.requests().len() == 1);
        model.answer(|_| Reply::never());
        let second = spawn(&rig, &RUN);
        until_true("the second's rows to begin", || model.requests().len() == 4);
        model.answer(Reply::chat);
        if crashes {
            crash(host);
        } else {
            latch.set(()).unwrap();
            assert_eq!(outputs(host), ["done host"]);
        }
        assert_eq!(outputs(second), DONE);
    }
}

#[test]
fn failed_rows_come_with_the_command_that_retries_only_those() {
    let refusal = || Reply::json(400, json!({"error": {"message": "no"}}));
    let model = Mock::new(move |request| if said(request) == ["y"] { refusal() } else { Reply::chat(request) });
    let (rig, run) = (rig(&model), with(RUN, &["--json", "--batch", "march"]));
    let ran = rig.run(&run);
    assert_eq!((ran.code, column(&ran.values(), "state").join(" ")), (1, "done dead done".into()));

    model.answer(Reply::chat);
    let advice = ran.stderr.lines().find_map(|line| line.strip_prefix("To retry only what failed: rienda ")).unwrap();
    assert_eq!(column(&rig.ask(&advice.split(' ').collect::<Vec<_>>()), "output"), ["done y"]);
    assert_eq!(column(&rig.run(&run).values(), "output"), DONE);
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn csv_results_stand_beside_the_input_and_hold_no_formula() {
    let message = json!({"role": "assistant", "content": "=1+1"});
    let answer = json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    let rig = rig(&Mock::new(move |_| Reply::json(200, answer.clone())));
    rig.write("rows.csv", "id;text\n007;a,b\n-1;@sum\n");
    let ran = rig.run(&with(RUN, &["--csv"]));
    let without_ids: Vec<_> = ran.stdout.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(without_ids, ["id,text,output,state,error", "007,\"a,b\",'=1+1,done,", "-1,'@sum,'=1+1,done,"]);
}
