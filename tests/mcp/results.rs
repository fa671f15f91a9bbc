//! What becomes of the answers and listings that real servers give.

use serde_json::{Value, json};

use super::{calls, serving, stdio};
use crate::support::{Mock, Reply, assert_mentions, fate};

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Calls `s__write` once, and then answers.
fn caller() -> Mock {
    Mock::new(|request| match request.json()["messages"].as_array().unwrap().len() {
        1 => Reply::calls(&[("s__write", r#"{"order":"A"}"#)]),
        _ => Reply::says("finished"),
    })
}

#[test]
fn an_error_is_a_refusal_only_if_the_tool_cannot_have_acted() {
    let (refused, held) = ("dead tool", "held in_doubt");
    let (turned_away, malformed) = (
        "MCP error -32602: Input validation error: Invalid arguments for tool write: no at order",
        "MCP error -32602: Output validation error: Invalid structured content for tool write: no at n",
    );
    for (keys, cases) in [
        (
            "",
            &[
                ("write", turned_away, refused),
                ("write", malformed, held),
                ("write", "no", held),
                ("read", "no", refused),
            ][..],
        ),
        ("trust_errors = true", &[("write", "no", refused), ("write", malformed, held)]),
        ("tools.read.effect = 'once'\ntools.write.effect = 'none'", &[("read", "no", held), ("write", "no", refused)]),
    ] {
        let rig = serving(keys);
        for (tool, said, expected) in cases {
            rig.write("result", json!({"isError": true, "content": [text(said)]}).to_string());
            let job = rig.outcome(tool, json!("A"));
            assert_eq!(fate(&job), *expected, "{tool} with {keys}: {said}");
            assert_mentions(&job["message"], &[said]);
        }
        assert_eq!(calls(&rig).len(), cases.len());
    }
}

#[test]
fn a_tool_is_still_known_to_be_read_only_after_a_restart() {
    let mut rig = serving("approval = true");
    let job = rig.outcome("read", json!("unknown"));
    rig.crash();
    assert_eq!(fate(&rig.act(&job, &["approve", "ID"])), "dead tool");
}

#[test]
fn text_that_was_cut_inside_a_character_is_a_result() {
    let rig = serving("");
    for half in [&br"\ud83d"[..], b"\xf0\x9f"] {
        rig.write("result", [br#"{"content":[{"type":"text","text":"Saved "#, half, br#""}]}"#].concat());
        assert_eq!(rig.outcome("write", json!("A"))["output"], "Saved \u{fffd}");
    }
}

#[test]
fn a_model_sees_text_and_links_beside_structured_content_and_a_step_does_not() {
    let model = caller();
    let rig = stdio(&model, "");
    let link = json!({"type": "resource_link", "uri": "file:///a.csv", "name": "a.csv"});
    for (content, structured, shown) in [
        (
            json!([text("Page 1 of 3"), link]),
            json!({"n": 7}),
            "Page 1 of 3\n[resource: file:///a.csv | a.csv]\n{\"n\":7}",
        ),
        (json!([text("{\n \"n\": 7\n}")]), json!({"n": 7}), r#"{"n":7}"#),
        (json!([text("Saved")]), json!({"result": "Saved"}), r#"{"result":"Saved"}"#),
        (json!([text("a"), text("2")]), json!({"result": ["a", 2]}), r#"{"result":["a",2]}"#),
    ] {
        rig.write("result", json!({"content": content, "structuredContent": structured}).to_string());
        assert_eq!(rig.outcome("write", json!("A"))["output"], structured);
        rig.outcome("a", json!("go"));
        assert_eq!(model.bodies().pop().unwrap()["messages"][2]["content"], shown);
    }
    rig.write("result", json!({"content": [link], "structuredContent": null}).to_string());
    assert_mentions(&rig.outcome("write", json!("A"))["output"], &["file:///a.csv"]);
}

#[test]
fn a_tool_with_a_sloppy_schema_is_offered_with_its_parameters() {
    let model = caller();
    let rig = stdio(&model, "tools.wirte.approval = true");
    let properties = json!({
        "order": {"type": "string", "required": true},
        "$top": {"type": "integer", "required": false, "description": "How many"},
        "point": {"type": "array", "items": [{"type": "number"}, {"type": "number"}]},
    });
    rig.write(
        "tools",
        json!({"name": "write", "inputSchema": {"type": "object", "properties": properties}}).to_string(),
    );
    assert_eq!((fate(&rig.outcome("a", json!("go"))), calls(&rig).len()), ("done".into(), 1));
    let shown = model.bodies()[0]["tools"][0]["function"]["parameters"].take();
    assert_eq!((shown["properties"].as_object().unwrap().len(), &shown["required"]), (3, &json!(["order"])));
    assert_mentions(&shown, &["How many", "number"]);
    assert_mentions(&rig.read("daemon.log"), &["wirte", "did you mean `write`?"]);
}
