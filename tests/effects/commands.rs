//! Tools that are commands.

use nix::sys::signal::Signal;
use serde_json::json;

use super::order;
use crate::support::{QUICK, Rig, assert_mentions, fate, one_step, until_ended};

/// The tool `t` runs `script`, whose `$1` is the order.
fn serving(script: &str, keys: &str) -> Rig {
    let command = "command = ['sh', 'tool.sh', '{{ args.order }}']";
    let rig = Rig::serving(&format!("{QUICK}[tools.t]\n{command}\nbreaker = false\n{keys}{}", one_step("t")));
    rig.write("tool.sh", script);
    rig
}

#[test]
fn arguments_arrive_as_one_word_and_on_stdin_and_json_output_is_parsed() {
    let rig = serving(r#"printf '%s:%s' "$#" "$1" > words; cat"#, "");
    let input = json!({"order": "a b; touch made $(touch made) '\"\n{{ 1 }}"});
    assert_eq!(rig.outcome("t", input.clone())["output"], input);
    assert_eq!(rig.read("words"), format!("1:{}", input["order"].as_str().unwrap()));
    assert!(!rig.path("made").exists());
}

#[test]
fn an_argument_that_no_process_can_take_is_refused() {
    let rig = serving("touch ran", "");
    assert_eq!(fate(&rig.outcome("t", json!({"order": "a\u{0}b"}))), "dead tool");
    assert!(!rig.path("ran").exists());
}

#[test]
fn each_exit_status_has_its_outcome_for_each_kind_of_effect() {
    let script = r#"echo >> "runs-$1"; echo "the cause" >&2; [ "$1" = signal ] && kill -9 $$; exit "$1""#;
    let (dead, held) = ("dead tool", "held in_doubt");
    let kinds = [("none", (dead, 1), (dead, 4)), ("idempotent", (held, 4), (held, 4)), ("once", (held, 1), (held, 1))];
    for (effect, errored, killed) in kinds {
        let rig = serving(script, &format!("effect = '{effect}'\noutcomes = {{ refused = [3] }}"));
        for (how, expected) in
            [("65", (dead, 1)), ("3", (dead, 1)), ("75", (dead, 4)), ("1", errored), ("signal", killed)]
        {
            let job = rig.outcome("t", json!({"order": how}));
            assert_eq!((&*fate(&job), rig.read(&format!("runs-{how}")).len()), expected, "{how} of kind {effect}");
            assert_mentions(&job["message"], &["the cause"]);
        }
    }
}

#[test]
fn a_program_that_is_not_there_did_not_run() {
    let rig = Rig::serving(&format!("{QUICK}[tools.t]\ncommand = ['./absent']{}", one_step("t")));
    let job = rig.outcome("t", order());
    assert_eq!((fate(&job), job["failures"].as_array().unwrap().len()), ("dead tool".into(), 4));
    assert_mentions(&job["message"], &["cannot start ./absent"]);
    assert_mentions(&rig.run(&["show", job["id"].as_str().unwrap()]).stdout, &["failed: cannot start"]);
    assert_mentions(&rig.read("daemon.log"), &["command failed", "class=network"]);
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let rig = serving("trap '' TERM; sleep 600 & echo $! > pid; wait", "timeout = '2s'");
    assert_eq!(fate(&rig.outcome("t", order())), "held in_doubt");
    until_ended(&rig.until_written("pid"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_dies_with_the_daemon() {
    let mut rig = serving("echo $$ > pid; exec sleep 600", "");
    rig.submit("t", order());
    let pid = rig.until_written("pid");
    rig.stop(Signal::SIGKILL);
    until_ended(&pid);
}

#[test]
fn a_flood_of_output_is_drained_and_cut() {
    let rig = serving("yes | head -c 200000 >&2; head -c 4500000 /dev/zero | tr '\\0' x", "timeout = '1h'");
    let job = rig.ask(&["run", "t", "--input", &order().to_string()]).remove(0);
    let output = job["output"].as_str().unwrap();
    assert!(output.len() < 4_200_000 && output.ends_with("cut off]"));
}

#[test]
fn a_process_that_is_left_holding_the_output_does_not_hold_the_job() {
    let rig = serving("(while [ -e tool.sh ]; do sleep 1; done) & echo started", "timeout = '1h'");
    assert_eq!(rig.outcome("t", order())["output"], "started");
}
