//! The user's own process as a job: its environment, `call`, `once`, replay and divergence.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, assert_mentions, until, until_true};

struct Setup {
    rig: Rig,
    model: Mock,
    charge: Mock,
}

fn program(script: &str, settings: &str) -> Setup {
    let (model, charge) = (Mock::new(Reply::chat), Mock::tool());
    let mut rig = Rig::new(&format!(
        r#"retry.base = "5ms"
           providers.zeta = {{ api = "openai", base_url = "{model}", api_key = "${{REAL_KEY}}", ramp = false }}
           providers.alpha = {{ api = "openai", base_url = "{model}/alpha" }}
           tools.charge.url = "{charge}"
           tools.refund = {{ url = "{charge}", approval = true }}
           tools.other.url = "{charge}"
           [programs.own]
           command = ["sh", "-e", "own.sh"]
           tools = ["charge", "refund"]
           {settings}"#,
        model = model.url,
        charge = charge.url,
    ));
    rig.env.insert("REAL_KEY".into(), "the-real-key".into());
    rig.write("own.sh", script);
    rig.serve();
    Setup { rig, model, charge }
}

const IDEMPOTENT: &str = r#"effect = "idempotent""#;
/// Kills the script the first time that it gets here.
const CRASH_ONCE: &str = "if ! [ -e crashed ]; then touch crashed; kill -9 $$; fi";
/// Lets the test play the program: it gets the key, and says when to exit and how.
const PUPPET: &str = r#"echo "$OPENAI_BASE_URL $OPENAI_API_KEY" > next; mv next door
    until [ -e exit ]; do sleep 0.02; done; status=$(cat exit); rm exit; exit "$status""#;

fn ending(job: &Value) -> (&str, &str) {
    (job["state"].as_str().unwrap(), job["reason"].as_str().unwrap_or_default())
}

struct Door {
    address: String,
    key: String,
}

impl Door {
    fn of_next_start(rig: &Rig) -> Self {
        let door = until("the program to start", || Some(rig.read("door")).filter(|door| !door.is_empty()));
        std::fs::remove_file(rig.path("door")).unwrap();
        let (url, key) = door.trim().split_once(' ').unwrap();
        Self { address: url.split('/').nth(2).unwrap().to_owned(), key: key.to_owned() }
    }

    fn post(&self, path: &str, body: &Value) -> String {
        let (mut stream, body, mut response) =
            (TcpStream::connect(&self.address).unwrap(), body.to_string(), String::new());
        write!(
            stream,
            "POST {path} HTTP/1.0\r\nx-api-key: {}\r\ncontent-length: {}\r\n\r\n{body}",
            self.key,
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut response).unwrap();
        format!("{} {}", &response[9..12], response.split_once("\r\n\r\n").unwrap().1)
    }

    fn ask(&self, prompt: &str) -> String {
        self.post(
            "/gateway/zeta/chat/completions",
            &json!({"model": "m", "messages": [{"role": "user", "content": prompt}]}),
        )
    }
}

fn exit_with(rig: &Rig, status: u8) {
    rig.write("exit.next", status.to_string());
    std::fs::rename(rig.path("exit.next"), rig.path("exit")).unwrap();
}

#[test]
fn a_program_gets_its_input_and_the_gateway_and_no_secret() {
    let Setup { rig, .. } = program("env > env; echo careful >&2; cat", "");
    let job = rig.settled(&rig.submit("own", json!({"order": "a"})));
    assert_eq!((ending(&job), &job["output"]), (("done", ""), &json!({"order": "a"})));
    let env = rig.read("env");
    assert!(
        env.contains("/gateway/zeta\n") && !env.contains("the-real-key"),
        "the first in the file, not by name: {env}"
    );
    assert!(rig.run(&["show", job["id"].as_str().unwrap()]).stdout.contains("careful"));
}

#[test]
fn parallel_and_identical_calls_and_commands_replay_after_a_crash() {
    let script = format!(
        r#"rienda call charge --args '{{"order": "a"}}' > a & rienda call charge --args '{{"order": "b"}}' > b & wait
           rienda call charge --args '{{"order": "a"}}' > again
           first=$(rienda once mail -- sh -c 'echo sent >> mails; echo $$')
           [ "$first" = "$(rienda once mail -- false)" ]
           echo "$first" >> seen
           {CRASH_ONCE}
           cat a b"#
    );
    let Setup { rig, charge, .. } = program(&script, IDEMPOTENT);
    let job = rig.settled(&rig.submit("own", json!({})));
    assert_eq!(job["output"], "{\"receipt\":\"a\"}\n{\"receipt\":\"b\"}");
    assert_eq!((charge.requests().len(), rig.read("mails")), (3, "sent\n".into()));
    let seen = rig.read("seen");
    assert_eq!(seen.lines().collect::<Vec<_>>(), [seen.lines().next().unwrap(); 2]);
}

#[test]
fn answers_replay_by_content_and_occurrence_after_the_daemon_is_killed() {
    let Setup { mut rig, model, .. } = program(PUPPET, IDEMPOTENT);
    let counted = model.clone();
    model.answer(move |_| {
        let event = json!({"choices": [{"delta": {"content": counted.requests().len()}}]});
        Reply::raw(move |stream| {
            write!(stream, "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\n\r\ndata: {event}\n\ndata: [DONE]\n\n")
        })
    });
    let id = rig.submit("own", json!({}));
    let door = Door::of_next_start(&rig);
    let [x1, y, x2] = ["x", "y", "x"].map(|prompt| door.ask(prompt));
    assert_ne!(x1, x2);

    rig.stop(Signal::SIGKILL);
    rig.serve();
    let door = Door::of_next_start(&rig);
    assert_eq!(["y", "x", "x"].map(|prompt| door.ask(prompt)), [y, x1, x2]);
    assert_eq!(model.requests().len(), 3);
    assert!(door.ask("x").contains(r#""content":4"#), "it goes on live");
    exit_with(&rig, 0);
    assert_eq!(rig.settled(&id)["model"], "zeta/m");
}

#[test]
fn a_key_opens_only_its_own_providers_and_dies_with_its_start() {
    let Setup { rig, model, .. } = program(PUPPET, &format!("{IDEMPOTENT}\nproviders = [\"zeta\"]"));
    rig.submit("own", json!({}));
    let first = Door::of_next_start(&rig);
    assert!(first.post("/gateway/alpha/chat/completions", &json!({"model": "m"})).starts_with("403"));
    assert!(first.post("/v1/jobs", &json!({"task": "own", "input": {}})).starts_with("404"));
    exit_with(&rig, 1);
    let second = Door::of_next_start(&rig);
    assert!(first.ask("x").starts_with("401") && model.requests().is_empty());
    assert!(second.ask("x").starts_with("200"));
}

#[test]
fn a_program_calls_only_its_own_tools_and_dies_when_its_attempts_are_spent() {
    let Setup { rig, charge, .. } = program("echo x >> starts; rienda call other", IDEMPOTENT);
    let job = rig.settled(&rig.submit("own", json!({})));
    assert_eq!((ending(&job), rig.read("starts").len(), charge.requests().len()), (("dead", "crash"), 8, 0));
    assert_mentions(&job["message"], &["not among this program's `tools`, which are charge, refund"]);
    assert_mentions(&rig.read("daemon.log"), &["program's call refused", r#"tool="other""#, "program failed"]);
    let id = job["id"].as_str().unwrap();
    assert_mentions(&rig.fails(1, &["wait", id]).stderr, &[&format!("stderr: rienda show {id}")]);
    assert_eq!(rig.run(&["call", "charge"]).code, 2, "outside a program");
}

#[test]
fn a_once_program_is_started_again_only_after_resolve() {
    let Setup { rig, charge, .. } = program(&format!("rienda call charge; {CRASH_ONCE}"), "");
    let id = rig.submit("own", json!({}));
    assert_eq!(ending(&rig.settled(&id)), ("held", "in_doubt"));
    assert_mentions(&rig.run(&["show", &id]).stdout, &["failed: ended by signal 9", "# start it again"]);
    let waited = rig.fails(1, &["--json", "wait", &id]);
    assert_eq!(waited.values()[0]["failures"][0]["class"], "server");
    assert_mentions(&waited.stderr, &[&format!("stderr: rienda show {id}")]);
    rig.ask(&["resolve", &id, "--not-run"]);
    assert_eq!((ending(&rig.settled(&id)), charge.requests().len()), (("done", ""), 1));
}

#[test]
fn a_command_that_is_cut_off_holds_the_job_and_is_not_run_again() {
    let Setup { rig, .. } = program("rienda once mail -- sh -c 'echo sent >> mails; kill -9 0'", IDEMPOTENT);
    let id = rig.submit("own", json!({}));
    assert_eq!(ending(&rig.settled(&id)), ("held", "in_doubt"));
    rig.ask(&["resolve", &id, "--ran", "--result", r#""found""#]);
    assert_eq!((&rig.settled(&id)["output"], rig.read("mails")), (&json!("found"), "sent\n".into()));
}

#[test]
fn a_new_effect_before_a_recorded_one_holds_the_job_until_it_is_released() {
    let script = format!(
        r#"if [ -e crashed ]; then o=new; else o=old; fi; rienda call charge --args "{{\"order\": \"$o\"}}"; {CRASH_ONCE}"#
    );
    let Setup { rig, charge, .. } = program(&script, IDEMPOTENT);
    let id = rig.submit("own", json!({}));
    assert_eq!((ending(&rig.settled(&id)), charge.requests().len()), (("held", "diverged"), 1));
    let story = rig.run(&["show", &id]).stdout;
    assert!(story.contains(r#"charge {"order":"new"} without first repeating charge {"order":"old"}"#), "{story}");
    rig.ask(&["release", &id]);
    assert_eq!((ending(&rig.settled(&id)), charge.requests().len()), (("done", ""), 2));
}

#[test]
fn a_release_does_not_let_a_later_start_make_a_call_that_nobody_saw() {
    let script =
        format!(r#"echo >> starts; rienda call charge --args "{{\"order\": $(wc -l < starts)}}"; {CRASH_ONCE}"#);
    let Setup { rig, charge, .. } = program(&script, IDEMPOTENT);
    let job = rig.act(&rig.outcome("own", json!({})), &["release", "ID"]);
    assert_eq!((ending(&job), charge.requests().len()), (("held", "diverged"), 1));
    assert!(job["message"].as_str().unwrap().contains(r#"asked for charge {"order":3}"#), "{job}");
}

#[test]
fn a_program_that_needs_approval_waits_without_a_process() {
    let Setup { rig, charge, .. } = program("echo $$ > pid; rienda call charge; rienda call refund", IDEMPOTENT);
    let id = rig.submit("own", json!({}));
    assert_eq!(ending(&rig.settled(&id)), ("held", "approval"));
    until_true("the program to be gone", || is_gone(&rig));
    rig.ask(&["approve", &id]);
    assert_eq!((ending(&rig.settled(&id)), charge.requests().len()), (("done", ""), 2));
}

#[test]
fn cancel_and_the_timeout_end_the_whole_process_group() {
    let script = "sleep 600 & echo $! > next; mv next pid; wait";
    let Setup { rig, .. } = program(script, "");
    let id = rig.submit("own", json!({}));
    until_true("the program to start", || rig.path("pid").exists());
    rig.ask(&["cancel", &id]);
    assert_eq!(ending(&rig.settled(&id)), ("cancelled", ""));
    until_true("its child to be gone", || is_gone(&rig));

    let Setup { rig, .. } = program(script, r#"timeout = "2s""#);
    assert_eq!(rig.settled(&rig.submit("own", json!({})))["failures"][0]["class"], "timeout");
    until_true("its child to be gone", || is_gone(&rig));
}

#[test]
fn a_program_is_not_started_while_its_lanes_are_stalled_and_loses_no_attempt_to_them() {
    let Setup { rig, model, .. } =
        program(PUPPET, &format!("{IDEMPOTENT}\nproviders = [\"zeta\"]\nretry.attempts = 1"));
    rig.ask(&["provider", "pause", "zeta"]);
    let waited = rig.run(&["--json", "run", "own", "--input", "{}"]);
    assert!(waited.code == 1 && waited.stderr.contains("paused") && !rig.path("door").exists(), "{waited:?}");
    let id = waited.values()[0]["id"].as_str().unwrap().to_owned();

    model.answer(|_| Reply::json(402, json!({"error": {"message": "no funds"}})));
    rig.ask(&["provider", "resume", "zeta"]);
    assert!(Door::of_next_start(&rig).ask("x").starts_with("402"));
    exit_with(&rig, 1);
    until_true("the job to wait", || ending(&rig.job(&id)) == ("queued", "quota"));

    rig.ask(&["provider", "resume", "zeta"]);
    Door::of_next_start(&rig);
    exit_with(&rig, 0);
    assert_eq!(ending(&rig.settled(&id)), ("done", ""));
}

#[test]
fn a_program_is_told_which_provider_lacks_its_key() {
    let Setup { mut rig, .. } = program(PUPPET, "providers = ['zeta', 'alpha']");
    rig.env.clear();
    rig.crash();
    rig.submit("own", json!({}));
    let refusal = Door::of_next_start(&rig).ask("x");
    assert_mentions(&refusal, &["503", "the provider `zeta` is disabled", "REAL_KEY is not set; export it"]);
}

#[test]
fn the_shell_example_takes_one_number_and_sends_one_mail_across_a_crash() {
    let rig = Rig::new(include_str!("../examples/shell/config.toml"));
    rig.write("invoice.sh", include_str!("../examples/shell/invoice.sh"));
    rig.write("crash", "");
    let first = rig.ask(&["run", "invoice", "--input", r#"{"customer": "ana"}"#]).remove(0);
    let second = rig.ask(&["run", "invoice", "--input", r#"{"customer": "$(ben)"}"#]).remove(0);

    assert!(!rig.path("crash").exists(), "the first start crashed");
    assert_eq!([&first["output"], &second["output"]], ["sent invoice 1", "sent invoice 2"]);
    assert_eq!(rig.read("state/ledger.jsonl").lines().count(), 2);
    assert_eq!(
        rig.read("state/outbox.txt"),
        "Invoice 1: {\"customer\":\"ana\"}\nInvoice 2: {\"customer\":\"$(ben)\"}\n"
    );
}

/// A zombie counts, since whether orphans are reaped is up to the machine.
fn is_gone(rig: &Rig) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", rig.read("pid").trim())).map_or(true, |stat| stat.contains(") Z "))
}
