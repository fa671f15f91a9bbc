//! One conversation with a tool call in each API, and across two of them.

use serde_json::{Value, json};

use crate::support::{Mock, QUICK, Reply, Request, Rig, assert_mentions, fate};

/// The agent `a` on `p/m`, which has a key and more `keys`.
fn config(model: &Mock, api: &str, keys: &str) -> String {
    format!(
        "{QUICK}[providers.p]\napi = '{api}'\nbase_url = '{}'\napi_key = 'the-key'\nramp = false\n{keys}
        [tools.charge]
        command = ['sh', '-c', 'cat >> charges; echo receipt-1']
        [agents.a]
        model = 'p/m'
        tools = ['charge']\n",
        model.url
    )
}

/// Returns the request that carried the tool's result.
fn converse(api: &str, call: Value, end: Value) -> Request {
    let model = Mock::counting(move |turn, _| Reply::json(200, if turn == 0 { &call } else { &end }.clone()));
    let rig = Rig::serving(&config(&model, api, ""));
    let job = rig.outcome("a", json!("go"));
    assert_eq!(job["output"], "finished", "{job}");
    assert_eq!(
        job["usage"],
        json!({"input_tokens": 6, "output_tokens": 4, "cached_input_tokens": 0, "cache_write_tokens": 0})
    );
    assert_eq!(rig.read("charges"), "{\"order\":\"A\"}\n");
    model.requests().remove(1)
}

fn claude(content: Value) -> Value {
    json!({"type": "message", "content": content, "usage": {"input_tokens": 3, "output_tokens": 2}})
}

fn claude_calls() -> Value {
    json!([
        {"type": "thinking", "thinking": "private thoughts", "signature": "c2lnbmVk"},
        {"type": "text", "text": "Charging."},
        {"type": "tool_use", "id": "toolu_1", "name": "charge", "input": {"order": "A"}},
    ])
}

#[test]
fn anthropic_gets_its_signed_thinking_back_unchanged() {
    let request = converse("anthropic", claude(claude_calls()), claude(json!([{"type": "text", "text": "finished"}])));
    assert_eq!((&*request.path, &*request.headers["x-api-key"]), ("/v1/messages", "the-key"));
    let messages = &request.json()["messages"];
    assert_eq!(messages[1]["content"], claude_calls());
    assert_mentions(&messages[2], &["tool_result", "toolu_1", "receipt-1"]);
}

#[test]
fn gemini_gets_its_thought_signature_back_unchanged() {
    let answer = |parts: &Value| {
        let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": "STOP"});
        let usage = json!({"promptTokenCount": 3, "candidatesTokenCount": 1, "thoughtsTokenCount": 1});
        json!({"candidates": [candidate], "usageMetadata": usage})
    };
    let parts = json!([{"functionCall": {"name": "charge", "args": {"order": "A"}}, "thoughtSignature": "c2lnbmVk"}]);
    let request = converse("gemini", answer(&parts), answer(&json!([{"text": "finished"}])));
    assert_eq!(
        (&*request.path, &*request.headers["x-goog-api-key"]),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", "the-key")
    );
    let contents = &request.json()["contents"];
    assert_eq!(contents[1]["parts"], parts);
    assert_mentions(&contents[2], &["functionResponse", "charge", "receipt-1"]);
}

#[test]
fn the_responses_api_gets_its_encrypted_reasoning_back_unchanged() {
    let answer =
        |output| json!({"status": "completed", "output": output, "usage": {"input_tokens": 3, "output_tokens": 2}});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"});
    let call = json!({"type": "function_call", "call_id": "call_1", "name": "charge", "arguments": r#"{"order":"A"}"#});
    let end = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]});
    let request = converse("openai-responses", answer(json!([reasoning, call])), answer(json!([end])));
    assert_eq!((&*request.path, &*request.headers["authorization"]), ("/responses", "Bearer the-key"));
    let input = &request.json()["input"];
    assert_eq!((&input[1], &input[2]), (&reasoning, &call));
    assert_mentions(&input[3], &["function_call_output", "call_1", "receipt-1"]);
}

#[test]
fn azure_gets_its_key_header_and_api_version() {
    let model = Mock::new(|_| Reply::says("finished"));
    let keys = "api_version = '2024-10-21'\nheaders = { api-key = '${AZURE_KEY}' }";
    let config = config(&model, "openai", keys).replace("'\napi_key = 'the-key'", "/openai/deployments/d'");
    let mut rig = Rig::new(&config);
    rig.env.insert("AZURE_KEY".into(), "azure-secret".into());
    rig.ask(&["run", "a", "--input", "1"]);

    let request = model.requests().remove(0);
    assert_eq!(request.path, "/openai/deployments/d/chat/completions?api-version=2024-10-21");
    assert_eq!((&*request.headers["api-key"], request.headers.get("authorization")), ("azure-secret", None));
}

#[test]
fn a_fallback_takes_over_in_mid_conversation_without_the_signed_reasoning() {
    let first = Mock::counting(|turn, _| match turn {
        0 => Reply::json(200, claude(claude_calls())),
        _ => Reply::error(529, "overloaded_error"),
    });
    let second = Mock::new(|_| Reply::says("finished"));
    let spare = format!("fallback = ['q/n']\n[providers.q]\napi = 'openai'\nbase_url = '{}'", second.url);
    let rig = Rig::serving(&(config(&first, "anthropic", "") + &spare));
    let job = rig.outcome("a", json!("go"));

    assert_eq!((fate(&job), &job["model"], &job["fallback_from"]), ("done".into(), &json!("q/n"), &json!("p/m")));
    assert_eq!((first.count(), rig.read("charges").lines().count()), (1 + 4, 1));
    let messages = &second.bodies()[0]["messages"];
    assert_mentions(&messages[1], &["Charging.", "charge"]);
    assert_eq!(messages[2]["tool_call_id"], messages[1]["tool_calls"][0]["id"]);
    assert_eq!(messages[2]["content"], "receipt-1");
    assert!(!["c2lnbmVk", "private thoughts"].iter().any(|signed| messages.to_string().contains(signed)));
}
