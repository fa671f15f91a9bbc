//! Files on each wire.

use super::*;

fn config(api: &str, model: &Mock, look: &Mock) -> String {
    format!(
        "{DAEMON}{QUICK}[providers.p]\napi = '{api}'\nbase_url = '{}'\nramp = false
        [tools.look]\nurl = '{}'\neffect = 'none'
        [agents.a]\nmodel = 'p/m'\nprompt = 'Read.'\nattach = '{{{{ input.scans }}}}'\ntools = ['look']\n",
        model.url, look.url
    )
}

/// A model that calls `look` and then answers. Returns its second request, and the tool's file.
fn converse(api: &str, uploads: &[(&str, &[u8])], call: Value, end: Value) -> (Value, String) {
    let model = Mock::counting(move |turn, _| Reply::json(200, if turn == 0 { &call } else { &end }.clone()));
    let rig = Rig::serving(&config(api, &model, &serves(PNG)));
    let scans: Vec<_> = uploads.iter().map(|(name, bytes)| upload(&rig, name, bytes)).collect();
    let job = rig.outcome("a", json!({"scans": scans}));
    assert_eq!(job["output"], "read", "{job}");
    (model.bodies().remove(1), upload(&rig, "known", PNG).to_string())
}

const NOTES: (&str, &[u8]) = ("notes.md", b"a \"b\"\n");
const NOTES_SENT: &str = "<file name=\"notes.md\">\na \"b\"\n\n</file>\n";

fn url(media_type: &str, bytes: &[u8]) -> String {
    format!("data:{media_type};base64,{}", base64(bytes))
}

#[test]
fn chat_gets_a_tools_files_in_a_message_after_the_results() {
    let answer = |message: Value| json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    let call = answer(json!({"tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}));
    let (body, value) =
        converse("openai", &[("terms", PDF), ("a.wav", WAV), NOTES], call, answer(json!({"content": "read"})));
    let prompt = json!([
        {"type": "file", "file": {"filename": "terms.pdf", "file_data": url("application/pdf", PDF)}},
        {"type": "input_audio", "input_audio": {"data": base64(WAV), "format": "wav"}},
        {"type": "text", "text": NOTES_SENT},
        {"type": "text", "text": "Read."},
    ]);
    let messages = &body["messages"];
    assert_eq!((&messages[0]["content"], &messages[2]["content"]), (&prompt, &json!(value)));
    assert_eq!(messages[3]["content"][1], json!({"type": "image_url", "image_url": {"url": url("image/png", PNG)}}));
}

#[test]
fn responses_gets_a_tools_files_in_its_output() {
    let answer = |item: Value| json!({"status": "completed", "output": [item]});
    let call = answer(json!({"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}));
    let end = answer(json!({"type": "message", "content": [{"type": "output_text", "text": "read"}]}));
    let (body, value) = converse("openai-responses", &[("a.pdf", PDF), ("a.wav", WAV), NOTES], call, end);
    let prompt = json!([
        {"type": "input_file", "filename": "a.pdf", "file_data": url("application/pdf", PDF)},
        {"type": "input_audio", "audio_url": url("audio/wav", WAV)},
        {"type": "input_text", "text": NOTES_SENT},
        {"type": "input_text", "text": "Read."},
    ]);
    let image = json!({"type": "input_image", "image_url": url("image/png", PNG), "detail": "auto"});
    assert_eq!(body["input"][0]["content"], prompt);
    assert_eq!(body["input"][2]["output"], json!([image, {"type": "input_text", "text": value}]));
}

#[test]
fn anthropic_gets_a_tools_files_in_its_result() {
    let answer = |block: Value| json!({"type": "message", "content": [block]});
    let call = answer(json!({"type": "tool_use", "id": "c", "name": "look", "input": {}}));
    let (body, value) =
        converse("anthropic", &[("a.pdf", PDF), NOTES], call, answer(json!({"type": "text", "text": "read"})));
    let source = |media_type, bytes| json!({"type": "base64", "media_type": media_type, "data": base64(bytes)});
    let (prompt, result) = (&body["messages"][0]["content"], &body["messages"][2]["content"][0]["content"]);
    assert_eq!(prompt[0], json!({"type": "document", "source": source("application/pdf", PDF), "title": "a.pdf"}));
    assert_eq!([&prompt[1]["text"], &prompt[2]["text"]], [NOTES_SENT, "Read."]);
    assert_eq!(
        *result,
        json!([{"type": "image", "source": source("image/png", PNG)}, {"type": "text", "text": value}])
    );
}

#[test]
fn gemini_gets_a_tools_files_after_the_results() {
    let answer = |part: Value| json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
    let call = answer(json!({"functionCall": {"name": "look", "args": {}}}));
    let (body, value) = converse("gemini", &[("a.wav", WAV), NOTES], call, answer(json!({"text": "read"})));
    let inline = |media_type, bytes| json!({"inlineData": {"mimeType": media_type, "data": base64(bytes)}});
    let (prompt, results) = (&body["contents"][0]["parts"], &body["contents"][2]["parts"]);
    assert_eq!(*prompt, json!([inline("audio/wav", WAV), {"text": NOTES_SENT}, {"text": "Read."}]));
    assert_eq!(results[0]["functionResponse"]["response"]["output"].to_string(), value);
    assert_eq!(results[2], inline("image/png", PNG));
}

#[test]
fn what_the_api_cannot_take_and_what_is_no_file_fail_before_any_request() {
    let model = Mock::new(|_| Reply::hang_up());
    let rig = Rig::serving(&config("anthropic", &model, &model));
    rig.write("secret.png", PNG);
    let (mut disguised, large) = (upload(&rig, "voice.wav", WAV), upload(&rig, "large.pdf", &sample(PDF, 8_000_000)));
    (disguised["type"], disguised["name"]) = (json!("image/png"), json!("a.png"));
    for (scans, words) in [
        (disguised, ["`voice.wav` is audio/wav", "PNG, JPEG"]),
        (upload(&rig, "scan.tif", b"II*\0\x08\0\0\0\0\0\0\0"), ["`scan.tif` is image/tiff", "PNG, JPEG"]),
        (upload(&rig, "huge.png", &sample(PNG, 8_000_000)), ["`huge.png` has 8000000 bytes", "takes"]),
        (json!([large, large, [large, null, large]]), ["`large.pdf`", "32 MiB in a request"]),
        (json!(rig.path("secret.png")), ["`attach`", "not a file"]),
        (json!({"$file": "../secret.png", "path": rig.path("secret.png")}), ["`attach`", "no file that is kept"]),
    ] {
        let job = rig.outcome("a", json!({"scans": scans}));
        assert_eq!(fate(&job), "dead invalid");
        assert_mentions(&job["message"], &words);
    }
    assert_mentions(&rig.run(&["submit", "a", "--input", "{}"]).stderr, &["`input.scans` is missing"]);
    assert_eq!(model.count(), 0);
}

#[test]
fn a_drill_needs_no_file() {
    let model = Mock::new(|_| Reply::hang_up());
    let ran = Rig::new(&config("anthropic", &model, &model)).run(&["drill", "a"]);
    assert_eq!((ran.code, model.count()), (0, 0), "{ran:?}");
}

#[test]
fn a_dead_job_is_retried_with_its_file() {
    let model = Mock::counting(|turn, _| if turn == 0 { Reply::error(400, "bad") } else { Reply::says("read") });
    let agent = "[agents.a]\nmodel = 'p/m'\nprompt = 'Read.'\nattach = '{{ input }}'\n";
    let mut rig = Rig::serving(&format!("{DAEMON}{}{agent}", provider(&model)));
    let picture = sample(PNG, 2_000_000);
    let dead = rig.outcome("a", upload(&rig, "a.png", &picture));
    assert_eq!(fate(&dead), "dead invalid");
    rig.crash();
    assert_eq!(rig.act(&dead, &["dead", "retry", "ID"])["output"], "read");
    assert!(model.bodies()[1]["messages"][0]["content"][0]["image_url"]["url"] == url("image/png", &picture));
    assert_eq!(rig.outcome("a", json!(null))["output"], "read");
    assert_eq!(model.bodies()[2]["messages"][0]["content"], "Read.");
}
