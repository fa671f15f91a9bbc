//! How responses are read.

use super::*;

#[test]
fn every_format_yields_the_same_text_calls_and_usage() {
    let call = |id: &str, name: &str, args| AskedCall { id: Some(id.into()), name: name.into(), args };
    for api in APIS {
        let Answer { text, calls, unfinished, .. } = answered(api);
        assert_eq!((&*text, unfinished), ("On it.", false), "{api:?}");
        assert_eq!(
            calls,
            [call("id:1", "find", json!({"q": 1}).into()), call("id:2", "pay", json!({}).into())],
            "{api:?}"
        );

        let (exempt, written) = if api == Anthropic { (60, 30) } else { (0, 0) };
        let mut usage = Usage::new(100, 20).with_cache(exempt, written);
        usage.parts.reasoning = if api == Gemini { 15 } else { 0 };
        assert_eq!(api.wire().usage(&two_calls(api)), Some((usage, exempt)), "{api:?}");
        assert_eq!(api.wire().usage(&json!({"usage": null, "usageMetadata": {}})), None, "{api:?}");
    }
}

#[test]
fn arguments_that_are_not_json_stay_text_and_cross_formats_as_an_empty_object() {
    let response = altered(Openai, &[("/choices/0/message/tool_calls/0/function/arguments", json!("{\"q\": "))]);
    let answer = Openai.wire().answer(&response).unwrap();
    assert_eq!(answer.calls[0].args.text(), "{\"q\": ");
    assert_eq!(history(Anthropic, &after(answer, None))[0]["content"][1]["input"], json!({}));
}

#[test]
fn a_chat_answer_in_parts_is_its_text_and_goes_back_without_an_empty_list_of_calls() {
    let content = json!([{"type": "thinking", "text": "Hmm."}, {"type": "text", "text": "Done."}]);
    let response = json!({"choices": [{"message": {"role": "assistant", "content": content, "tool_calls": []}}]});
    let answer = Openai.wire().answer(&response).unwrap();
    assert_eq!(answer.text, "Done.");
    assert_eq!(history(Openai, &after(answer, Some(MODEL))), [json!({"role": "assistant", "content": content})]);
}

#[test]
fn commentary_is_no_part_of_a_final_answer() {
    let said =
        |phase, text| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let text = |output| OpenaiResponses.wire().answer(&json!({"output": output})).unwrap().text;
    assert_eq!(text(json!([said("commentary", "Let me see."), said("final_answer", "42")])), "42");
    assert_eq!(text(json!([said("commentary", "Let me see.")])), "Let me see.");
}

#[test]
fn a_paused_turn_is_unfinished_and_is_the_last_message_of_the_next_request() {
    let content = json!([{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]);
    let answer = Anthropic.wire().answer(&json!({"stop_reason": "pause_turn", "content": content})).unwrap();
    assert!(answer.unfinished && answer.calls.is_empty());
    assert_eq!(history(Anthropic, &after(answer, Some(MODEL))), [json!({"role": "assistant", "content": content})]);
}

#[test]
fn an_answer_that_is_not_whole_is_a_failure_though_it_holds_calls() {
    let (cut, filtered) = ((Class::Invalid, Some("max_tokens")), (Class::Invalid, Some("content_filter")));
    let passing = (Class::Server, None);
    let cases = [
        (Openai, "length", cut),
        (Openai, "model_length", cut),
        (Openai, "max_tokens", cut),
        (Openai, "content_filter", filtered),
        (Openai, "sensitive", filtered),
        (Openai, "insufficient_system_resource", passing),
        (OpenaiResponses, "max_output_tokens", cut),
        (OpenaiResponses, "content_filter", filtered),
        (OpenaiResponses, "reasoning_deadline_exceeded", passing),
        (Anthropic, "max_tokens", cut),
        (Anthropic, "model_context_window_exceeded", cut),
        (Anthropic, "refusal", filtered),
        (Anthropic, "schema_enforcement_failed", passing),
        (Gemini, "MAX_TOKENS", cut),
        (Gemini, "CONTINUATION", cut),
        (Gemini, "SAFETY", filtered),
        (Gemini, "MODEL_ARMOR", filtered),
        (Gemini, "MALFORMED_FUNCTION_CALL", passing),
    ];
    for (api, reason, expected) in cases {
        let mut response = match api {
            OpenaiResponses => altered(api, &[("/status", json!("incomplete"))]),
            Anthropic => altered(api, &[("/stop_reason", json!(reason))]),
            Gemini => altered(api, &[("/candidates/0/finishReason", json!(reason))]),
            _ => altered(api, &[("/choices/0/finish_reason", json!(reason))]),
        };
        response["incomplete_details"] = json!({"reason": reason});
        let fault = api.wire().answer(&response).unwrap_err();
        assert_eq!((fault.class, fault.code.as_deref()), expected, "{api:?} {reason}");
    }
}

#[test]
fn a_refusal_says_why() {
    let cases = [
        (Openai, json!({"choices": [{"message": {"content": null, "refusal": "WHY"}}]})),
        (OpenaiResponses, json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "WHY"}]}]})),
        (Anthropic, json!({"stop_reason": "refusal", "stop_details": {"explanation": "WHY"}, "content": []})),
        (Gemini, json!({"promptFeedback": {"blockReason": "WHY"}})),
    ];
    for (api, response) in cases {
        let fault = api.wire().answer(&response).unwrap_err();
        assert!(fault.class == Class::Invalid && fault.message.contains("WHY"), "{fault:?}");
    }
}

#[test]
fn a_response_with_no_answer_in_it_is_worth_another_attempt() {
    let empty = [
        (Openai, json!({"choices": []})),
        (Openai, json!({"choices": [{"finish_reason": "stop", "message": {"content": null}}]})),
        (Openai, altered(Openai, &[("/choices/0/message/tool_calls", json!([]))])),
        (OpenaiResponses, json!({"status": "completed", "output": [{"type": "reasoning"}]})),
        (OpenaiResponses, altered(OpenaiResponses, &[("/status", json!("in_progress"))])),
        (Anthropic, altered(Anthropic, &[("/content", json!([]))])),
        (Gemini, altered(Gemini, &[("/candidates/0/content", json!({}))])),
    ];
    let misdirected = APIS.into_iter().flat_map(|api| {
        let others = APIS.into_iter().filter(move |other| *other != api).map(two_calls);
        others.chain([Value::Null]).map(move |response| (api, response))
    });
    for (api, response) in empty.into_iter().chain(misdirected) {
        assert_eq!(read(api, &asking(), &response).unwrap_err().class, Class::Server, "{api:?} {response}");
    }
}

#[test]
fn whatever_shape_an_answer_has_it_is_refused_or_can_be_sent_on_in_any_format() {
    fn pointers(value: &Value, here: String) -> Vec<String> {
        let children: Vec<_> = match value {
            Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
            other => items(other).enumerate().map(|(at, it)| (at.to_string(), it)).collect(),
        };
        children.into_iter().flat_map(|(key, it)| pointers(it, format!("{here}/{key}"))).chain([here.clone()]).collect()
    }
    let odd = json!([null, true, -1, 1.5, u64::MAX, "", "text", [], [null], ["text"], [[]], {}, {"type": 1}]);
    for api in APIS {
        for pointer in pointers(&two_calls(api), String::new()) {
            for value in items(&odd) {
                let response = altered(api, &[(&pointer, value.clone())]);
                assert!(api.wire().usage(&response).is_none_or(|(usage, exempt)| exempt <= usage.input_tokens));
                let Ok(answer) = api.wire().answer(&response) else { continue };
                assert!(answer.calls.iter().all(|call| !call.name.is_empty()), "{response}");
                let conversation = after(answer, Some(MODEL));
                assert!(APIS.into_iter().all(|to| body(to, &conversation).is_object()), "{response}");
            }
        }
    }
}

#[test]
fn each_format_reads_what_it_imitates() {
    let usage = Usage::new(7, 3);
    let calls = vec![("find".to_owned(), json!({"q": 1}))];
    for said in [Said { text: Some("Hi".into()), calls: Vec::new(), usage }, Said { text: None, calls, usage }] {
        for wire in APIS.map(Api::wire) {
            let body = wire.imitate(&said);
            let answer = wire.answer(&body).unwrap();
            let calls: Vec<_> = answer.calls.into_iter().map(|call| (call.name, call.args.to_value())).collect();
            assert_eq!((&*answer.text, &calls), (said.text.as_deref().unwrap_or_default(), &said.calls));
            assert_eq!(wire.usage(&body), Some((usage, 0)));
        }
    }
}

#[test]
fn cached_tokens_are_a_part_of_the_input_and_count_against_limits_as_each_vendor_counts_them() {
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let cases = [
        (Openai, json!({"prompt_tokens": 100, "prompt_tokens_details": details}), (60, 30, 0)),
        (Openai, json!({"prompt_tokens": 100, "prompt_tokens_details": null}), (0, 0, 0)),
        (Openai, json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 64}), (64, 0, 0)),
        (Openai, json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 640}), (100, 0, 0)),
        (Openai, json!({"prompt_tokens": 100, "prompt_tokens_details": details, "queue_time": 0.1}), (60, 30, 60)),
        (OpenaiResponses, json!({"input_tokens": 100, "input_tokens_details": details}), (60, 30, 0)),
        (Anthropic, two_calls(Anthropic)["usage"].take(), (60, 30, 60)),
        (Gemini, json!({"promptTokenCount": 100, "cachedContentTokenCount": 60}), (60, 0, 0)),
    ];
    for (api, said, expected) in cases {
        let (usage, exempt) = api.wire().usage(&json!({"usage": said, "usageMetadata": said})).unwrap();
        assert_eq!(
            (usage.input_tokens, (usage.cached_input_tokens, usage.cache_write_tokens, exempt)),
            (100, expected)
        );
    }
}
