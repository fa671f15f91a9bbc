//! The same file again, after the config or the file was edited.

use serde_json::json;

use super::*;
use crate::support::assert_mentions;

const KEYED: [&str; 6] = ["run", "a", "--file", "rows.csv", "--key-field", "id"];
const NAMED: [&str; 6] = ["run", "a", "--file", "rows.csv", "--batch", "march"];
const ROWS: &str = "ID,Text,Order No\n1,x,A\n2,y,B\n";

fn rig(model: &Mock, more: &str) -> Rig {
    let rig = Rig::new(&config(model, more));
    rig.write("rows.csv", ROWS);
    rig
}

fn edit(rig: &Rig, old: &str, new: &str) {
    rig.write("config.toml", rig.read("config.toml").replace(old, new));
}

#[test]
fn jobs_that_keep_an_older_prompt_or_model_come_with_a_warning() {
    let rig = rig(&model(), "");
    let single = ["run", "a", "--input", r#"{"text": "z"}"#, "--key", "k"];
    for run in [KEYED, NAMED, single, KEYED, NAMED, single] {
        assert!(!rig.fails(0, &run).stderr.contains("warning"));
    }
    let ran = rig.fails(0, &[&KEYED[..], &["--model", "p/large"]].concat());
    assert_mentions(&ran.stderr, &["warning: 2 jobs", "`model` (was p/m)", "without --key-field"]);
    edit(&rig, "{{ input.text }}", "Say {{ input.text }}");
    for (run, cure) in [(KEYED, "--key-field"), (NAMED, "a new --batch"), (single, "a new --key")] {
        assert_mentions(&rig.fails(0, &run).stderr, &["warning:", "a change of `prompt` ", cure]);
    }
}

#[test]
fn an_edit_that_the_daemon_has_not_read_comes_with_a_warning() {
    let mut rig = rig(&model(), "");
    rig.serve();
    let said = || rig.fails(0, &["submit", "a", "--input", r#"{"text": "x"}"#]).stderr;
    edit(&rig, "[agents.a]", "# A comment\n[agents.a]");
    assert_eq!(said(), "");
    edit(&rig, "ramp = false", "ramp = true");
    assert_mentions(&said(), &["warning: config.toml differs from", "rienda reload"]);
    edit(&rig, "{{ input.text }}", "Say {{ input.text }}");
    assert_mentions(&said(), &["differs in `prompt`"]);
    rig.ask(&["reload"]);
    assert_eq!(said(), "");
    edit(&rig, "}}", "");
    assert_mentions(&said(), &["is not valid", "rienda check"]);
}

#[test]
fn the_same_file_is_the_same_input_whichever_columns_the_prompt_reads() {
    let model = model();
    let rig = rig(&model, "");
    let ids = |run: &[&str]| column(&rig.ask(run), "id");
    let (keyed, named) = (ids(&KEYED), ids(&NAMED));
    edit(&rig, "{{ input.text }}", "{{ input.text }} {{ input.order_no }}");
    assert_eq!(ids(&NAMED), named);
    rig.write("rows.csv", format!("{ROWS}3,z,C\n"));
    let grown = ids(&KEYED);
    assert_eq!(grown[..2], keyed);
    edit(&rig, "{{ input.text }} ", "");
    assert_eq!(ids(&KEYED), grown);
    assert_eq!(model.count(), 5);
    let table = rig.fails(0, &[&KEYED[..], &["--csv"]].concat()).stdout;
    assert_mentions(&table, &["id,Text,order_no,output,", "\n1,x,A,done x,", "\n3,z,C,done z C,"]);
}

#[test]
fn a_real_clash_names_its_line_and_field() {
    let rig = rig(&model(), "");
    rig.ask(&KEYED);
    edit(&rig, "{{ input.text }}", "{{ input.order_no }}");
    for (rows, words) in [
        ("1,x,A\n\n2,y,C\n", ["line 4: the key `2`", r#"`order_no` was "B", and is now "C""#]),
        ("1,x,A\n7,p,D\n7,q,D\n", ["line 4: the key `7`", r#"on line 3: `Text` was "p", and is now "q""#]),
    ] {
        rig.write("rows.csv", format!("ID,Text,Order No\n{rows}"));
        assert_mentions(&rig.fails(1, &KEYED).stderr, &words);
    }
}

#[test]
fn a_table_has_each_rows_real_output_whatever_the_schema_is_now() {
    let model = Mock::new(|_| Reply::says("plain"));
    let rig = rig(&model, "# schema");
    let mut rows = "id,text\n".to_owned();
    let mut grow = |id: u8, answer: Value| {
        model.answer(move |_| Reply::says(&rienda_actors::json::text(&answer)));
        rows += &format!("{id},x\n");
        rig.write("rows.csv", &rows);
        rig.fails(0, &[&KEYED[..], &["--csv"]].concat())
    };
    grow(1, json!("plain"));
    edit(&rig, "# schema", "output_schema = { type = 'object', properties = { mood = {} } }");
    grow(2, json!({"mood": "good"}));
    edit(&rig, "mood", "tone");
    let table = grow(3, json!({"tone": "dry"})).stdout;
    let cells = |row: csv::StringRecord| row.iter().skip(2).take(3).collect::<String>();
    let mut table = csv::Reader::from_reader(table.as_bytes());
    assert_mentions(&cells(table.headers().unwrap().clone()), &["mood", "tone", "output"]);
    assert_eq!(table.records().map(|row| cells(row.unwrap())).collect::<Vec<_>>(), ["plain", "good", "dry"]);

    model.answer(|_| Reply::says(r#"{"tone": "dry", "why": "unasked"}"#));
    assert_mentions(&rig.fails(0, &[&NAMED[..], &["--csv"]].concat()).stderr, &["3 rows had output", "--json"]);
}
