//! The agent loop, its bounds, and answers that are no good.

mod context;
mod extras;
mod parallel;
mod prompts;
mod troubles;
mod wires;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider};

/// The agent `a`, with more `keys`, and its tool `charge`.
fn serving(model: &Mock, tool: &Mock, keys: &str) -> Rig {
    Rig::serving(&format!(
        "{}breaker = false
        [tools.charge]
        url = '{}'
        parameters = {{ type = 'object', properties = {{ order = {{ type = 'string' }} }}, required = ['order'] }}
        [agents.a]
        model = 'p/m'
        tools = ['charge']
        {keys}",
        provider(model),
        tool.url
    ))
}

fn calls_then_ends(calls: &'static [(&str, &str)]) -> Mock {
    Mock::counting(move |turn, _| if turn == 0 { Reply::calls(calls) } else { Reply::says("finished") })
}

/// The tool results in the last request to the model.
fn results(model: &Mock) -> Vec<Value> {
    let body = model.bodies().pop().unwrap();
    body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool").cloned().collect()
}

const CHARGE: &[(&str, &str)] = &[("charge", r#"{"order": "A"}"#)];

#[test]
fn every_call_of_a_turn_runs_once_and_is_answered_in_order() {
    let model = calls_then_ends(&[("charge", r#"{"order": "A"}"#), ("charge", r#"{"order": "B"}"#)]);
    let tool = Mock::tool();
    let job = serving(&model, &tool, "").outcome("a", json!("go"));

    assert_eq!((&job["output"], &job["model"]), (&json!("finished"), &json!("p/m")));
    assert_eq!(
        job["usage"],
        json!({"input_tokens": 20, "output_tokens": 10, "cached_input_tokens": 0, "cache_write_tokens": 0})
    );
    assert_eq!(tool.bodies(), [json!({"order": "A"}), json!({"order": "B"})]);
    assert_ne!(tool.call_ids()[0], tool.call_ids()[1]);
    let answer = |id, content| json!({"role": "tool", "tool_call_id": id, "content": content});
    assert_eq!(results(&model), [answer("c0", r#"{"receipt":"A"}"#), answer("c1", r#"{"receipt":"B"}"#)]);
}

#[test]
fn a_call_that_cannot_be_made_goes_back_to_the_model_as_an_error() {
    let model = calls_then_ends(&[("charge", r#"{"order": 7}"#), ("charge", r#"{"order": "#), ("launch", "{}")]);
    let tool = Mock::tool();
    assert_eq!(fate(&serving(&model, &tool, "").outcome("a", json!("go"))), "done");

    assert_eq!(tool.count(), 0);
    let results = results(&model);
    assert_mentions(&results[0], &["bad arguments", "order"]);
    assert_mentions(&results[1], &["not a JSON object"]);
    assert_mentions(&results[2], &["no tool named launch"]);
}

#[test]
fn a_refusal_goes_back_to_the_model_but_a_tool_that_stays_down_kills_the_job() {
    let (model, tool) = (Mock::new(Reply::chat), Mock::new(|_| Reply::error(402, "card_declined")));
    let rig = serving(&model, &tool, "");
    assert_eq!(fate(&rig.outcome("a", json!("go"))), "done");
    assert_mentions(&results(&model)[0], &["card_declined"]);

    tool.answer(|_| Reply::error(408, "busy"));
    assert_eq!(fate(&rig.outcome("a", json!("go"))), "dead tool");
    assert_eq!(tool.count(), 1 + 4);
}

#[test]
fn the_prompt_system_text_and_params_reach_the_model_and_input_stays_data() {
    let model = calls_then_ends(CHARGE);
    let keys = "system = 'Be brief.'\nprompt = 'Say {{ input.text }}'\nmax_tokens = 77\nparams = { temperature = 0.5 }";
    let rig = serving(&model, &Mock::tool(), keys);
    rig.outcome("a", json!({"text": "{{ 7 * 7 }} ${PATH}"}));

    let body = model.bodies().remove(0);
    let system = json!({"role": "system", "content": "Be brief."});
    assert_eq!(body["messages"], json!([system, {"role": "user", "content": "Say {{ 7 * 7 }} ${PATH}"}]));
    assert_eq!((&body["max_tokens"], &body["temperature"]), (&json!(77), &json!(0.5)));

    assert_mentions(&rig.fails(2, &["submit", "a", "--input", "{}"]).stderr, &["input.text"]);
}

#[test]
fn max_turns_ends_a_loop_and_raising_it_lets_a_retry_go_on() {
    let model = Mock::counting(|turn, _| if turn < 3 { Reply::calls(CHARGE) } else { Reply::says("finished") });
    let tool = Mock::tool();
    let rig = serving(&model, &tool, "max_turns = 3");
    let job = rig.outcome("a", json!("go"));
    assert_eq!(fate(&job), "dead budget");
    // The last turn's call is not run, since the model could not be shown its result.
    assert_eq!((model.count(), tool.count()), (3, 2));

    rig.reconfigure("max_turns = 3", "max_turns = 4");
    assert_eq!(rig.act(&job, &["dead", "retry", "ID"])["output"], "finished");
    assert_eq!((model.count(), tool.count()), (4, 3));
}

#[test]
fn a_tool_that_the_model_was_told_does_not_exist_stays_unrun_when_a_retry_adds_it() {
    let model = Mock::counting(|turn, _| match turn {
        0 => Reply::calls(&[("launch", r#"{"order": "launch"}"#)]),
        1 => Reply::calls(CHARGE),
        2 => Reply::error(400, "bad_request"),
        _ => Reply::says("finished"),
    });
    let tool = Mock::tool();
    let rig = serving(&model, &tool, &format!("[tools.launch]\nurl = '{}'", tool.url));
    let job = rig.outcome("a", json!("go"));
    assert_eq!(fate(&job), "dead invalid");

    rig.reconfigure("tools = ['charge']", "tools = ['charge', 'launch']");
    assert_eq!(rig.act(&job, &["dead", "retry", "ID"])["output"], "finished");
    assert_eq!(model.bodies()[3]["tools"][1]["function"]["name"], "launch");
    assert_mentions(&results(&model)[0], &["no tool named launch"]);
    assert_eq!(tool.bodies(), [json!({"order": "A"})]);
}

#[test]
fn the_token_budget_ends_a_loop() {
    let model = Mock::new(|_| Reply::calls(CHARGE));
    let job = serving(&model, &Mock::tool(), "token_budget = 20").outcome("a", json!("go"));
    assert_eq!((fate(&job), model.count()), ("dead budget".into(), 2));
    assert_mentions(&job["message"], &["token_budget"]);
}

#[test]
fn a_deadline_ends_a_job_that_never_got_its_turn() {
    let model = Mock::new(Reply::chat);
    let rig = serving(&model, &Mock::tool(), "deadline = '300ms'");
    rig.ask(&["provider", "pause", "p"]);
    let job = rig.outcome("a", json!("go"));
    assert_eq!((fate(&job), model.count()), ("dead budget".into(), 0));
    assert_mentions(&job["message"], &["deadline"]);
}

#[test]
fn an_answer_that_misses_the_output_schema_gets_one_repair_turn() {
    let model = Mock::counting(|turn, _| Reply::says(if turn == 1 { "```json\n{\"score\": 3}\n```" } else { "{}" }));
    let rig = serving(&model, &Mock::tool(), "output_schema = { type = 'object', required = ['score'] }");
    assert_eq!(rig.outcome("a", json!("go"))["output"], json!({"score": 3}));
    assert_mentions(model.bodies()[1]["messages"].as_array().unwrap().last().unwrap(), &["does not fit", "score"]);

    let job = rig.outcome("a", json!("go"));
    assert_eq!((fate(&job), model.count()), ("dead invalid".into(), 4));
}

#[test]
fn an_answer_that_was_cut_short_runs_no_tool_and_is_no_success() {
    let call = json!({"id": "c", "type": "function", "function": {"name": "charge", "arguments": CHARGE[0].1}});
    let model = Mock::new(move |_| Reply::completion(json!({"content": "I will", "tool_calls": [call]}), "length"));
    let tool = Mock::tool();
    let job = serving(&model, &tool, "").outcome("a", json!("go"));
    assert_eq!((&job["state"], tool.count()), (&json!("dead"), 0));
    assert_mentions(&job["message"], &["max_tokens"]);
}

#[test]
fn a_malformed_answer_fails_only_its_attempt() {
    let model = Mock::counting(|attempt, _| match attempt {
        0 => Reply::with_headers(200, &[], "<html>a proxy's page</html>"),
        1 => Reply::json(200, json!({"choices": []})),
        2 => Reply::with_headers(200, &[], "[".repeat(100_000)),
        3 => Reply::raw(|stream| stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n{\"choi")),
        4 => Reply::raw(|stream| stream.write_all(b"\xff\xfe not HTTP\r\n\r\n")),
        5 => Reply::says(&"x".repeat(17 << 20)),
        _ => Reply::says("finished"),
    });
    let rig = serving(&model, &Mock::tool(), "");
    rig.reconfigure("[retry]", "[retry]\nattempts = 7");
    let job = rig.outcome("a", json!("go"));

    assert_eq!(job["output"], "finished");
    let classes: Vec<_> = job["failures"].as_array().unwrap().iter().map(|failure| &failure["class"]).collect();
    assert_eq!(classes, ["server", "server", "server", "network", "network", "server"]);
    assert_mentions(&job["failures"][5]["message"], &["larger than 16"]);
}

#[test]
fn the_model_flag_replaces_the_agents_model() {
    let model = Mock::new(|_| Reply::says("finished"));
    let rig = serving(&model, &Mock::tool(), "");
    let job = rig.ask(&["run", "a", "--input", "1", "--model", "p/vendor/large"]).remove(0);
    assert_eq!((&job["model"], &model.bodies()[0]["model"]), (&json!("p/vendor/large"), &json!("vendor/large")));

    assert_mentions(&rig.fails(2, &["run", "a", "--input", "1", "--model", "nobody/m"]).stderr, &["nobody"]);
    assert_eq!(rig.ask(&["jobs"]).len(), 1);
}

#[test]
fn a_job_keeps_the_definition_that_it_started_with() {
    let model = Mock::new(Reply::chat);
    let rig = serving(&model, &Mock::tool(), "system = 'the old text'");
    rig.reconfigure("[tools.charge]", "[tools.charge]\napproval = true");
    let job = rig.outcome("a", json!("go"));
    rig.reconfigure("the old text", "the new text");

    assert_eq!(fate(&rig.act(&job, &["approve", "ID"])), "done");
    rig.outcome("a", json!("go"));
    let systems: Vec<_> = model.bodies().iter().map(|body| body["messages"][0]["content"].clone()).collect();
    assert_eq!(systems, ["the old text", "the old text", "the new text"]);
}

#[test]
fn what_a_model_wrote_cannot_drive_the_terminal() {
    let model = Mock::new(|_| Reply::says("\u{1b}[2Jcleared"));
    let rig = serving(&model, &Mock::tool(), "");
    let job = rig.outcome("a", json!("\u{1b}]0;title\u{7}"));
    let story = rig.run(&["show", job["id"].as_str().unwrap()]).stdout;
    assert_mentions(&story, &["cleared", "done"]);
    assert!(!(story + &rig.run(&["jobs"]).stdout).contains('\u{1b}'));
}
