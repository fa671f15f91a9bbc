//! Folders, and columns of paths.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::support::assert_mentions;

/// Says what text the request's files hold, where that is in ‹these›.
fn reader() -> Mock {
    Mock::new(|request| {
        let body = request.json().to_string();
        let marked = body.split('‹').skip(1).map(|rest| rest.split_once('›').unwrap().0);
        Reply::says(&marked.map(String::from).reduce(|all, next| format!("{all}+{next}")).unwrap_or("none".into()))
    })
}

fn rig(model: &Mock, field: &str) -> Rig {
    Rig::new(&config(model, &format!("attach = '{{{{ input.{field} }}}}'")).replace("{{ input.text }}", "Read it."))
}

fn put(rig: &Rig, path: &str, text: &str) {
    fs::create_dir_all(rig.path(path).parent().unwrap()).unwrap();
    rig.write(path, format!("‹{text}›"));
}

#[test]
fn a_folder_is_its_visible_files_in_order_and_a_key_finds_the_new_ones() {
    let model = reader();
    let rig = rig(&model, "file");
    for path in ["z.txt", "may/b.txt", "a b.txt", ".DS_Store", ".git/config", "may/Thumbs.db", "~$a.docx"] {
        put(&rig, &format!("scans/{path}"), path);
    }
    symlink("nobody", rig.path("scans/.#z.txt")).unwrap();
    let run = ["run", "a", "--file", "scans", "--key-field", "path"];
    let jobs = rig.ask(&run);
    assert_eq!(column(&jobs, "output"), ["a b.txt", "may/b.txt", "z.txt"]);
    assert_eq!((&jobs[1]["input"]["path"], &jobs[1]["input"]["file"]["name"]), (&json!("may/b.txt"), &json!("b.txt")));

    put(&rig, "elsewhere.txt", "linked");
    symlink("../elsewhere.txt", rig.path("scans/n.txt")).unwrap();
    assert_eq!((&*column(&rig.ask(&run), "output")[2], model.count()), ("linked", 4));

    put(&rig, "scans/z.txt", "edited");
    assert_mentions(&rig.fails(1, &run).stderr, &["scans, z.txt: the key", "`file` was"]);
    symlink("..", rig.path("scans/may/up")).unwrap();
    assert_mentions(&rig.fails(2, &run).stderr, &["loop", "may/up"]);
}

#[test]
fn the_state_folder_is_no_part_of_a_folder() {
    let rig = rig(&reader(), "file");
    for _ in 0..2 {
        let jobs = rig.ask(&["run", "a", "--file", "."]);
        assert_eq!(jobs.iter().map(|job| &job["input"]["path"]).collect::<Vec<_>>(), ["config.toml"]);
    }
}

#[test]
fn paths_begin_at_the_sheets_folder_and_a_bad_one_is_named_with_its_row() {
    let model = reader();
    let rig = rig(&model, "scan");
    put(&rig, "claims/may/a.txt", "a");
    fs::File::create(rig.path("claims/film.mp4")).unwrap().set_len((64 << 20) + 1).unwrap();
    let run = ["run", "a", "--file", "claims/list.csv", "--attach", "scan"];
    let list = |last: &str| rig.write("claims/list.csv", format!("Claims;\nid;Scan\n1;may/a.txt\n2;\n3;{last}\n"));
    for (path, cause) in [
        ("gone.png", "claims/gone.png: No such file"),
        ("may", "not a plain file"),
        ("film.mp4", "at most 64 MiB"),
        ("https://example.com/a.png", "is a URL"),
    ] {
        list(path);
        assert_mentions(&rig.fails(2, &run).stderr, &["line 5", cause]);
    }
    list(r" may\a.txt ");
    assert_mentions(&rig.fails(2, &run[..4]).stderr, &["line 3", "--attach"]);
    assert_mentions(&rig.fails(2, &[&run[..5], &["scna"]].concat()).stderr, &["no `scna` to attach"]);
    assert_eq!(model.count(), 0);
    assert_eq!(column(&rig.ask(&run), "output"), ["a", "none", "a"]);
}

#[test]
fn a_field_of_json_may_hold_several_paths() {
    let rig = rig(&reader(), "pages");
    ["a", "b"].into_iter().for_each(|name| put(&rig, name, name));
    let rows = r#"{"n": 12345678901234567890123, "pages": ["b", "a"]}"#;
    let ran = run_with_stdin(&rig, &["--json", "run", "a", "--file", "-", "--attach", "pages"], rows);
    assert_eq!(column(&ran.values(), "output"), ["b+a"], "{ran:?}");
    assert_mentions(&ran.stdout, &["12345678901234567890123"]);
}

#[test]
fn an_agent_that_would_see_none_of_the_files_gets_a_warning() {
    let rig = Rig::new(&config(&model(), "").replace("input.text", "input.path"));
    put(&rig, "scans/a.txt", "a");
    assert_mentions(&rig.fails(0, &["run", "a", "--file", "scans"]).stderr, &[r#"attach = "{{ input.file }}""#]);
}

fn invoices_example() -> Rig {
    let (rig, source) = (Rig::new(""), format!("{}/examples/invoices", env!("CARGO_MANIFEST_DIR")));
    rig.write("config.toml", fs::read(format!("{source}/config.toml")).unwrap());
    for name in ["inbox", "claims.csv"] {
        symlink(format!("{source}/{name}"), rig.path(name)).unwrap();
    }
    rig
}

#[test]
fn the_invoices_example_runs_with_no_key() {
    let rig = invoices_example();
    let read = ["run", "read", "--file", "inbox", "--batch", "spring"];
    rig.ask(&[&read[..], &["--out", "invoices.csv"]].concat());
    let table = rig.read("invoices.csv");
    assert_eq!(table.lines().next(), Some("\u{feff}file,path,supplier,number,date,total,state,error,model,cost"));
    assert_eq!(table.matches(",done,").count(), 3);
    let results = rig.fails(0, &[&["--json"], &read[..]].concat()).stdout;
    assert_mentions(&run_with_stdin(&rig, &["run", "sum_up", "--input", "-"], results).stdout, &["april/paper.pdf: {"]);
    assert_eq!(rig.ask(&["run", "check_claim", "--file", "claims.csv", "--attach", "scan"]).len(), 2);
    assert_eq!(jobs(&rig).len(), 6);
}

#[test]
fn each_invoice_of_the_example_reaches_the_model_with_its_own_row() {
    let model = Mock::new(|request| {
        let body = request.json().to_string();
        let encoded = body.split_once("application/pdf;base64,").unwrap().1.split('"').next().unwrap();
        let pdf = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        let total: f64 = pdf.split_once("Total: ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        Reply::says(&json!({"supplier": "", "number": "", "date": "", "total": total}).to_string())
    });
    let rig = invoices_example();
    let provider = format!("[providers.p]\napi = 'openai'\nbase_url = '{}'\nramp = false\n", model.url);
    rig.write("config.toml", rig.read("config.toml") + &provider);
    let jobs = rig.ask(&["run", "read", "--file", "inbox", "--model", "p/m"]);
    let totals: Vec<_> =
        jobs.iter().map(|job| (job["input"]["path"].as_str(), job["output"]["total"].as_f64())).collect();
    let expected = [("april/paper.pdf", 54.0), ("april/repair.pdf", 71.0), ("may/tea.pdf", 79.5)];
    assert_eq!(totals, expected.map(|(path, total)| (Some(path), Some(total))));
}
