//! Models, servers and schemas as they really are.

use serde_json::{Value, json};

use super::{CHARGE, results, serving};
use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider, until_true};

fn classes(job: &Value) -> Vec<&str> {
    job["failures"].as_array().unwrap().iter().map(|failure| failure["class"].as_str().unwrap()).collect()
}

#[test]
fn half_an_answer_an_empty_one_and_a_bad_sample_are_retried_and_silence_after_a_tool_is_an_end() {
    let model = Mock::counting(|attempt, _| match attempt {
        0 => Reply::completion(json!({"content": "I will ref"}), "network_error"),
        2 => Reply::error(400, "tool_use_failed"),
        3 => Reply::calls(CHARGE),
        _ => Reply::says(""),
    });
    let tool = Mock::tool();
    let job = serving(&model, &tool, "").outcome("a", json!("go"));
    assert_eq!((fate(&job), &job["output"], classes(&job)), ("done".into(), &json!(""), vec!["server"; 3]));
    assert_eq!((model.count(), tool.count()), (5, 1));
}

#[test]
fn inputs_that_a_model_cannot_answer_die_and_leave_the_lane_open() {
    let model = Mock::new(|_| Reply::says(""));
    let rig = Rig::serving(&format!("{}[agents.a]\nmodel = 'p/m'", provider(&model)));
    for _ in 0..3 {
        let job = rig.outcome("a", json!("go"));
        assert_eq!(fate(&job), "dead server");
        assert_mentions(&job["message"], &["4 times", "empty"]);
    }
    assert_eq!(model.count(), 12);
}

#[test]
fn a_model_corrects_broken_arguments_on_a_server_that_parses_the_history() {
    let model = Mock::counting(|turn, request| {
        let body = request.json();
        let calls = body["messages"].as_array().unwrap().iter().filter_map(|it| it["tool_calls"].as_array());
        let mut texts = calls.flatten().map(|call| call["function"]["arguments"].as_str().unwrap());
        match turn {
            _ if texts.any(|text| serde_json::from_str::<Value>(text).is_err()) => Reply::error(400, "bad_history"),
            0 => Reply::calls(&[("charge", r#"{"order": "A"#)]),
            1 => Reply::calls(&[("charge", "{'order': 'A',}")]),
            _ => Reply::says("finished"),
        }
    });
    let tool = Mock::tool();
    assert_eq!(serving(&model, &tool, "").outcome("a", json!("go"))["output"], "finished");
    assert_eq!(tool.bodies(), [json!({"order": "A"})]);
    assert_mentions(&results(&model)[0], &["not a JSON object", "You sent"]);
}

#[test]
fn schemas_and_the_answer_inside_its_wrappings_keep_the_order_written() {
    let model = Mock::new(|_| Reply::says(r#"<think></think>{"reasoning":"why","category":"good"}"#));
    let schema = "{ type = 'object', properties = { reasoning = {}, category = {} } }";
    let rig = Rig::serving(&format!(
        "{}[tools.sort]
        command = ['true']
        parameters = {schema}
        [agents.a]
        model = 'p/m'
        tools = ['sort']
        output_schema = {schema}
        [agents.a.params.response_format.properties.reasoning]
        [agents.a.params.response_format.properties.category]",
        provider(&model)
    ));
    assert_eq!(rig.outcome("a", json!("go"))["output"].to_string(), r#"{"reasoning":"why","category":"good"}"#);

    let body = model.bodies().remove(0);
    let system = body["messages"][0]["content"].as_str().unwrap().to_owned();
    for sent in [system, body["tools"].to_string(), body["response_format"].to_string()] {
        assert_mentions(&sent, &[r#""properties":{"reasoning":{},"category":{}}"#]);
    }

    rig.reconfigure("reasoning = {}, category = {}", "category = {}, reasoning = {}");
    rig.outcome("a", json!("go"));
    assert_mentions(&model.bodies()[1]["tools"].to_string(), &[r#"{"category":{},"reasoning":{}}"#]);
}

#[test]
fn a_model_that_takes_tools_only_over_responses_halts_its_lane_until_the_cure_that_it_names() {
    let model = Mock::new(|request| match &*request.path {
        path if path.ends_with("/responses") => {
            let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "finished"}]}]);
            Reply::json(200, json!({"status": "completed", "output": output}))
        }
        _ => Reply::json(400, json!({"error": {"param": "reasoning_effort", "message": "Use /v1/responses."}})),
    });
    let rig = serving(&model, &Mock::tool(), "");
    let dead = rig.outcome("a", json!("go"));
    assert_mentions(&dead["message"], &["openai-responses"]);
    let waiting = rig.submit("a", json!("go"));
    until_true("the halt", || rig.run(&["status"]).stdout.contains("cannot work as it is set up"));
    assert_eq!(model.count(), 1);

    rig.reconfigure("api = 'openai'", "api = 'openai-responses'");
    assert_eq!(rig.act(&dead, &["dead", "retry", "ID"])["output"], "finished");
    assert_eq!(rig.until_fate(&waiting, "done")["output"], "finished");
}

#[test]
fn an_mcp_tool_with_an_odd_schema_is_shown_soundly_and_gets_its_own_names() {
    let server = Mock::new(|request| {
        let properties = json!({
            "query": {"type": "string", "required": false},
            "$top": {"type": "integer", "required": true},
            "near": {"type": "array", "items": [{"type": "number"}, {"type": "number"}]},
        });
        let tools =
            ["find.all", "find  all"].map(|name| json!({"name": name, "inputSchema": {"properties": properties}}));
        let result = match request.json()["method"].as_str() {
            Some("initialize") => {
                let about = json!({"name": "tiny", "version": "1"});
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
            }
            Some("tools/list") => json!({"tools": tools}),
            Some("tools/call") => json!({"content": []}),
            _ => return Reply::with_headers(202, &[], ""),
        };
        Reply::json(200, json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result}))
    });
    let model = Mock::counting(|turn, request| {
        let tool = &request.json()["tools"][1];
        let top = tool["input_schema"]["required"][0].as_str().unwrap();
        let call = json!([{"type": "tool_use", "id": "t", "name": tool["name"], "input": {top: 5, "near": [1, 2]}}]);
        Reply::json(200, json!({"stop_reason": "end_turn", "content": if turn == 0 { call } else { json!([]) }}))
    });
    let provider = provider(&model).replace("'openai'", "'anthropic'");
    let rig =
        Rig::serving(&format!("{provider}[agents.a]\nmodel = 'p/m'\ntools = ['s.*']\n[mcp.s]\nurl = '{}'", server.url));
    assert_eq!(fate(&rig.outcome("a", json!("go"))), "done");

    let tools = model.bodies().remove(0)["tools"].take();
    assert_ne!(tools[0]["name"], tools[1]["name"]);
    let shown = &tools[1]["input_schema"]["properties"];
    assert_eq!((&shown["query"], &shown["$top"]), (&json!({"type": "string"}), &Value::Null));
    assert_eq!(shown["near"]["prefixItems"][1], json!({"type": "number"}));
    let call = server.bodies().into_iter().find(|it| it["method"] == "tools/call").unwrap()["params"].take();
    assert_eq!((&call["name"], &call["arguments"]), (&json!("find.all"), &json!({"$top": 5, "near": [1, 2]})));
}

#[test]
fn the_gateway_retries_a_bad_sample_and_an_answer_that_was_broken_off() {
    let model = Mock::counting(|attempt, _| match attempt {
        0 => Reply::error(400, "tool_use_failed"),
        1 => Reply::completion(json!({"content": "Half"}), "network_error"),
        _ => Reply::says("finished"),
    });
    let rig =
        Rig::serving(&format!("daemon = {{ listen = '127.0.0.1:0', token = 'the-token' }}\n{}", provider(&model)));
    let token = [("authorization", "Bearer the-token")];
    let (status, response) = rig.http("POST /gateway/p/chat/completions", &token, r#"{"model": "m"}"#);
    assert_eq!((status, model.count()), (200, 3));
    assert_mentions(&response, &["finished"]);
}

#[test]
fn a_key_that_spells_out_a_table_does_not_follow_the_order_written() {
    let rig = Rig::serving(
        "[tools.t]
        command = ['sh', '-c', 'cat >> effects']
        key = '{{ args }}'
        [[workflows.w.steps]]
        name = 's'
        tool = 't'
        args = { z = '{{ input }}', a = 1 }",
    );
    rig.outcome("w", json!({"y": 1, "b": 2}));
    rig.reconfigure("z = '{{ input }}', a = 1", "a = 1, z = '{{ input }}'");
    assert_eq!(fate(&rig.outcome("w", json!({"y": 1, "b": 2}))), "done");
    assert_eq!(rig.read("effects"), "{\"z\":{\"y\":1,\"b\":2},\"a\":1}\n");
}
