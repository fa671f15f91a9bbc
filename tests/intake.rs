//! The ways in which work arrives.

mod api;
mod attachments;
mod batches;
mod edits;
mod inputs;
mod interrupted;
mod order;
mod schedules;
mod sheets;
mod tables;
mod webhooks;
mod workbooks;

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::support::{Mock, Ran, Reply, Request, Rig};

/// The agent `a`, whose prompt is `input.text`. `more` goes on in the agent's table.
fn config(model: &Mock, more: &str) -> String {
    format!(
        r#"
        daemon = {{ listen = "127.0.0.1:0", token = "${{TOKEN}}" }}
        providers.p = {{ api = "openai", base_url = "{}", ramp = false }}
        [agents.a]
        model = "p/m"
        prompt = "{{{{ input.text }}}}"
        {more}"#,
        model.url
    )
}

fn model() -> Mock {
    Mock::new(Reply::chat)
}

/// A model that answers nothing until the latch is set.
fn latched_model() -> (Mock, Arc<OnceLock<()>>) {
    let latch = Arc::new(OnceLock::new());
    let waited_for = latch.clone();
    let model = Mock::new(move |request| {
        waited_for.wait();
        Reply::chat(request)
    });
    (model, latch)
}

/// One field of each value, as text.
fn column(values: &[Value], field: &str) -> Vec<String> {
    values.iter().map(|value| value[field].as_str().unwrap_or_default().to_owned()).collect()
}

/// What a request to the model says, oldest first.
fn said(request: &Request) -> Vec<String> {
    column(request.json()["messages"].as_array().unwrap(), "content")
}

/// The last message of each request.
fn prompts(model: &Mock) -> Vec<String> {
    model.requests().iter().filter_map(|request| said(request).pop()).collect()
}

fn jobs(rig: &Rig) -> Vec<Value> {
    rig.ask(&["jobs"])
}

fn run_with_stdin(rig: &Rig, args: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
    let mut command = rig.command(args);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_ref()).unwrap();
    let (output, text) = (child.wait_with_output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// The body of what [`Rig::http`] returns.
fn body(response: &str) -> &str {
    response.split_once("\r\n\r\n").unwrap().1
}
