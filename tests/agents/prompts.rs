//! Prompts and schemas in files of their own.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Mock, Reply, Rig, assert_mentions, provider, until_true};

const FILES: &str = "system = { file = 'system.md' }
    prompt.file = 'prompt.md'
    output_schema = { file = 'answer.json' }";

fn rig(model: &Mock, keys: &str) -> Rig {
    let rig = Rig::new(&format!("{}[agents.a]\nmodel = 'p/m'\n{keys}", provider(model)));
    rig.write("system.md", "Sé breve.\nBe kind.\n");
    rig.write("prompt.md", "Judge:\n{{ input }}\n");
    rig.write("answer.json", "{\n\"properties\": {\"why\": {\"default\": null}, \"mood\": {}}\n}\n");
    rig
}

#[test]
fn files_give_the_same_request_however_they_were_saved_and_are_read_again_on_reload() {
    let model = Mock::new(|_| Reply::says("{}"));
    let mut rig = rig(&model, FILES);
    rig.serve();
    rig.outcome("a", json!("fine"));
    for name in ["system.md", "prompt.md", "answer.json"] {
        rig.write(name, format!("\u{feff}{}", rig.read(name).replace('\n', "\r\n")));
    }
    rig.ask(&["reload"]);
    rig.outcome("a", json!("fine"));
    rig.write("prompt.md", "Weigh {{ input }}");
    rig.ask(&["reload"]);
    rig.write("prompt.md", "{{ broken");
    assert_mentions(&rig.run(&["reload"]).stderr, &["prompt.md:1"]);
    rig.outcome("a", json!("fine"));

    let bodies = model.bodies();
    assert_mentions(&bodies[0]["messages"][0]["content"], &["Sé breve.", "why", "mood"]);
    assert_eq!((&bodies[0]["messages"][1]["content"], &bodies[0]), (&json!("Judge:\nfine"), &bodies[1]));
    assert_eq!(bodies[2]["messages"][1]["content"], "Weigh fine");
}

#[test]
fn a_job_keeps_the_text_that_it_was_submitted_with() {
    let model = Mock::new(|_| Reply::never());
    let mut rig = rig(&model, FILES);
    rig.serve();
    let id = rig.submit("a", json!("fine"));
    until_true("the first request", || model.count() == 1);
    rig.stop(Signal::SIGKILL);
    rig.write("prompt.md", "Other words");
    model.answer(|_| Reply::says("{}"));
    rig.serve();
    rig.settled(&id);
    assert_eq!(model.bodies()[1]["messages"][1]["content"], "Judge:\nfine");
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line_and_the_key_that_reads_it() {
    let model = Mock::tool();
    let large = "a".repeat((4 << 20) + 1);
    for (name, text, said) in [
        ("system.md", "One\r\nTwo\r\n{% if %}", "system.md:3: not a valid template"),
        ("prompt.md", "One\n{{ input | shout }}\nThree", "prompt.md:2: there is no filter `shout`"),
        ("prompt.md", "\n", "prompt.md is empty"),
        ("prompt.md", &large, "prompt.md: it is larger than 4 MiB"),
        ("answer.json", "{\n\"type\": \"object\",\n}", "answer.json:3: not JSON"),
        ("answer.json", r#"{"type": "text"}"#, "answer.json: not a valid JSON Schema at `/type`"),
    ] {
        let rig = rig(&model, FILES);
        rig.write(name, text);
        assert_mentions(&rig.fails(2, &["check"]).stderr, &[said, "config.toml:"]);
    }
    let missing = rig(&model, "output_schema = { file = 'anser.json' }");
    assert_mentions(&missing.fails(2, &["check"]).stderr, &["cannot read", "anser.json"]);
}

#[test]
fn a_schema_that_only_mentions_a_file_stays_a_schema() {
    for schema in [
        "{ file = 'string' }",
        "{ file = { type = 'string' } }",
        "{ type = 'object', file = 'missing.json' }",
        "{ properties = { file = { const = 'missing.json' } } }",
    ] {
        let model = Mock::new(|_| Reply::says("{}"));
        rig(&model, &format!("output_schema = {schema}")).ask(&["run", "a", "--input", "1"]);
        assert_mentions(&model.bodies()[0]["messages"][0]["content"], &["file"]);
    }
}
