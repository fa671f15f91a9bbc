//! Structured output and cache marks, and the servers that refuse them.

use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, assert_mentions, fate};

const MOOD: &str = "output_schema = { properties = { mood = { enum = ['good', 'bad'] } }, required = ['mood'] }";
const GOOD: &str = r#"{"mood": "good"}"#;

/// One attempt for each request, and the agent `a`.
fn serving(model: &Mock, api: &str, keys: &str) -> Rig {
    Rig::serving(&format!(
        "retry.attempts = 1
        providers.p = {{ api = '{api}', base_url = '{}/v1', ramp = false }}
        [agents.a]
        model = 'p/m'
        {keys}",
        model.url
    ))
}

fn carried(model: &Mock, word: &str) -> Vec<bool> {
    model.bodies().iter().map(|body| body.to_string().contains(word)).collect()
}

fn refusing_schemas(status: u16, error: Value) -> Mock {
    Mock::new(move |request| match request.json().get("response_format") {
        Some(_) => Reply::json(status, json!({"error": error})),
        None => Reply::says(GOOD),
    })
}

fn claude_says(text: &str) -> Reply {
    let usage =
        json!({"input_tokens": 1, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 9, "output_tokens": 2});
    Reply::json(200, json!({"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}))
}

#[test]
fn a_model_that_refuses_a_schema_is_asked_without_from_then_on_at_no_cost_in_attempts() {
    for (status, error) in [
        (400, json!({"message": "This response_format type is unavailable now"})),
        (400, json!({"message": "Not supported with this model.", "param": "response_format"})),
        (400, json!({"message": "Function calling with a response mime type: 'application/json' is unsupported"})),
        (400, json!({"message": "Request contains an invalid argument."})),
        (500, json!({"message": "Failed to parse grammar"})),
    ] {
        let model = refusing_schemas(status, error);
        let rig = serving(&model, "openai", MOOD);
        for _ in 0..2 {
            assert_eq!(rig.outcome("a", json!("go"))["output"], json!({"mood": "good"}));
        }
        assert_eq!(carried(&model, "response_format"), [true, false, false]);
    }
}

#[test]
fn a_model_that_takes_less_than_the_default_room_is_asked_for_less() {
    let model = Mock::new(|request| match request.json()["max_tokens"].as_u64() {
        Some(..=8192) => claude_says("fine"),
        _ => Reply::json(400, json!({"error": {"message": "max_tokens: 16384 > 8192, which is the maximum allowed"}})),
    });
    let rig = serving(&model, "anthropic", "");
    for _ in 0..2 {
        assert_eq!(rig.outcome("a", json!("go"))["output"], "fine");
    }
    assert_eq!(carried(&model, "16384"), [true, false, false]);
}

#[test]
fn another_fault_or_another_agents_schema_costs_no_schema() {
    let model = Mock::counting(|attempt, _| match attempt {
        0 => Reply::error(400, "content_filter"),
        1 => Reply::json(400, json!({"error": {"message": "Invalid schema for response_format"}})),
        _ => Reply::says(GOOD),
    });
    let rig = serving(&model, "openai", &format!("{MOOD}\n[agents.b]\nmodel = 'p/m'\n{}", MOOD.replace("bad", "poor")));
    assert_eq!(["a", "a", "b"].map(|task| fate(&rig.outcome(task, json!("go")))), ["dead invalid", "done", "done"]);
    assert_eq!(carried(&model, "response_format"), [true, true, false, true]);
}

#[test]
fn an_agent_that_demands_a_schema_fails_where_it_is_refused() {
    let model = refusing_schemas(400, json!({"message": "response_format is unavailable"}));
    let job = serving(&model, "openai", &format!("{MOOD}\nstructured = true")).outcome("a", json!("go"));
    assert_eq!((fate(&job), model.count()), ("dead invalid".into(), 1));
    assert_mentions(&job["message"], &["response_format is unavailable"]);
}

#[test]
fn a_server_that_refuses_marks_and_schemas_in_turn_still_answers_and_its_cache_is_counted() {
    let model = Mock::new(|request| {
        let body = request.json().to_string();
        match ["cache_control", "output_config"].into_iter().find(|field| body.contains(field)) {
            Some(field) => {
                Reply::json(400, json!({"error": {"message": format!("{field}: Extra inputs are not permitted")}}))
            }
            None => claude_says(GOOD),
        }
    });
    let job = serving(&model, "anthropic", MOOD).outcome("a", json!("go"));
    let usage = json!({"input_tokens": 70, "output_tokens": 2, "cached_input_tokens": 60, "cache_write_tokens": 9});
    assert_eq!((fate(&job), &job["usage"], model.count()), ("done".into(), &usage, 3));
}

#[test]
fn a_chat_is_marked_while_its_history_grows_and_a_system_prompt_of_one_job_is_not() {
    let model = Mock::new(|_| claude_says("Hello"));
    let rig = serving(&model, "anthropic", "history = 2\nsystem = 'Answer {{ input }}'");
    for _ in 0..3 {
        rig.ask(&["run", "a", "--input", "1", "--thread", "t"]);
    }
    rig.ask(&["run", "a", "--input", "1"]);
    assert_eq!(carried(&model, "cache_control"), [true, true, false, false]);
}
