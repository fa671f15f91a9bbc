//! The commands that a program runs. They need no config: the daemon put its address and the program's key in
//! the environment.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use rienda_actors::json::Json;
use rienda_actors::pause::Pause;
use rienda_actors::time::Period;

use super::client::Client;
use super::exit::{Exit, Result};
use super::{log, render};
use crate::server::view::{CallTool, Called, Once, OnceRan, OnceTurn};
use crate::tools::NOT_RUN;

/// Small enough that the output fits in one request to the daemon, even if every byte must be escaped.
const LARGEST_OUTPUT: u64 = 1 << 20;

fn client() -> Result<Client> {
    match ["RIENDA_URL", "RIENDA_KEY"].map(std::env::var) {
        [Ok(url), Ok(key)] => Client::for_program(url, &key),
        _ => Err(Exit::Usage(
            "this works only inside a program that Rienda started; add one under [programs.NAME]".into(),
        )),
    }
}

pub async fn call(tool: String, args: Json, as_json: bool) -> Result {
    print(client()?.post(&["call"], &CallTool { tool, args }).await?, as_json)
}

pub async fn sleep(duration: Option<Period>, until: Option<String>) -> Result {
    let pause = Pause { sleep: duration.map(String::from), until, ..Pause::default() };
    client()?.post::<Called>(&["wait"], &pause).await.map(drop)
}

pub async fn await_signal(name: String, timeout: Period, as_json: bool) -> Result {
    let pause = Pause { signal: Some(name), timeout: Some(timeout.into()), ..Pause::default() };
    print(client()?.post(&["wait"], &pause).await?, as_json)
}

pub async fn history() -> Result {
    print(Called { result: client()?.get(&["history"], &()).await? }, true)
}

fn print(Called { result }: Called, as_json: bool) -> Result {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        if as_json { render::json(&result) } else { log::for_stdout(&result.text()) }
    )?)
}

pub async fn once(key: String, words: Vec<String>) -> Result {
    let (client, mut request) = (client()?, Once { key, ran: None });
    loop {
        match client.post(&["once"], &request).await? {
            OnceTurn::Run { call_id } => request.ran = Some(run(&words, call_id)),
            OnceTurn::Done { stdout } => return Ok(std::io::stdout().write_all(log::for_stdout(&stdout).as_bytes())?),
        }
    }
}

/// Captures the command's stdout, which may be shown only once it is journalled.
fn run(words: &[String], call_id: String) -> OnceRan {
    let mut command = Command::new(words.first().map_or("", String::as_str));
    let mut child =
        match command.args(words.iter().skip(1)).env("RIENDA_CALL_ID", &call_id).stdout(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => {
                log::note(format!("error: cannot start {}: {error}", command.get_program().display()));
                return OnceRan { call_id, exit_status: Some(NOT_RUN), stdout: String::new() };
            }
        };
    let mut kept = Vec::new();
    let read = child.stdout.take().map(|mut stdout| {
        stdout.by_ref().take(LARGEST_OUTPUT).read_to_end(&mut kept)?;
        std::io::copy(&mut stdout, &mut std::io::sink())
    });
    if !matches!(read, Some(Ok(0))) {
        log::note(format!(
            "note: only the first {} of the command's output is kept",
            crate::text::size(LARGEST_OUTPUT)
        ));
    }
    let exit_status = child.wait().ok().and_then(|status| status.code()).map(|code| code as u16);
    OnceRan { call_id, exit_status, stdout: String::from_utf8_lossy(&kept).into_owned() }
}
