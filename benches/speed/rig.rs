//! A config, a state folder, and the binary that runs in them.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::load::{client, send};
use crate::report::{cpu_milliseconds, proc_megabytes};
use crate::world::{self, LONG_JOB_TURNS, World};

/// Under `target/`, since `/tmp` is often in memory, where an fsync costs nothing.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
pub const SECRET: &str = "benchmark";
pub const ROWS: &str = "rows.jsonl";
const AUTHORITY: &str = "authority.pem";
pub const SETTLE: Duration = Duration::from_secs(2);

pub struct Rig(tempfile::TempDir);

impl Rig {
    /// `daemon` is more lines for `[daemon]`. Each of the world's models has a provider and an agent of its name.
    pub fn new(world: &World, daemon: &str) -> Result<Self> {
        let url = world.url();
        let mut config = format!(
            r#"[daemon]
               listen = "127.0.0.1:0"
               token = "{SECRET}"
               {daemon}
               [webhooks.github]
               verify = "github"
               secret = "{SECRET}"
               run = "instant"
               [tools.charge]
               description = "Charge an order."
               parameters = {{ type = "object", properties = {{ order = {{ type = "string" }} }}, required = ["order"] }}
               url = "{url}/tool""#
        );
        for model in ["instant", "silent", "long"] {
            config += &format!(
                r#"
                [providers.{model}]
                api = "openai"
                base_url = "{url}/{model}"
                ramp = false
                [agents.{model}]
                model = "{model}/m"
                system = "You settle orders."
                tools = ["charge"]
                max_turns = {LONG_JOB_TURNS}"#
            );
        }
        let rig = Self(tempfile::tempdir_in(SCRATCH)?);
        fs::write(rig.path("config.toml"), config)?;
        fs::write(rig.path(AUTHORITY), world.certificate())?;
        Ok(rig)
    }

    /// Adds tables to the config.
    pub fn with(self, tables: &str) -> Result<Self> {
        let path = self.path("config.toml");
        fs::write(&path, format!("{}\n{tables}", fs::read_to_string(&path)?))?;
        Ok(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_rows(&self, rows: usize) -> Result<()> {
        self.write_inputs((0..rows).map(world::input))
    }

    pub fn write_inputs(&self, inputs: impl Iterator<Item = Value>) -> Result<()> {
        Ok(fs::write(self.path(ROWS), inputs.map(|input| format!("{input}\n")).collect::<String>())?)
    }

    pub fn database(&self) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(self.path("state/rienda.db"))?)
    }

    fn spawn(&self, args: &[&str]) -> Result<Child> {
        let binary = std::env::var_os("BENCH_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rienda").into());
        let log = File::options().append(true).create(true).open(self.path("log"))?;
        let mut command = Command::new(binary);
        command.args(args).current_dir(self.0.path()).env_clear().env("SSL_CERT_FILE", AUTHORITY).kill_on_drop(true);
        Ok(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()?)
    }

    fn last_words(&self) -> String {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    /// `run` succeeds only if all of its jobs are done.
    pub async fn run(&self, args: &[&str]) -> Result<()> {
        let status = self.spawn(args)?.wait().await?;
        ensure!(status.success(), "`rienda {}` ended with {status}:\n{}", args.join(" "), self.last_words());
        Ok(())
    }

    /// As `run`, and returns the command's peak memory.
    pub async fn peak_megabytes(&self, args: &[&str]) -> Result<f64> {
        let (mut command, mut peak) = (self.spawn(args)?, 0.0);
        // A process that has ended has no such line.
        while let Ok(so_far) = proc_megabytes(&format!("/proc/{}/status", command.id().unwrap_or(0)), "VmHWM") {
            peak = so_far;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        ensure!(command.wait().await?.success(), "`rienda {}` failed:\n{}", args.join(" "), self.last_words());
        Ok(peak)
    }

    /// Returns as soon as `status` answers.
    pub async fn serve(&self) -> Result<Daemon> {
        let socket = client().unix_socket(self.path("state/rienda.sock")).build()?;
        let process = self.spawn(&["serve"])?;
        let pid = process.id().context("the daemon has no process id")?;
        let daemon = Daemon { process, pid, socket };
        let answers = async || Ok(daemon.status().await.is_ok());
        until("the daemon to answer", answers).await.with_context(|| self.last_words())?;
        Ok(daemon)
    }
}

/// Dropping it kills it.
pub struct Daemon {
    process: Child,
    pid: u32,
    socket: Client,
}

impl Daemon {
    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&send(self.socket.get(format!("http://localhost/v1/{path}"))).await?)?)
    }

    async fn status(&self) -> Result<Value> {
        self.get("status").await
    }

    pub async fn url(&self) -> Result<String> {
        Ok(format!("http://{}", self.status().await?["listen"].as_str().context("the daemon has no port")?))
    }

    pub async fn jobs(&self, state: &str) -> Result<usize> {
        Ok(serde_json::from_value(self.status().await?["jobs"][state].take())?)
    }

    pub fn submission(&self, task: &str, order: usize) -> RequestBuilder {
        self.post(&json!({"task": task, "input": world::input(order)}))
    }

    pub fn post(&self, job: &Value) -> RequestBuilder {
        self.socket.post("http://localhost/v1/jobs").json(job)
    }

    pub async fn job(&self, task: &str, order: usize) -> Result<()> {
        self.finish(self.submission(task, order)).await
    }

    /// Submits one job, and waits until it is done.
    pub async fn finish(&self, submission: RequestBuilder) -> Result<()> {
        let job: Value = serde_json::from_slice(&send(submission).await?)?;
        let job = self.get(&format!("jobs/{}/wait", job["id"].as_str().context("the job has no id")?)).await?;
        ensure!(job["state"] == "done", "a job is {}, not done: {}", job["state"], job["message"]);
        Ok(())
    }

    /// Submits one job, and opens its stream.
    pub async fn stream(&self, submission: RequestBuilder) -> Result<Response> {
        let job: Value = serde_json::from_slice(&send(submission).await?)?;
        let id = job["id"].as_str().context("the job has no id")?;
        Ok(self.socket.get(format!("http://localhost/v1/jobs/{id}/stream")).send().await?)
    }

    pub fn megabytes(&self) -> Result<f64> {
        proc_megabytes(&format!("/proc/{}/status", self.pid), "VmRSS")
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        proc_megabytes(&format!("/proc/{}/status", self.pid), "VmHWM")
    }

    pub fn cpu_milliseconds(&self) -> Result<f64> {
        cpu_milliseconds(self.pid)
    }

    /// Over five seconds, once it has settled.
    pub async fn idle_cpu_milliseconds(&self) -> Result<f64> {
        tokio::time::sleep(SETTLE).await;
        let before = self.cpu_milliseconds()?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(self.cpu_milliseconds()? - before)
    }

    pub async fn stop(mut self) -> Result<()> {
        kill(Pid::from_raw(self.pid.try_into()?), Signal::SIGTERM)?;
        ensure!(self.process.wait().await?.success(), "the daemon did not stop cleanly");
        Ok(())
    }
}

pub async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < Duration::from_secs(50), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_micros(500)).await;
    }
    Ok(())
}
