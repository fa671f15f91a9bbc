//! `top` on a pseudo-terminal, which util-linux's `script` provides.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Rig, until, until_true};

const CONFIG: &str = r#"
[tools.ship]
command = ["sh", "-c", "echo sent >> shipped"]
approval = true

[[workflows.order.steps]]
name = "ship"
tool = "ship"
"#;
const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";

struct Top(Child);

impl Top {
    /// All that it writes goes to the file `screen`. The terminal's modes go to `before` and `after`.
    fn start(rig: &Rig) -> Self {
        let session = r#"stty rows 24 cols 80; stty -a > before
            sh -c 'echo $$ > top.pid; exec "$RIENDA" top'; status=$?
            stty -a > after; exit $status"#;
        let mut command = Command::new("script");
        command.args(["-qefc", session, "/dev/null"]).current_dir(rig.path("")).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("RIENDA", env!("CARGO_BIN_EXE_rienda"));
        Self(command.stdin(Stdio::piped()).stdout(File::create(rig.path("screen")).unwrap()).spawn().unwrap())
    }

    fn press(&mut self, keys: &str) {
        self.0.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn ends_with_the_terminal_restored(mut self, rig: &Rig) {
        assert!(until("top to end", || self.0.try_wait().unwrap()).success());
        assert!(rig.read("screen").contains(LEAVE_ALTERNATE_SCREEN));
        assert_eq!(rig.read("after"), rig.read("before"));
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Only cells that change are written, so this suits a word that is drawn whole, in a style of its own.
#[track_caller]
fn shown(rig: &Rig, word: &str) {
    until_true(word, || rig.read("screen").contains(word));
}

#[test]
fn a_call_is_approved_from_top_after_the_daemon_has_restarted() {
    let mut rig = Rig::serving(CONFIG);
    let id = rig.submit("order", json!({}));
    assert_eq!(rig.settled(&id)["state"], "held");
    let mut top = Top::start(&rig);
    shown(&rig, &id);

    rig.stop(Signal::SIGKILL);
    shown(&rig, "OUT OF DATE");
    rig.serve();
    shown(&rig, "restarted");

    top.press("a");
    shown(&rig, "Confirm");
    assert_eq!(rig.job(&id)["state"], "held");
    top.press("y");
    until_true("the job to be done", || rig.job(&id)["state"] == "done");
    assert_eq!(rig.read("shipped"), "sent\n");
    top.press("qq");
    top.ends_with_the_terminal_restored(&rig);
}

#[test]
fn a_signal_leaves_the_terminal_as_it_was() {
    let rig = Rig::serving(CONFIG);
    let top = Top::start(&rig);
    shown(&rig, "Lanes");
    kill(Pid::from_raw(rig.read("top.pid").trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    top.ends_with_the_terminal_restored(&rig);
}

#[test]
fn with_no_daemon_it_says_so_and_leaves_the_screen_alone() {
    let rig = Rig::new(CONFIG);
    let mut top = Top::start(&rig);
    assert_eq!(until("top to end", || top.0.try_wait().unwrap()).code(), Some(3));
    assert!(rig.read("screen").starts_with("error: no daemon answers"), "{}", rig.read("screen"));
}

#[test]
fn without_a_terminal_it_names_the_commands_to_use_instead() {
    let ran = Rig::new(CONFIG).run(&["top"]);
    assert_eq!((ran.code, &*ran.stdout), (2, ""));
    assert!(ran.stderr.contains("needs a terminal") && ran.stderr.contains("rienda status"), "{ran:?}");
}
