//! The console's door and lists, links to decisions, the MCP server and erasure. The screens are in `console/`.

mod door;
mod erasure;
mod links;
mod lists;
mod mcp;

use serde_json::Value;

use crate::support::{Mock, Rig, Schema, one_step};

/// The task `pay` has one call, which needs approval. Each client's token is its name.
fn config(tool: &Mock, daemon_keys: &str, rest: &str) -> String {
    format!(
        "[daemon]\nlisten = '127.0.0.1:0'\ntoken = 'daemon'\n{daemon_keys}
         [clients.boss]\ntoken = 'boss'\noperator = true\ntasks = '*'
         [clients.shop]\ntoken = 'shop'\ntasks = ['pay']
         [tools.pay]\nurl = '{}'\napproval = true\ndescription = 'Pays an order.'
         {rest}{}",
        tool.url,
        one_step("pay")
    )
}

/// Runs a test on SQLite, and on PostgreSQL if there is a server. It is given the keys for `[daemon]`.
fn on_both_stores(test: impl Fn(&str)) {
    test("");
    Schema::new().iter().for_each(|schema| test(&format!("database = '{}'", schema.url)));
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn to(address: &str, request: &str, headers: &[(&str, &str)], body: &str) -> Self {
        let (status, rest) = Rig::http_to(address, request, headers, body);
        let (head, body) = rest.split_once("\r\n\r\n").unwrap();
        Self { status, head: head.to_owned(), body: body.to_owned() }
    }

    fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

fn call(rig: &Rig, token: &str, request: &str, body: Value) -> Answer {
    Answer::to(&rig.address(), request, &[("authorization", &format!("Bearer {token}"))], &body.to_string())
}

#[track_caller]
fn get(rig: &Rig, path: &str) -> Value {
    let answer = call(rig, "boss", &format!("GET {path}"), Value::Null);
    assert_eq!(answer.status, 200, "{path}: {}", answer.body);
    answer.json()
}

fn id(job: &Value) -> &str {
    job["id"].as_str().unwrap()
}

/// The job's first entry of this kind.
#[track_caller]
fn entry<'a>(job: &'a Value, kind: &str) -> &'a Value {
    job["journal"].as_array().unwrap().iter().find(|entry| entry["kind"] == kind).unwrap()
}

/// The files of the state folder that hold this text.
fn holding(rig: &Rig, text: &str) -> Vec<String> {
    let files = walkdir::WalkDir::new(rig.path("state")).into_iter().flatten().filter(|it| it.file_type().is_file());
    let holds =
        |path: &std::path::Path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(text);
    files.filter(|file| holds(file.path())).map(|file| file.path().display().to_string()).collect()
}
