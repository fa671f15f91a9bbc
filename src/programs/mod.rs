//! Runs the user's own process as a job. `docs/own-agents.md` says what it can and cannot replay.

mod masks;
mod once;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::fault::Fault;
use rienda_actors::fault::process::UNSTARTED;
use rienda_actors::json;
use rienda_actors::program;
use rienda_actors::world::{Outcome, ToolCall};
use tokio::process::Command;

use self::masks::Masks;
use self::once::OnceTool;
pub use self::once::Turn;
pub use self::sessions::{ProgramPort, Session, Sessions};
use crate::config::{Config, Disabled, file};
use crate::files::Files;
use crate::models::Api;
use crate::resources::unsent;
use crate::tools::process::{self, Launcher, Ran};
use crate::tools::{Adapter, Adapters, LARGEST_RESULT, OutcomeKind, boxed, exit, result};

const STDERR_TAIL: usize = 16 << 10;

/// The tool that starts each program, and `once`.
pub fn adapters(config: &Config, disabled: &Disabled, sessions: &Arc<Sessions>, files: &Files) -> Adapters {
    let starts = config.file.programs.iter().map(|(name, it)| {
        let start = ProgramTool::new(config, it, &config.providers_of(it, disabled), sessions.clone(), files.clone());
        (program::tool_name(name), start.map(boxed))
    });
    starts.chain([(program::ONCE.to_owned(), Ok(boxed(OnceTool(sessions.clone()))))]).collect()
}

struct ProgramTool {
    words: Vec<String>,
    launcher: Launcher,
    timeout: Duration,
    replay_ignore: Vec<regex_lite::Regex>,
    /// The providers that the program may use. Of each API, the first is the one that its SDK is pointed at.
    providers: Vec<(String, Api)>,
    sessions: Arc<Sessions>,
    files: Files,
}

impl ProgramTool {
    pub fn new(
        config: &Config,
        program: &file::Program,
        providers: &[String],
        sessions: Arc<Sessions>,
        files: Files,
    ) -> Result<Self, String> {
        let with_api = |name: &String| Some((name.clone(), config.file.providers.get(name)?.api));
        Ok(Self {
            words: program.command.clone(),
            launcher: Launcher::new(config.folder(), &program.env)?,
            timeout: program.timeout.0,
            replay_ignore: program.replay_ignore.iter().map(|pattern| pattern.0.clone()).collect(),
            providers: providers.iter().filter_map(with_api).collect(),
            sessions,
            files,
        })
    }

    fn command(&self, call: &ToolCall, port: &ProgramPort, key: &str) -> Command {
        let (mut command, url) = (self.launcher.command(&self.words), format!("http://{}", port.address));
        let env = |command: &Command, name: &str| {
            command.as_std().get_envs().find(|(set, _)| *set == name)?.1.map(ToOwned::to_owned)
        };
        let mut path = port.bin.clone().into_os_string();
        path.extend(env(&command, "PATH").iter().flat_map(|rest| [":".as_ref(), rest.as_os_str()]));
        command
            .env("PATH", path)
            .env("RIENDA_URL", &url)
            .env("RIENDA_KEY", key)
            .env("RIENDA_JOB_ID", call.job.id.as_str())
            .envs(call.link.as_ref().map(|link| ("RIENDA_NOW", format!("{:.0}", link.first_start))));
        for (name, api) in &self.providers {
            let vendor = api.wire().vendor();
            // Skipped if an earlier provider of this API, or the program's own `env`, has set the variable.
            if env(&command, vendor.url_variable).is_none() {
                command.env(vendor.url_variable, format!("{url}/gateway/{name}")).env(vendor.key_variable, key);
            }
        }
        command
    }

    fn read(&self, ran: &Ran, stdout: &str, stderr: &str) -> Outcome {
        let last_words = stderr
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| format!(": {}", json::clip(line.trim(), 300)));
        let (verdict, fault) = exit::read(ran.status, self.timeout);
        // A program that crashes exits with an ordinary error code, so such a code leaves its outcome unknown.
        let verdict = if verdict == OutcomeKind::Errored { OutcomeKind::Unknown } else { verdict };
        let failed = || Fault { message: fault.message + last_words.as_deref().unwrap_or_default(), ..fault };
        verdict.outcome(|| result(stdout.trim_end_matches(['\r', '\n']), ran.is_whole), failed)
    }
}

#[async_trait]
impl Adapter for ProgramTool {
    async fn call(&self, call: &ToolCall) -> Outcome {
        let (Some(link), Some(port)) = (&call.link, self.sessions.port().await) else {
            return Outcome::NotRun(unsent("the gateway for programs is not open; see the daemon's log".into(), None));
        };
        let copies =
            match self.files.of(call.job.client.as_deref()).copy_out(&[&call.job.input], call.job.id.as_str()).await {
                Ok(copies) => copies,
                Err(error) => return Outcome::NotRun(error.unsent()),
            };
        let providers = self.providers.iter().map(|(name, _)| name.clone()).collect();
        let masks = Masks::new(self.replay_ignore.clone(), link.first_start);
        call.job.earlier_inputs.iter().chain([&call.job.input]).for_each(|input| masks.learn(input));
        let open = self.sessions.open(call.job.clone(), link.clone(), providers, masks);
        let (command, input) = (self.command(call, &port, &open.key), format!("{}\n", copies.fill(&call.job.input)));
        let ran = match process::run_keeping(command, input.into(), self.timeout, LARGEST_RESULT, STDERR_TAIL).await {
            Ok(ran) => ran,
            Err(error) => {
                let program = self.words.first().map_or("", String::as_str);
                return Outcome::NotRun(unsent(format!("{UNSTARTED} {program}: {error}"), Some(&error)));
            }
        };
        let redacted =
            |bytes| self.launcher.secrets.redact(&String::from_utf8_lossy(bytes)).replace(&open.key, "[secret]");
        let stderr = redacted(&ran.stderr);
        let outcome = self.read(&ran, &redacted(&ran.stdout), &stderr);
        if !stderr.trim().is_empty() {
            link.stderr(stderr);
        }
        outcome
    }
}
