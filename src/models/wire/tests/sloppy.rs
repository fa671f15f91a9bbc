//! Whatever a model writes, every request that follows is one that a strict server takes.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

/// A null stands for a field that is left out.
fn any(rng: &mut StdRng, choices: Value) -> Value {
    choices.as_array().unwrap().choose(rng).unwrap().clone()
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

fn sloppy_call(api: Api, rng: &mut StdRng) -> Value {
    let id = any(rng, json!([null, "", "call_0", "call_0", "call_1", "c00020000", 7]));
    let name = any(rng, json!(["find", "find", "functions.find", "find<|channel|>x", "no such tool", "é".repeat(70)]));
    let args = any(
        rng,
        json!([
            null, "", "{}", r#"{"q": 1}"#, r#"{"q": "#, "{'q': 1,}", r#""{\"q\": 1}""#, r#"{"q":1}{"q":2}"#, "[1]",
            "null", "find it", r#"{"q": NaN}"#, r#"{"q": "\ud83d"}"#, "{\"q\": \"a\nb\"}", {"q": 1}, [1], 7, true,
        ]),
    );
    without_nulls(match api {
        OpenaiResponses => json!({"type": "function_call", "call_id": id, "name": name, "arguments": args}),
        Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": args}),
        Gemini => json!({"functionCall": without_nulls(json!({"id": id, "name": name, "args": args}))}),
        _ => {
            let function = without_nulls(json!({"name": name, "arguments": args}));
            json!({"id": id, "type": any(rng, json!([null, "function"])), "function": function})
        }
    })
}

fn sloppy_answer(api: Api, rng: &mut StdRng) -> Value {
    let calls: Vec<_> = (0..rng.random_range(0..4)).map(|_| sloppy_call(api, rng)).collect();
    let text = any(rng, json!([null, "", "\n\n", "On it.", "<think>Hmm.</think>", "<think></think>{}"]));
    let (thought, said) = match api {
        OpenaiResponses => (
            json!({"type": "reasoning", "id": "rs_1", "encrypted_content": any(rng, json!([null, "SIGNED"]))}),
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
        ),
        Anthropic => {
            (json!({"type": "thinking", "thinking": "", "signature": "SIGNED"}), json!({"type": "text", "text": text}))
        }
        Gemini => (json!({"text": "", "thoughtSignature": "SIGNED"}), without_nulls(json!({"text": text}))),
        _ => {
            let message = json!({"role": any(rng, json!([null, "assistant"])), "content": text, "tool_calls": calls});
            return json!({"choices": [{"finish_reason": "stop", "message": without_nulls(message)}]});
        }
    };
    let mut parts = calls;
    for part in [thought, said] {
        if rng.random() {
            parts.insert(rng.random_range(0..=parts.len()), part);
        }
    }
    match api {
        OpenaiResponses => json!({"status": "completed", "output": parts}),
        Anthropic => json!({"stop_reason": "end_turn", "content": parts}),
        _ => json!({"candidates": [{"finishReason": "STOP", "content": {"parts": parts}}]}),
    }
}

#[test]
fn a_strict_reader_accepts_every_request_that_follows_sloppy_answers() {
    let mut turns = 0;
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let usual = APIS[seed as usize % APIS.len()];
        let mut conversation = offering(json!({"properties": {"q": {"type": "integer"}}}));
        for _ in 0..6 {
            // Now and then a fallback answers.
            let api = if rng.random_bool(0.8) { usual } else { *APIS.choose(rng).unwrap() };
            let response = sloppy_answer(api, rng);
            let Ok(answer) = read(api, &conversation, &response) else { continue };
            let before = APIS.map(|to| history(to, &conversation));
            let needs_repair = answer.calls.is_empty();
            conversation.messages.extend(after(answer, Some(MODEL)).messages.pop());
            conversation.messages.extend(needs_repair.then(|| Message::User("Answer again.".into())));
            turns += 1;

            for (to, before) in APIS.into_iter().zip(before) {
                let request = body(to, &conversation);
                let verdict = std::panic::catch_unwind(|| strict::read(to, &request));
                assert!(verdict.is_ok(), "seed {seed}: {to:?} refuses {request}, which follows {response}");
                assert!(history(to, &conversation).starts_with(&before), "seed {seed}: an earlier turn changed");
            }
        }
    }
    assert!(turns > 600, "only {turns} answers were of any use");
}
