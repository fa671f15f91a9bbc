//! A tool that is a command. No shell is involved unless the config names one.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::fault::Fault;
use rienda_actors::fault::process::UNSTARTED;
use rienda_actors::json::Json;
use rienda_actors::template::Template;
use rienda_actors::world::{Outcome, ToolCall};

use super::outcomes::Answered;
use super::process::{Launcher, Ran};
use super::{Adapter, LARGEST_RESULT, exit, fetched, filled, passed, reads_input, scope, unmade};
use crate::config::file::{self, Outcomes};
use crate::files::Files;
use crate::resources;

pub struct CommandTool {
    words: Vec<Template>,
    launcher: Launcher,
    timeout: Duration,
    outcomes: Outcomes,
    files: Files,
    reads_input: bool,
}

impl CommandTool {
    pub fn new(config: &file::Tool, folder: PathBuf, files: Files) -> Result<Self, String> {
        let (words, launcher) = (config.command.clone().unwrap_or_default(), Launcher::new(folder, &config.env)?);
        let reads_input = reads_input(words.iter().flat_map(Template::reads));
        Ok(Self { words, launcher, timeout: config.timeout.0, outcomes: config.outcomes.clone(), files, reads_input })
    }

    fn read(&self, ran: &Ran) -> Outcome {
        let redacted = |bytes: &[u8]| self.launcher.secrets.redact(&String::from_utf8_lossy(bytes));
        let (usual, fault) = exit::read(ran.status, self.timeout);
        let code = ran.status.and_then(|status| status.code());
        let failed =
            || match redacted(if ran.stderr.trim_ascii().is_empty() { &ran.stdout } else { &ran.stderr }).trim() {
                "" => fault,
                said => Fault { message: format!("{}: {said}", fault.message), ..fault },
            };
        let Some(code) = code else { return usual.outcome(Json::default, failed) };
        let stdout = redacted(&ran.stdout);
        let text = stdout.trim_end_matches(['\r', '\n']);
        Answered { code: code as u16, usual, text, is_whole: ran.is_whole }.outcome(&self.outcomes, failed)
    }
}

#[async_trait]
impl Adapter for CommandTool {
    async fn call(&self, call: &ToolCall) -> Outcome {
        let passed = passed(call, self.reads_input);
        let files = self.files.of(call.job.client.as_deref());
        let (copies, time_left) = match fetched(self.timeout, files.copy_out(&passed, &call.id)).await {
            Ok(fetched) => fetched,
            Err(fault) => return Outcome::NotRun(fault),
        };
        let call = &filled(call, |value| copies.fill(value));
        let scope = scope(call);
        let words = match self.words.iter().map(|word| word.text(&scope)).collect::<Result<Vec<_>, _>>() {
            Ok(words) => words,
            Err(why) => return unmade(&why),
        };
        let mut command = self.launcher.command(&words);
        command.env("RIENDA_CALL_ID", &call.id).env("RIENDA_JOB_ID", call.job.id.as_str());
        match super::process::run(command, format!("{}\n", call.args).into(), time_left, LARGEST_RESULT).await {
            Ok(ran) => self.read(&ran),
            Err(error)
                if matches!(
                    error.kind(),
                    std::io::ErrorKind::InvalidInput | std::io::ErrorKind::ArgumentListTooLong
                ) =>
            {
                unmade(&error.to_string())
            }
            Err(error) => {
                let program = words.first().map_or("", String::as_str);
                Outcome::NotRun(resources::unsent(format!("{UNSTARTED} {program}: {error}"), Some(&error)))
            }
        }
    }
}
