//! One config, one state folder and at most one daemon.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{until, until_true};

pub struct Rig {
    folder: tempfile::TempDir,
    /// Beside `PATH`, the binary's whole environment.
    pub env: BTreeMap<String, String>,
    pub daemon: Option<Child>,
    pub binary: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn values(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Rig {
    pub fn new(config: &str) -> Self {
        let binary = env!("CARGO_BIN_EXE_rienda").into();
        let rig = Self { folder: tempfile::tempdir().unwrap(), env: BTreeMap::new(), daemon: None, binary };
        rig.write("config.toml", config);
        rig
    }

    /// The same, with its daemon up.
    pub fn serving(config: &str) -> Self {
        let mut rig = Self::new(config);
        rig.serve();
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Empty if there is no such file. The daemon's log is `daemon.log`.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(&self.env);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn ask(&self, args: &[&str]) -> Vec<Value> {
        let ran = self.run(&[&["--json"], args].concat());
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.values()
    }

    /// Returns the job's id.
    #[track_caller]
    pub fn submit(&self, task: &str, input: Value) -> String {
        self.ask(&["submit", task, "--input", &input.to_string()])[0]["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.ask(&["show", id]).remove(0)
    }

    /// Waits until the job is neither queued nor running.
    #[track_caller]
    pub fn settled(&self, id: &str) -> Value {
        until("the job to settle", || {
            Some(self.job(id)).filter(|job| job["state"] != "queued" && job["state"] != "running")
        })
    }

    pub fn serve(&mut self) {
        let log = fs::File::options().append(true).create(true).open(self.path("daemon.log")).unwrap();
        let mut daemon = self.command(&["serve"]).stderr(log).spawn().unwrap();
        until_true("the daemon to answer", || {
            assert!(daemon.try_wait().unwrap().is_none(), "the daemon exited: {}", self.read("daemon.log"));
            self.run(&["status"]).code == 0
        });
        self.daemon = Some(daemon);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.daemon.as_ref().unwrap().id() as i32), signal).unwrap();
    }

    /// Returns its exit status, if it exited by itself.
    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.daemon.take().unwrap().wait().unwrap().code()
    }

    /// Where the daemon listens. Give it `listen = "127.0.0.1:0"`.
    pub fn address(&self) -> String {
        self.ask(&["status"])[0]["listen"].as_str().unwrap().to_owned()
    }

    /// Sends `"POST /path"` to the daemon's port. Returns the status, and the rest of the response.
    pub fn http(&self, request: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        Self::http_to(&self.address(), request, headers, body)
    }

    pub fn http_to(address: &str, request: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(address).unwrap();
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(stream, "{request} HTTP/1.0\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n").unwrap().1.to_owned())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            self.stop(Signal::SIGKILL);
        }
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.read("daemon.log"));
        }
    }
}
