//! Reloading, draining, backing up, retention, and what systemd is told.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Mock, Reply, Rig, Server, assert_mentions, until_true};

fn config(model: &Mock, tool: &Mock, more: &str) -> String {
    format!(
        r#"providers.p = {{ api = "openai", base_url = "{}", ramp = false }}
           tools.charge.url = "{}"
           agents.a = {{ model = "p/m", tools = ["charge"] }}
           {more}"#,
        model.url, tool.url
    )
}

#[test]
fn a_reload_takes_up_a_good_config_keeps_lanes_and_ignores_a_bad_one() {
    let (model, tool) = (Mock::new(Reply::chat), Mock::tool());
    let rig = Rig::serving(&config(&model, &tool, ""));
    rig.ask(&["provider", "pause", "p"]);

    rig.write("config.toml", config(&model, &tool, "agents.b.modle = \"p/m\""));
    let refused = rig.run(&["reload"]);
    assert!(refused.code == 2 && refused.stderr.contains("did you mean `model`"), "{refused:?}");
    assert_eq!(rig.run(&["submit", "b", "--input", "1"]).code, 2);

    rig.write("config.toml", config(&model, &tool, "agents.b.model = \"p/m\""));
    rig.signal(Signal::SIGHUP);
    until_true("the new task to be known", || rig.run(&["submit", "b", "--input", "1"]).code == 0);
    assert_eq!(rig.ask(&["status"])[0]["lanes"][0]["state"], "paused");
}

#[test]
fn a_job_keeps_its_prompt_across_a_reload_and_takes_the_new_endpoint() {
    let (old, new, tool) = (Mock::new(Reply::chat), Mock::new(Reply::chat), Mock::tool());
    let rig = Rig::serving(&config(&old, &tool, r#"agents.b = { model = "p/m", prompt = "old" }"#));
    rig.ask(&["provider", "pause", "p"]);
    let id = rig.submit("b", json!({}));
    rig.write("config.toml", config(&new, &tool, r#"agents.b = { model = "p/m", prompt = "new" }"#));
    rig.ask(&["reload"]);
    rig.ask(&["provider", "resume", "p"]);
    assert_eq!((&rig.settled(&id)["output"], old.requests().len()), (&json!("done old"), 0));
}

#[test]
fn a_drain_lets_running_jobs_finish_and_starts_no_more() {
    let release = Arc::new(Barrier::new(2));
    let held = release.clone();
    let tool = Mock::new(move |_| {
        held.wait();
        Reply::json(200, json!({}))
    });
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), &tool, ""));
    let running = rig.submit("a", json!("first"));
    until_true("the call to be in flight", || tool.requests().len() == 1);
    let mut drain = rig.command(&["drain"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    until_true("the drain to begin", || rig.ask(&["status"])[0]["draining"] == true);
    let waiting = rig.submit("a", json!("second"));
    release.wait();
    assert!(drain.wait().unwrap().success());
    assert_eq!((&rig.job(&running)["state"], &rig.job(&waiting)["state"]), (&json!("done"), &json!("queued")));
    assert_eq!(rig.run(&["wait", &waiting]).code, 1, "nobody hangs on a draining daemon");

    tool.answer(|_| Reply::json(200, json!({})));
    rig.ask(&["drain", "--resume"]);
    assert_eq!(rig.settled(&waiting)["state"], "done");
}

#[test]
fn a_restored_backup_holds_its_unfinished_jobs_until_they_are_released() {
    let tool = Mock::tool();
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &tool, ""));
    let finished = rig.submit("a", json!("before"));
    rig.settled(&finished);
    rig.ask(&["provider", "pause", "p"]);
    let [ran_since, still_to_run] = ["x", "y"].map(|order| rig.submit("a", json!(order)));
    rig.ask(&["backup", "copy.db"]);
    assert_eq!(rig.run(&["backup", "state/rienda.db"]).code, 2);
    rig.ask(&["cancel", &still_to_run]);
    rig.ask(&["provider", "resume", "p"]);
    rig.settled(&ran_since);

    // Killed, so that the log of the old database is still there.
    rig.stop(Signal::SIGKILL);
    std::fs::copy(rig.path("copy.db"), rig.path("state/rienda.db")).unwrap();
    rig.serve();
    rig.ask(&["provider", "resume", "p"]);
    assert_eq!(rig.job(&finished)["state"], "done");
    assert_eq!([&ran_since, &still_to_run].map(|id| rig.settled(id)["reason"].clone()), ["restored"; 2]);

    rig.ask(&["cancel", &ran_since]);
    assert_eq!(rig.ask(&["release", "--reason", "restored"])[0]["released"], 1);
    assert_eq!(rig.settled(&still_to_run)["state"], "done");
    assert_eq!(tool.requests().iter().map(|it| it.json()["order"].clone()).collect::<Vec<_>>(), ["before", "x", "y"]);
}

#[test]
fn retention_removes_a_finished_job_and_its_key_outlives_it() {
    let tool = Mock::tool();
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), &tool, r#"daemon.keep = "1s""#));
    let submit = ["submit", "a", "--key", "k", "--input", "1"];
    let id = rig.ask(&submit)[0]["id"].clone();
    until_true("the job to be removed", || rig.ask(&["jobs"]).is_empty());
    let again = rig.ask(&submit).remove(0);
    assert_eq!((&again["id"], &again["state"], tool.requests().len()), (&id, &json!("done"), 1));
}

/// Starts the daemon as systemd would. Returns where it notifies.
fn serve_under_systemd(rig: &mut Rig) -> UnixDatagram {
    let socket = UnixDatagram::bind(rig.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // systemd sets WATCHDOG_PID to the service's own, which only a shell can know before it execs.
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", r#"WATCHDOG_PID=$$ exec "$0" serve --log off"#, env!("CARGO_BIN_EXE_rienda")])
        .current_dir(rig.path(""));
    command.env_clear().env("NOTIFY_SOCKET", rig.path("notify")).env("WATCHDOG_USEC", "600000");
    rig.daemon = Some(command.spawn().unwrap());
    socket
}

fn hear(socket: &UnixDatagram, state: &str) {
    let mut message = [0; 256];
    while !socket.recv(&mut message).is_ok_and(|length| message[..length].starts_with(state.as_bytes())) {
        assert_ne!(std::mem::take(&mut message[0]), 0, "systemd never heard {state}");
    }
}

#[test]
fn the_watchdog_is_fed_through_an_outage_of_postgres_of_which_a_person_is_told() {
    let Some(server) = Server::new() else { return };
    let inbox = Mock::tool();
    let mut rig = Rig::new(&format!("daemon.database = '{}'\nalerts.url = '{}'", server.verified_url(), inbox.url));
    let socket = serve_under_systemd(&mut rig);
    hear(&socket, "READY=1");
    server.crash();
    // More than the socket can have queued from before.
    (0..30).for_each(|_| hear(&socket, "WATCHDOG=1"));
    assert_mentions(&rig.fails(1, &["health"]).stderr, &["PostgreSQL"]);
    inbox.until_asked(1);
    assert_eq!(inbox.bodies()[0]["kind"], "store_down");

    // A full socket would block the daemon.
    drop(socket);
    server.start();
    until_true("it to be well again", || rig.run(&["health"]).code == 0);
}

#[test]
fn a_backup_that_is_killed_leaves_no_partial_copy() {
    let mut rig = Rig::serving("");
    let names = |rig: &Rig, folder| {
        let files = rig.path(folder).read_dir().unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect::<Vec<_>>()
    };
    std::fs::create_dir(rig.path("copies")).unwrap();
    rig.ask(&["backup", "state/backup-monday"]);
    // The command has opened its file, and waits for a daemon that is frozen.
    rig.signal(Signal::SIGSTOP);
    let mut command = rig.command(&["backup", "copies/copy.db"]).spawn().unwrap();
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", command.id())).unwrap().flatten();
    until_true("its file", || {
        open_files().any(|open| open.path().read_link().is_ok_and(|file| file.to_string_lossy().contains("/copies/")))
    });
    command.kill().and_then(|()| command.wait()).unwrap();
    assert_eq!(names(&rig, "copies"), [""; 0]);

    rig.write("state/rienda.backup-AbC123", "half");
    rig.write("state/rienda.backup-AbC123-journal", "half");
    rig.crash();
    assert_eq!(
        names(&rig, "state").iter().filter(|name| name.contains("backup")).collect::<Vec<_>>(),
        ["backup-monday"]
    );
    assert_eq!(rig.path("state/backup-monday").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn systemd_hears_of_readiness_the_watchdog_reloads_and_the_stop() {
    let mut rig = Rig::new("");
    let socket = serve_under_systemd(&mut rig);
    let expect = |state| hear(&socket, state);
    expect("READY=1");
    assert_eq!(rig.run(&["status"]).code, 0, "ready means that the socket answers");
    expect("WATCHDOG=1");
    expect("WATCHDOG=1");
    rig.signal(Signal::SIGHUP);
    expect("RELOADING=1");
    expect("READY=1");
    rig.signal(Signal::SIGTERM);
    expect("STOPPING=1");
}

#[test]
fn a_socket_group_reaches_the_socket_and_not_the_database() {
    let modes = |rig: &Rig| {
        ["state", "state/rienda.sock", "state/rienda.db", "state/rienda.db-wal"]
            .map(|name| rig.path(name).metadata().unwrap().permissions().mode() & 0o777)
    };
    assert_eq!(modes(&Rig::serving("")), [0o700, 0o600, 0o600, 0o600]);
    let own = nix::unistd::Group::from_gid(nix::unistd::getgid()).unwrap().unwrap().name;
    assert_eq!(modes(&Rig::serving(&format!("daemon.socket_group = {own:?}"))), [0o710, 0o660, 0o600, 0o600]);
    assert!(Rig::new("daemon.socket_group = \"no-such-group\"").run(&["serve"]).stderr.contains("no-such-group"));
}

#[test]
fn completions_and_man_pages_need_no_config() {
    let rig = Rig::new("");
    std::fs::remove_file(rig.path("config.toml")).unwrap();
    assert!(rig.run(&["completions", "bash"]).stdout.contains("--key-field"));
    assert_eq!(rig.run(&["man", "pages"]).code, 0);
    assert!(rig.read("pages/rienda-dead-retry.1").contains("Resume dead jobs"));
}

#[test]
fn nothing_that_a_command_started_outlives_a_killed_daemon() {
    let mut rig = Rig::serving(
        r#"tools.slow.command = ["sh", "-c", "sleep 600 & echo $! > next; mv next pid; wait"]
           workflows.w.steps = [{ name = "s", tool = "slow" }]"#,
    );
    assert_eq!(rig.run(&["health"]).code, 0);
    rig.submit("w", json!({}));
    until_true("the command to start", || rig.path("pid").exists());
    rig.stop(Signal::SIGKILL);
    let stat = format!("/proc/{}/stat", rig.read("pid").trim());
    until_true("its child to end", || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z ")));
}
