//! Streams as vendors send them, as networks cut them, and as other servers bend them.

use std::time::Duration;

use async_trait::async_trait;
use axum::body::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::live::Draft;
use rienda_actors::world::{Models, Reply};
use tokio::time::{Instant, sleep};

use super::*;
use crate::models::{Arriving, Providers, StandIn, events_of};

type Pieces = BoxStream<'static, Result<Bytes, Fault>>;
const EVENTS: &str = "text/event-stream; charset=utf-8";

struct Canned(Mutex<Option<Arriving>>);

#[async_trait]
impl StandIn for Canned {
    async fn answer(&self, _: Api, _: &LaneId, _: &Conversation, _: &Value) -> Result<Arriving, Fault> {
        Ok(self.0.lock().take().unwrap())
    }
}

async fn reply_to(api: Api, status: u16, content_type: &str, body: Pieces) -> Reply {
    let headers = [crate::http::header("content-type", content_type).unwrap()].into_iter().collect();
    let canned: Arc<dyn StandIn> = Arc::new(Canned(Mutex::new(Some(Arriving { status, headers, body }))));
    let mut config: crate::config::file::Provider = toml::from_str("api = 'openai'").unwrap();
    config.api = api;
    let providers = Providers::standing_in(&[("provider".to_owned(), config)].into(), &canned);
    providers.ask(&MODEL.parse().unwrap(), Conversation::default(), Draft::default()).await
}

fn pieces(bytes: impl AsRef<[u8]>, size: usize) -> Pieces {
    stream::iter(bytes.as_ref().chunks(size).map(|it| Ok(Bytes::copy_from_slice(it))).collect::<Vec<_>>()).boxed()
}

async fn plain(api: Api, body: impl ToString) -> Reply {
    reply_to(api, 200, "application/json", pieces(body.to_string(), 4096)).await
}

async fn streamed(api: Api, events: impl IntoIterator<Item = Value>) -> Result<Answer, Fault> {
    let stream: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    reply_to(api, 200, EVENTS, pieces(stream, 4096)).await.answer
}

async fn chat(deltas: impl IntoIterator<Item = Value>) -> Answer {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    streamed(Openai, chunks.chain([json!({"choices": [{"finish_reason": "stop"}]})])).await.unwrap()
}

/// [`two_calls`], with letters of several bytes, and without the null that a stream would not send.
fn turn(api: Api) -> Value {
    let body = two_calls(api).to_string().replace("On it.", "Sí \\\"🙂\\\"\\n").replace(r#","functionCall":null"#, "");
    serde_json::from_str(&body).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stream_cut_at_any_byte_gives_the_plain_answer_or_a_failed_attempt() {
    let mut rng = StdRng::seed_from_u64(1);
    for api in APIS {
        let whole = plain(api, turn(api)).await;
        let (answer, stream) = (whole.answer.unwrap(), events_of(api, &turn(api), 3).concat());
        let mut first_whole = None;
        for cut in 0..=stream.len() {
            let ending = match rng.random_range(0..3) {
                0 if cut < stream.len() => stream::iter([Err(Fault::new(Class::Network, "reset"))]).boxed(),
                1 if cut < stream.len() => stream::pending().boxed(),
                _ => stream::empty().boxed(),
            };
            let body = pieces(&stream.as_bytes()[..cut], rng.random_range(1..200)).chain(ending).boxed();
            let reply = reply_to(api, 200, EVENTS, body).await;
            match reply.answer {
                Ok(assembled) => {
                    assert_eq!(assembled, answer, "{api:?} at {cut}");
                    assert!(reply.usage == whole.usage || (reply.usage.is_none() && cut < stream.len()));
                    first_whole.get_or_insert(cut);
                }
                Err(fault) => assert!(cut < stream.len() && !fault.class.is_permanent(), "{api:?} at {cut}: {fault}"),
            }
        }
        let before = String::from_utf8_lossy(&stream.as_bytes()[..first_whole.unwrap()]);
        let reasons = [r#"reason":"tool_"#, "response.completed", "STOP"];
        assert!(reasons.iter().any(|reason| before.contains(reason)), "{api:?} was whole too early");
    }
}

#[tokio::test]
async fn calls_are_told_apart_however_a_server_numbers_them() {
    let piece = |index: Value, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (none, one, two) = (Value::Null, r#"pay{"a":1}"#, r#"pay{"a":1} pay{"a":2}"#);
    let at = |index: u32, id, name, arguments| piece(index.into(), id, name, arguments);
    for (deltas, expected) in [
        (
            vec![
                at(0, "x", "pay", r#"{"a":"#),
                at(1, "y", "pay", r#"{"a":"#),
                at(0, "", "", "1}"),
                at(1, "", "", "2}"),
            ],
            two,
        ),
        (vec![at(0, "x", "pay", r#"{"a":1}"#), at(0, "y", "pay", ""), at(0, "", "", r#"{"a":2}"#)], two),
        (vec![piece(none.clone(), "x", "pay", r#"{"a":1}"#), piece(none.clone(), "y", "pay", r#"{"a":2}"#)], two),
        (vec![piece(none.clone(), "", "pay", r#"{"a":1}"#), piece(none.clone(), "", "pay", r#"{"a":2}"#)], two),
        (vec![at(3, "x", "pay", r#"{"a":1}"#), at(4, "x", "pay", r#"{"a":2}"#)], two),
        (vec![at(0, "x", "pay", r#"{"a":"#), at(0, "x", "pay", "1}"), at(0, "x", "pay", "")], one),
        (vec![at(0, "x", "pay", ""), at(0, "y", "pay", r#"{"a":"#), at(0, "z", "pay", "1}")], one),
        (vec![at(0, "x", "", r#"{"a":"#), at(0, "", "p", ""), at(0, "", "ay", "1}")], one),
        (vec![at(0, "x", "pay", ""), at(1, "", "", r#"{"a":"#), at(2, "", "", "1}")], one),
        (vec![at(0, "x", "pay", "{}"), at(0, "x", "pay", r#"{"a":1}"#)], one),
        (vec![at(0, "x", "pay", r#"{"a":1}"#), at(1, "x", "pay", r#"{"a":1}"#)], one),
    ] {
        let calls: Vec<_> =
            chat(deltas.clone()).await.calls.iter().map(|it| format!("{}{}", it.name, it.args)).collect();
        assert_eq!(calls.join(" "), expected, "{deltas:?}");
    }
}

#[tokio::test]
async fn reasoning_comes_back_in_the_blocks_that_were_signed() {
    let detail = |it: Value| json!({"role": "assistant", "channel": "analysis", "reasoning_details": [it]});
    let thought =
        |index: u32, text: &str| json!({"type": "reasoning.text", "index": index, "text": text, "format": "f"});
    let sealed = |data: &str| json!({"type": "reasoning.encrypted", "index": 1, "data": data});
    let signature = json!({"type": "reasoning.text", "index": 0, "signature": "S"});
    let details = [thought(0, "a"), thought(0, "b"), signature, thought(0, "c"), sealed("X"), sealed("Y")];
    let thinking = |text: &str| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let content = [json!(""), json!([thinking("h")]), json!([thinking("m")]), json!("Y"), json!("es")];
    let answer = chat(details.map(detail).into_iter().chain(content.map(|it| json!({"content": it})))).await;
    let mut signed = thought(0, "ab");
    signed["signature"] = json!("S");
    let expected = json!({
        "role": "assistant", "content": [thinking("hm"), {"type": "text", "text": "Yes"}],
        "reasoning_details": [signed, thought(0, "c"), sealed("X"), sealed("Y")],
    });
    assert_eq!((&*answer.text, answer.raw), ("Yes", expected));

    let parts = [
        json!({"text": "a"}),
        json!({"text": "b"}),
        json!({"text": "", "thoughtSignature": "S"}),
        json!({"text": "c"}),
    ];
    let chunks = parts.iter().map(|it| json!({"candidates": [{"content": {"parts": [it]}, "finishReason": "STOP"}]}));
    assert_eq!(streamed(Gemini, chunks).await.unwrap().raw, json!([{"text": "ab"}, parts[2], parts[3]]));
}

#[tokio::test]
async fn a_responses_items_are_taken_from_wherever_they_are_whole() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"});
    let item = |stage: &str| json!({"type": format!("response.output_item.{stage}"), "output_index": 0, "item": call});
    let end = |output: Value| json!({"type": "response.completed", "response": {"output": output}});
    for events in
        [vec![item("added"), item("done"), item("done"), end(json!([]))], vec![item("added"), end(json!([call]))]]
    {
        assert_eq!(streamed(OpenaiResponses, events).await.unwrap().raw, json!([call]));
    }
    assert!(
        streamed(OpenaiResponses, [item("added"), end(json!([]))]).await.unwrap_err().message.contains("unfinished")
    );
}

#[tokio::test]
async fn a_stream_that_only_looks_whole_is_a_failure() {
    let (said, reason) = ("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n", |it: &str| {
        format!("data: {}\n\n", json!({"choices": [{"finish_reason": it}]}))
    });
    let again = |api| [&events_of(api, &turn(api), 9)[..8], &events_of(api, &turn(api), 9)].concat().concat();
    let bare = "{\n  \"error\": {\n    \"code\": 503,\n    \"message\": \"busy\"\n  }\n}\n";
    for (api, stream, class) in [
        (Openai, format!("{said}data: [DONE]\n\n"), Class::Server),
        (Openai, format!("{said}data: {{\"choices\":[{{\"del\n\n{}", reason("stop")), Class::Network),
        (Openai, format!("{said}{}{}", reason("length"), reason("stop")), Class::Invalid),
        (Openai, format!("{said}{}event: error\ndata: it broke\n\n", reason("stop")), Class::Server),
        (
            Openai,
            format!("{said}{}data: {{\"x_groq\":{{\"error\":\"over_capacity\"}}}}\n\n", reason("stop")),
            Class::Server,
        ),
        (Anthropic, again(Anthropic), Class::Server),
        (OpenaiResponses, again(OpenaiResponses), Class::Server),
        (Gemini, events_of(Gemini, &turn(Gemini), 9).concat() + bare, Class::Overloaded),
    ] {
        assert_eq!(reply_to(api, 200, EVENTS, pieces(&stream, 50)).await.answer.unwrap_err().class, class, "{stream}");
    }
}

#[tokio::test(start_paused = true)]
async fn any_byte_is_life_until_the_timeout() {
    let pings = |every| stream::repeat(()).then(move |()| sleep(every)).map(|()| Ok(Bytes::from(":"))).boxed();
    let minutes = |count: u64| Duration::from_secs(60 * count);
    for (every, lasts, says) in [(4, 30, "within 30m"), (6, 5, "5m, the provider's `silence`")] {
        let began = Instant::now();
        let fault = reply_to(Openai, 200, EVENTS, pings(minutes(every))).await.answer.unwrap_err();
        assert_eq!((fault.class, began.elapsed()), (Class::Timeout, minutes(lasts)));
        assert!(fault.message.contains(says), "{fault}");
    }
}

#[tokio::test]
async fn a_flood_stops_at_the_limit_of_an_answer_and_wrapping_does_not_count() {
    let chunk = |field: &str| format!("data: {}\n\n", json!({"choices": [{"delta": {field: "x".repeat(1 << 20)}}]}));
    for flood in [chunk("content"), "x".repeat(1 << 20)] {
        let fault = reply_to(Openai, 200, EVENTS, stream::repeat(Ok(flood.into())).boxed()).await.answer.unwrap_err();
        assert_eq!(fault.message, "the answer is larger than 16 MiB");
    }
    let wrapped = chunk("token_id").repeat(17) + &events_of(Openai, &turn(Openai), 9).concat();
    assert_eq!(reply_to(Openai, 200, EVENTS, pieces(wrapped, 1 << 16)).await.answer.unwrap().calls.len(), 2);
}

#[tokio::test]
async fn only_a_refusal_of_the_stream_itself_is_asked_again_for_nothing() {
    let error = |message: &str| json!({"error": {"message": message}}).to_string();
    let extra = r#"{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"],"input":{}}]}"#;
    for (api, status, body, is_refusal) in [
        (Openai, 400, r#"{"error":{"message":"Verify your organization.","param":"stream"}}"#.into(), true),
        (Openai, 422, extra.into(), true),
        (Openai, 500, error("Cannot use tools with stream"), true),
        (Anthropic, 400, error("This model doesn't support tool use in streaming mode."), true),
        (Gemini, 404, "404 page not found".into(), true),
        (Gemini, 200, json!([two_calls(Gemini)]).to_string(), true),
        (Openai, 200, events_of(Openai, &turn(Openai), 9).concat(), true),
        (Openai, 400, error("The upstream refused `temperature`."), false),
        (Openai, 422, r#"{"detail":[{"loc":["body","x"],"input":{"stream":true}}]}"#.into(), false),
        (Openai, 500, error("The stream was reset."), false),
        (Openai, 429, error("Too many streams at once."), false),
        (Gemini, 404, error("models/x is not found, or is not supported for generateContent."), false),
    ] {
        let fault = reply_to(api, status, "application/json", pieces(&body, 4096)).await.answer.unwrap_err();
        assert_eq!(fault.is_remedied, is_refusal, "{body}");
        assert!(!is_refusal || fault.is_own(), "{body}");
    }
}

#[tokio::test]
async fn long_numbers_in_arguments_keep_their_digits_streamed_or_not() {
    const LONG: &str = r#"{"q":[123456789012345678901234567890,0.1000000000000000055511151231257827]}"#;
    let lengthen = |text: String| {
        let quoted = LONG.replace('"', "\\\"");
        text.replace(r#"{"q":1}"#, LONG).replace(r#"{\"q\": 1}"#, &quoted).replace(r#"{\"q\":1}"#, &quoted)
    };
    for api in APIS {
        let events = lengthen(events_of(api, &turn(api), 100).concat());
        for reply in
            [plain(api, lengthen(turn(api).to_string())).await, reply_to(api, 200, EVENTS, pieces(events, 7)).await]
        {
            assert_eq!(reply.answer.unwrap().calls[0].args.as_str(), LONG, "{api:?}");
        }
    }
    let call = format!(r#"{{"tool_calls":[{{"function":{{"name":"f","arguments":{LONG}}}}}]}}"#);
    let chunk = |key: &str| format!(r#"{{"choices":[{{"{key}":{call},"finish_reason":"stop"}}]}}"#);
    let as_event = reply_to(Openai, 200, EVENTS, pieces(format!("data: {}", chunk("delta")), 7)).await;
    for reply in [plain(Openai, chunk("message")).await, as_event] {
        assert_eq!(reply.answer.unwrap().calls[0].args.as_str(), LONG, "an object in place of its text");
    }
}

#[test]
fn long_numbers_keep_their_digits_through_every_mending() {
    const LONG: &str = "123456789012345678901234567890";
    let schema = json!({"properties": {"$top": {"type": "integer"}}, "required": ["$top"]});
    let (conversation, meant) = (offering(schema.clone()), format!(r#"{{"$top":{LONG}}}"#));
    let alias = shown(Anthropic, &conversation)["required"][0].clone();
    for sloppy in [
        format!("```json\n{{'$top': {LONG},}}\n```"),
        format!("{{{alias}: {LONG}}}"),
        format!(r#"{{"$top": "{LONG}"}}"#),
    ] {
        let response = altered(Openai, &[("/choices/0/message/tool_calls/0/function/arguments", json!(sloppy))]);
        assert_eq!(read(Openai, &conversation, &response).unwrap().calls[0].args.as_str(), meant, "{sloppy}");
    }
    let conversation = Conversation { output_schema: Some(schema.try_into().unwrap()), ..asking() };
    let response = json!({"choices": [{"message": {"content": format!("Here it is: {meant}")}}]});
    assert_eq!(read(Openai, &conversation, &response).unwrap().text, meant);
}
