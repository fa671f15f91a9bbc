//! Reading and settling jobs while no daemon is up.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, Schema, assert_mentions, fate, one_step, provider, until_true};

/// The workflows `pay`, `gift`, which needs approval, and `trip`, which pays, asks and can refund.
fn shop(tool: &Mock) -> String {
    let url = &tool.url;
    format!(
        "[tools.pay]\nurl = '{url}/pay'\nheaders = {{ key = '${{SHOP_KEY}}' }}\n\
         [tools.refund]\nurl = '{url}/refund'\n\
         [tools.gift]\nurl = '{url}/gift'\napproval = true\n{}{}\
         [workflows.trip]\n\
         steps = [{{ name = 'pay', tool = 'pay', undo = {{ tool = 'refund' }} }}, {{ name = 'gift', tool = 'gift' }}]\n",
        one_step("pay"),
        one_step("gift"),
    )
}

fn rig_on(schema: Option<&Schema>, config: &str) -> Rig {
    let database = schema.map(|it| format!("[daemon]\ndatabase = '{}'\n", it.url)).unwrap_or_default();
    let mut rig = Rig::new(&(database + config));
    rig.env.insert("SHOP_KEY".into(), "a-secret".into());
    rig
}

fn on_both_stores(test: impl Fn(Option<&Schema>)) {
    test(None);
    Schema::new().iter().for_each(|schema| test(Some(schema)));
}

fn order() -> Value {
    json!({"order": "A"})
}

fn id(job: &Value) -> String {
    job["id"].as_str().unwrap().to_owned()
}

fn files(rig: &Rig) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(rig.path("state")).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

#[test]
fn commands_print_and_exit_the_same_with_a_daemon_and_without() {
    on_both_stores(|schema| {
        let (model, tool) = (Mock::new(|_| Reply::error(400, "bad_request")), Mock::tool());
        let mut rig = rig_on(schema, &format!("{}[agents.a]\nmodel = 'p/m'\n{}", provider(&model), shop(&tool)));
        rig.serve();
        let [done, held, dead] = ["pay", "gift", "a"].map(|task| id(&rig.outcome(task, order())));
        rig.ask(&["provider", "pause", "p"]);
        rig.submit("a", order());
        let commands = [
            "jobs".to_owned(),
            "jobs --json".into(),
            "jobs --reason paused".into(),
            "dead list".into(),
            format!("dead list {dead} {done}"),
            format!("show {}", &held[12..]),
            format!("show {dead} --json"),
            "show uuuuu".into(),
            format!("cancel {done}"),
            format!("approve {dead}"),
            format!("resolve {held} --ran"),
            format!("release {held}"),
            "dead retry --batch absent".into(),
            "dead retry --all --model q/m".into(),
        ];
        let try_all = |rig: &Rig| commands.each_ref().map(|it| rig.run(&it.split(' ').collect::<Vec<_>>()));
        let (served, report) = (try_all(&rig), rig.ask(&["report"]).remove(0));
        assert_mentions(&served[2].stdout, &["paused"]);
        rig.stop(Signal::SIGTERM);
        rig.env.clear();

        for (served, alone) in served.into_iter().zip(try_all(&rig)) {
            assert_eq!((alone.code, &alone.stdout), (served.code, &served.stdout), "{alone:?}");
            assert!(alone.stderr.starts_with(&served.stderr), "{alone:?}");
        }
        assert_eq!(rig.ask(&["report"])[0]["lanes"], report["lanes"]);
        let counts = json!({"queued": 1, "running": 0, "held": 1, "done": 1, "dead": 1, "cancelled": 0});
        assert_eq!(rig.fails(3, &["status", "--json"]).values(), [json!({"jobs": counts})]);
        rig.fails(3, &["health"]);
    });
}

#[test]
fn settling_runs_nothing_needs_no_secret_and_the_next_daemon_goes_on() {
    on_both_stores(|schema| {
        let tool = Mock::new(|request| Reply::json(if request.json() == order() { 500 } else { 200 }, json!({})));
        let mut rig = rig_on(schema, &shop(&tool));
        rig.serve();
        let [approved, rejected, doubted, cancelled] =
            ["gift", "gift", "pay", "trip"].map(|task| id(&rig.outcome(task, order())));
        rig.stop(Signal::SIGTERM);
        let (secrets, sent) = (std::mem::take(&mut rig.env), tool.count());
        tool.answer(|_| Reply::json(200, json!({})));

        assert_mentions(&rig.fails(0, &["approve", &approved[10..]]).stderr, &["`rienda serve` goes on with 1 job"]);
        assert_eq!(fate(&rig.ask(&["reject", &rejected])[0]), "dead tool");
        assert_eq!(rig.ask(&["dead", "discard", "--all"])[0]["discarded"], 1);
        assert_eq!(fate(&rig.ask(&["resolve", &doubted, "--not-run"])[0]), "queued");
        assert_eq!(fate(&rig.ask(&["cancel", &cancelled])[0]), "queued");

        assert_eq!(tool.count(), sent);
        let tasks = rig.ask(&["report"]).remove(0)["tasks"].take();
        assert_eq!((&tasks[0]["task"], &tasks[0]["cancelled"]), (&json!("gift"), &json!(1)));
        rig.env = secrets;
        rig.serve();
        assert_eq!([approved, doubted, cancelled].map(|id| fate(&rig.settled(&id))), ["done", "done", "cancelled"]);
        let mut paths = tool.paths().split_off(sent);
        paths.sort();
        assert_eq!(paths, ["/gift", "/pay", "/refund"]);
    });
}

#[test]
fn after_a_kill_settling_recovers_first_and_the_crash_counts_once() {
    on_both_stores(|schema| {
        let tool = Mock::new(|_| Reply::never());
        let alerts = "[alerts]\ncommand = ['sh', '-c', 'cat >> alerts.jsonl']\n";
        let mut rig = rig_on(schema, &(shop(&tool) + alerts));
        rig.serve();
        let [resolved, cancelled, other] = [(); 3].map(|()| rig.submit("pay", order()));
        tool.until_asked(3);
        rig.stop(Signal::SIGKILL);

        let listed = rig.fails(0, &["jobs", "--state", "running"]);
        assert_eq!((listed.stdout.lines().count(), listed.stderr.contains("cut off")), (3, schema.is_none()));
        let said = rig.fails(3, &["status"]).stderr.to_lowercase();
        let times = ["no daemon", "rienda serve", "cut off: 3 jobs"].map(|words| said.matches(words).count());
        assert_eq!(times, [1, 1, usize::from(schema.is_none())], "{said}");
        assert_eq!(fate(&rig.ask(&["resolve", &resolved, "--ran"])[0]), "done");
        let ran = rig.fails(0, &["cancel", &cancelled]);
        assert_mentions(&ran.stdout, &["held", "in_doubt"]);
        assert_mentions(&ran.stderr, &["delivers 1 alert"]);
        assert_eq!(fate(&rig.ask(&["resolve", &cancelled, "--not-run"])[0]), "cancelled");
        assert_eq!(fate(&rig.job(&other)), "queued");

        rig.serve();
        assert_eq!(fate(&rig.settled(&other)), "held in_doubt");
        for id in [resolved, cancelled, other] {
            assert_eq!(rig.job(&id)["journal"].to_string().matches(r#""kind":"crashed""#).count(), 1);
        }
        assert_mentions(&rig.until_written("alerts.jsonl"), &["in_doubt"]);
        assert_eq!(tool.count(), 3);
    });
}

#[test]
fn a_restored_backup_is_read_without_the_old_log_and_held_before_it_is_settled() {
    let tool = Mock::tool();
    let mut rig = rig_on(None, &shop(&tool));
    rig.serve();
    rig.ask(&["provider", "pause", "tools"]);
    let [first, second] = [(); 2].map(|()| rig.submit("pay", order()));
    rig.ask(&["backup", "copy.db"]);
    rig.submit("pay", order());
    rig.stop(Signal::SIGKILL);
    fs::copy(rig.path("copy.db"), rig.path("state/rienda.db")).unwrap();

    let listed = rig.fails(0, &["jobs"]);
    assert_eq!(listed.stdout.lines().count(), 2);
    assert_mentions(&listed.stderr, &["is a backup"]);
    assert_eq!(rig.ask(&["release", &first])[0]["released"], 1);

    rig.serve();
    rig.ask(&["provider", "resume", "tools"]);
    assert_eq!([first, second].map(|id| fate(&rig.settled(&id))), ["done", "held restored"]);
}

#[test]
fn where_nothing_is_stored_nothing_is_created() {
    on_both_stores(|schema| {
        let rig = rig_on(schema, "");
        for command in ["jobs", "report", "dead list", "cancel --all", "dead retry --all"] {
            assert_mentions(&rig.fails(0, &command.split(' ').collect::<Vec<_>>()).stderr, &["Nothing is stored"]);
        }
        rig.fails(1, &["approve", "1marzx7fgq4da3zbm7ts"]);
        assert!(!rig.path("state").exists());
        schema.iter().for_each(|it| it.run(format!("DROP SCHEMA {0} RESTRICT; CREATE SCHEMA {0}", it.name)));
    });
}

#[test]
fn a_reader_writes_nothing_and_waits_for_no_lock() {
    let rig = rig_on(None, &shop(&Mock::tool()));
    let held = rig.fails(1, &["run", "gift", "--input", &order().to_string()]);
    assert_mentions(&held.stderr, &["`rienda serve`. With no --key, typing this `run` again makes a second job"]);
    let (before, lock) = (files(&rig), File::open(rig.path("state/rienda.lock")).unwrap());
    lock.lock().unwrap();
    for mode in [0o500, 0o700] {
        fs::set_permissions(rig.path("state"), Permissions::from_mode(mode)).unwrap();
        assert_eq!(fate(&rig.ask(&["jobs"])[0]), "held approval");
        assert!(files(&rig) == before, "reading changed the state folder");
    }
}

#[test]
fn a_daemon_and_commands_that_start_at_once_take_turns() {
    let tool = Mock::tool();
    let mut rig = rig_on(None, &shop(&tool));
    rig.write("rows.jsonl", (0..6).map(|row| format!("{{\"order\": {row}}}\n")).collect::<String>());
    let held = rig.fails(1, &["run", "gift", "--file", "rows.jsonl", "--json"]).values();
    let lock = File::open(rig.path("state/rienda.lock")).unwrap();
    lock.lock().unwrap();

    let start = |args: &[&str]| rig.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (daemon, approvals) =
        (start(&["serve"]), held.iter().map(|job| start(&["approve", &id(job)])).collect::<Vec<_>>());
    rig.daemon = Some(daemon);
    assert_eq!(rig.ask(&["jobs", "--state", "held"]).len(), 6);
    drop(lock);

    approvals.into_iter().for_each(|mut approval| assert!(approval.wait().unwrap().success()));
    until_true("the jobs to be done", || rig.ask(&["jobs", "--state", "done"]).len() == 6);
    assert_eq!(tool.count(), 6);
}

#[test]
fn a_retry_has_the_next_daemon_probe_a_halted_lane_at_once() {
    on_both_stores(|schema| {
        let model = Mock::new(|_| Reply::error(402, "insufficient_quota"));
        let mut rig = rig_on(schema, &format!("{}[agents.a]\nmodel = 'p/m'\n", provider(&model)));
        let dead = id(&rig.fails(1, &["run", "a", "--input", "1", "--json"]).values()[0]);
        model.answer(Reply::chat);

        rig.ask(&["dead", "retry", "--reason", "quota"]);

        assert_eq!(fate(&rig.job(&dead)), "queued quota");
        rig.serve();
        assert_eq!(fate(&rig.settled(&dead)), "done");
    });
}

#[test]
fn other_hosts_keep_their_jobs_and_hear_of_a_command() {
    let Some(schema) = Schema::new() else { return };
    let (model, tool) = (Mock::new(|_| Reply::never()), Mock::tool());
    let config = format!("{}[agents.a]\nmodel = 'p/m'\n{}", provider(&model), shop(&tool));
    let [mut host, laptop] = [(); 2].map(|()| rig_on(Some(&schema), &config));
    host.serve();
    let (asking, held) = (host.submit("a", json!(1)), id(&host.outcome("gift", order())));
    model.until_asked(1);

    assert_mentions(&laptop.fails(0, &["approve", &held]).stderr, &["other hosts"]);
    assert_eq!([fate(&laptop.settled(&held)), fate(&laptop.job(&asking))], ["done", "running"]);
    laptop.ask(&["cancel", &asking]);

    assert_eq!((fate(&laptop.settled(&asking)), model.count()), ("cancelled".into(), 1));
    assert_eq!(host.ask(&["status"])[0]["hosts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_store_that_cannot_be_used_is_named_beside_the_missing_daemon() {
    let rig = Rig::new("[daemon]\ndatabase = '${DATABASE_URL}'");
    for command in [&["jobs"][..], &["status"], &["cancel", "--all"]] {
        assert_mentions(&rig.fails(3, command).stderr, &["no daemon", "DATABASE_URL is not set"]);
    }
}
