//! Files as values: uploads, `attach`, and what tools are passed and return.

mod models;
mod tools;

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Mock, QUICK, Reply, Rig, Schema, assert_mentions, fate, provider, until_true};

const DAEMON: &str = "[daemon]\nlisten = '127.0.0.1:0'\ntoken = 'the-token'\n";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const WAV: &[u8] = b"RIFF\0\0\0\0WAVEfmt ";
const PDF: &[u8] = b"%PDF-1.4\n";

/// It begins like a file of some format.
fn sample(head: &[u8], length: usize) -> Vec<u8> {
    head.iter().copied().chain((0..).map(|at: usize| (at * at / 7) as u8)).take(length).collect()
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Returns the head of the response, and its body.
fn send(rig: &Rig, request: &str, body: &[u8]) -> (String, Vec<u8>) {
    let (mut stream, mut response) = (TcpStream::connect(rig.address()).unwrap(), Vec::new());
    write!(stream, "{request} HTTP/1.0\r\nauthorization: Bearer the-token\r\ncontent-length: {}\r\n\r\n", body.len())
        .unwrap();
    stream.write_all(body).and_then(|()| stream.read_to_end(&mut response)).unwrap();
    let body = response.split_off(response.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(response).unwrap(), body)
}

fn upload(rig: &Rig, name: &str, bytes: &[u8]) -> Value {
    let (head, body) = send(rig, &format!("POST /v1/files?name={name}"), bytes);
    assert_mentions(&head, &["201 Created"]);
    serde_json::from_slice(&body).unwrap()
}

fn download(rig: &Rig, file: &Value) -> Option<Vec<u8>> {
    let (head, body) = send(rig, &format!("GET /v1/files/{}", file["$file"].as_str().unwrap()), b"");
    head.contains("200 OK").then_some(body)
}

/// A tool's answer that says nothing true of its type, and states this length.
fn binary(bytes: Vec<u8>, length: usize) -> Reply {
    Reply::raw(move |stream| {
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/plain\r\n")?;
        write!(stream, "content-length: {length}\r\n\r\n")?;
        stream.write_all(&bytes)
    })
}

fn serves(bytes: &[u8]) -> Mock {
    let bytes = bytes.to_vec();
    Mock::new(move |_| binary(bytes.clone(), bytes.len()))
}

/// A workflow named after `tool`, whose one step passes it the whole input.
fn passing(tool: &str) -> String {
    format!("\n[[workflows.{tool}.steps]]\nname = 'only'\ntool = '{tool}'\nargs = '{{{{ input }}}}'\n")
}

#[test]
fn an_upload_needs_the_token_and_comes_back_whole_after_a_kill() {
    let (mut rig, picture) = (Rig::serving(DAEMON), sample(PNG, 300_000));
    let file = upload(&rig, "my%20scan.jpg", &picture);
    assert_eq!(file, json!({"$file": file["$file"], "name": "my scan.jpg", "type": "image/png", "size": 300_000}));
    rig.crash();
    let request = format!("GET /v1/files/{}", file["$file"].as_str().unwrap());
    let (head, body) = send(&rig, &request, b"");
    assert_mentions(&head, &["image/png", "attachment; filename*=UTF-8''my%20scan%2Ejpg", "nosniff"]);
    assert!(body == picture && upload(&rig, "again", &picture) == file);
    assert_eq!([rig.http(&request, &[], "").0, rig.http("POST /v1/files", &[], "").0], [401, 401]);
    assert_eq!(download(&rig, &json!({"$file": "0".repeat(32)})), None);
    let form = [("authorization", "Bearer the-token"), ("content-type", "multipart/form-data; boundary=x")];
    assert_mentions(&rig.http("POST /v1/files", &form, "").1, &["--data-binary"]);
}

#[test]
fn a_sweep_spares_an_upload_and_takes_the_files_of_a_job_that_has_gone() {
    let (picture, marker) = (sample(PNG, 500), sample(PDF, 100));
    let tool = serves(&picture);
    let draw = format!("[tools.draw]\nurl = '{}'\nkey = 'one'\n{}", tool.url, passing("draw"));
    let rig = Rig::serving(&format!("{DAEMON}keep = '3s'\n{draw}[tools.pass]\ncommand = ['true']{}", passing("pass")));
    let run = |task, input: Value| rig.ask(&["run", task, "--input", &input.to_string()]).remove(0)["output"].take();
    let (unused, drawn) = (upload(&rig, "unused", b"text"), run("draw", json!({})));
    let used = upload(&rig, "used", &marker);
    run("pass", json!({"file": used}));
    until_true("the file to go with its job", || download(&rig, &used).is_none());

    assert_eq!(download(&rig, &unused).unwrap(), b"text");
    assert_eq!((run("draw", json!({})), tool.count()), (json!({"erased": true}), 1));
    assert_eq!(download(&rig, &drawn), None);
}

#[test]
fn files_move_up_with_their_jobs_and_come_back_in_a_backup() {
    let Some(schema) = Schema::new() else { return };
    let tasks = format!(
        "[tools.copy]\ncommand = ['cp', '{{{{ args.scan.path }}}}', 'copy']\napproval = true{}",
        passing("copy")
    );
    let (mut rig, picture) = (Rig::serving(&format!("{DAEMON}{tasks}")), sample(PNG, 1_200_000));
    let (file, unused) = (upload(&rig, "scan", &picture), upload(&rig, "unused", b"text"));
    let held = rig.outcome("copy", json!({"scan": file}));
    rig.stop(Signal::SIGTERM);
    rig.write("config.toml", format!("{DAEMON}database = '{}'\n{tasks}", schema.url));
    rig.ask(&["migrate"]);
    rig.serve();
    assert_eq!(fate(&rig.act(&held, &["approve", "ID"])), "done");
    assert!(std::fs::read(rig.path("copy")).unwrap() == picture);

    let mut restored = Rig::new(&format!("{DAEMON}{tasks}"));
    std::fs::create_dir(restored.path("state")).unwrap();
    rig.ask(&["backup", restored.path("state/rienda.db").to_str().unwrap()]);
    restored.serve();
    assert!(download(&restored, &file).unwrap() == picture);
    assert_eq!(upload(&restored, "again", b"text"), unused);
}
