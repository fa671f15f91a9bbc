//! The tutorials, followed as a reader follows them, and the links between the pages.
//!
//! A block whose introduction ends in "Save this as `NAME`:" or "Add this to `NAME`:" goes into that file. In a `console`
//! block each `$ ` line is run, and must print the lines below it, in their order. A `sh` block needs a key, and is not run.

mod links;

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use regex_lite::Regex;

use crate::support::{Rig, until};

const SHOWN_ADDRESS: &str = "127.0.0.1:8787";
const JOB_ID: &str = r"\b[0-9][0-9a-z]{19}\b";
const TIME: &str = r"(?:\d\d-\d\d )?\d\d:\d\d:\d\d[.\d]*";
/// These change nothing, and a reader who was too quick types them again.
const LOOKS: [&str; 3] = ["cat ", "rienda jobs", "rienda show "];

/// The ids that a page shows, and the ones that this run has in their place.
type Ids = HashMap<String, String>;

struct Reader {
    rig: Rig,
    ids: Ids,
}

impl Reader {
    fn follow(page: &str) -> Self {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
        let names_a_file = Regex::new(r"(Save|Add)\s+this\s+(?:as|to)\s+`([^`]+)`:\s*$").unwrap();
        let mut reader = Self { rig: Rig::new(""), ids: Ids::new() };
        fs::remove_file(reader.rig.path("config.toml")).unwrap();
        for pair in text.split("```").collect::<Vec<_>>().chunks_exact(2) {
            let (introduction, (language, block)) = (pair[0], pair[1].split_once('\n').unwrap());
            if let Some(file) = names_a_file.captures(introduction) {
                let before = if &file[1] == "Add" { reader.rig.read(&file[2]) } else { String::new() };
                reader.rig.write(&file[2], before + &block.replace(SHOWN_ADDRESS, "127.0.0.1:0"));
            } else if language == "console" {
                for exchange in format!("\n{}", block.replace("\\\n", "")).split("\n$ ").skip(1) {
                    let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    reader.enter(command, shown);
                }
            } else {
                assert_eq!(language, "sh", "{page} does not say what to do with:\n{block}");
            }
        }
        assert_eq!(reader.rig.ask(&["check"])[0]["warnings"], serde_json::json!([]), "{page}");
        reader
    }

    fn enter(&mut self, command: &str, shown: &str) {
        if let Some(variables) = command.strip_suffix("rienda serve") {
            return self.serve(variables);
        }
        let status = command.split_once("# exits ").map_or(0, |(_, status)| status.parse().unwrap());
        let may_repeat = LOOKS.iter().any(|look| command.starts_with(look));
        let mut last_printed = None;
        self.ids = until(&format!("`{command}` to print:\n{shown}"), || {
            let (code, printed) = self.shell(command);
            let ids = find(shown, &printed, &self.ids).filter(|_| code == status);
            assert!(
                ids.is_some() || may_repeat,
                "`{command}` exited {code} with:\n{printed}\nand not {status} with:\n{shown}"
            );
            if last_printed.as_ref() != Some(&printed) {
                eprintln!("$ {command}\n{}", last_printed.insert(printed));
            }
            ids
        });
    }

    fn serve(&mut self, variables: &str) {
        if self.rig.daemon.is_some() {
            assert_eq!(self.rig.stop(Signal::SIGINT), Some(0));
        }
        let variables = variables.split_whitespace().map(|it| it.split_once('=').unwrap());
        self.rig.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self.rig.serve();
    }

    /// Returns the status as a shell gives it, and stdout and stderr as a terminal shows them.
    fn shell(&self, command: &str) -> (i32, String) {
        let mut command = self.ids.iter().fold(command.to_owned(), |command, (shown, own)| command.replace(shown, own));
        if command.contains(SHOWN_ADDRESS) {
            command = command.replace(SHOWN_ADDRESS, &self.rig.address());
        }
        let path = format!("{}:{}", self.rig.binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec 2>&1; {command}")).current_dir(self.rig.path("")).stdin(Stdio::null());
        let ran = shell.env_clear().env("PATH", path).output().unwrap();
        let code = ran.status.code().unwrap_or_else(|| 128 + ran.status.signal().unwrap());
        (code, String::from_utf8(ran.stdout).unwrap().replace('\u{feff}', ""))
    }
}

/// Finds the shown lines in order among the printed ones, and returns the ids that are known after that.
///
/// `...` stands for any text, a time for any time, and a job's id for the same job wherever it is shown.
fn find(shown: &str, printed: &str, known: &Ids) -> Option<Ids> {
    let varies = Regex::new(&format!(r"({JOB_ID})|({TIME})| ?\.\.\.")).unwrap();
    let (mut printed, mut ids) = (printed.lines(), known.clone());
    for line in shown.lines().filter(|line| *line != "...") {
        let (mut pattern, mut new_ids) = (String::new(), Vec::new());
        let mut parts = varies.captures_iter(line);
        for literal in varies.split(line) {
            pattern += &regex_lite::escape(literal);
            let Some(part) = parts.next() else { break };
            match part.get(1).map(|id| (id.as_str(), ids.get(id.as_str()))) {
                Some((_, Some(own))) => pattern += own,
                Some((id, None)) => {
                    new_ids.push(id.to_owned());
                    pattern += &format!("({JOB_ID})");
                }
                None => pattern += if part.get(2).is_some() { TIME } else { ".*" },
            }
        }
        let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
        let found = printed.find_map(|line| pattern.captures(line))?;
        ids.extend(new_ids.into_iter().zip(found.iter().skip(1).flatten().map(|id| id.as_str().to_owned())));
    }
    Some(ids)
}

fn lacks(program: &str) -> bool {
    let is_missing = Command::new(program).arg("--version").output().is_err();
    if is_missing {
        assert!(std::env::var_os("CI").is_none(), "a tutorial needs {program}");
        // The harness hides what `eprintln!` writes in a test that passes.
        std::io::stderr().write_all(format!("LEFT OUT: a tutorial, since {program} is missing\n").as_bytes()).unwrap();
    }
    is_missing
}

#[test]
fn a_new_install_answers_its_first_tickets() {
    let rig = Reader::follow("install.md").rig;

    assert_eq!(rig.read("state/refunds.jsonl").lines().count(), 3);
}

#[test]
fn the_sheet_comes_back_with_each_row_asked_once() {
    let rig = Reader::follow("tutorials/sheet.md").rig;

    assert_eq!(rig.ask(&["jobs"]).iter().filter(|job| job["reused_from"].is_null()).count(), 7);
    assert!(rig.path("moods.xlsx").is_file());
}

#[test]
fn the_chat_bot_refunds_only_what_was_approved() {
    if lacks("curl") {
        return;
    }
    let rig = Reader::follow("tutorials/chat-bot.md").rig;

    assert_eq!(rig.read("refunds.jsonl"), "{\"order\":\"A-17\"}\n");
}

#[test]
fn the_python_agent_refunds_each_order_once() {
    if lacks("python3") {
        return;
    }
    let rig = Reader::follow("tutorials/python-agent.md").rig;

    assert_eq!(rig.read("refunds.jsonl").lines().count(), 3);
}

#[test]
fn the_crash_leaves_the_journal_that_is_explained() {
    let rig = Reader::follow("how-it-works.md").rig;

    assert_eq!(rig.read("refunds.jsonl"), "{\"order\":\"A-17\"}\n");
}

#[test]
fn shown_output_must_come_in_order_and_name_the_same_job() {
    let (shown, own, other) = ("1mb30ecg8k741vxv9k8m", "1zzzzzzzzzzzzzzzzzz1", "1zzzzzzzzzzzzzzzzzz2");
    let ids = find(&format!("{shown} done ...\n...\nend"), &format!("{own} done (1)\nmore\nend"), &Ids::new()).unwrap();

    assert_eq!(ids[shown], own);
    assert_eq!(find(shown, other, &ids), None);
    assert_eq!(find("a\nb", "b\na", &ids), None);
    assert_eq!(find("a", "a and more", &ids), None);
}
