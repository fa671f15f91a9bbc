//! What is sent, and where.

use super::*;

#[test]
fn each_format_has_its_place_for_the_system_prompt_history_tools_and_cap() {
    let spec = ToolSpec { description: "Finds.".into(), parameters: Schema::any_object(), hint: None };
    let schema = spec.parameters.as_json().clone();
    let conversation = Conversation {
        system: Some("Be brief.".into()),
        tools: vec![("find".into(), spec)],
        messages: vec![
            Message::Earlier(Exchange { prompt: "A".into(), answer: "B".into(), ..Exchange::default() }),
            Message::User("C".into()),
        ],
        max_tokens: Some(50),
        ..Conversation::default()
    };
    let says = |role, text| json!({"role": role, "content": text});
    let parts = |role, text| json!({"role": role, "parts": [{"text": text}]});
    let expected = [
        json!({
            "model": "m", "max_tokens": 50,
            "messages": [says("system", "Be brief."), says("user", "A"), says("assistant", "B"), says("user", "C")],
            "tools": [{"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": schema}}],
        }),
        json!({
            "model": "m", "max_output_tokens": 50, "store": false, "instructions": "Be brief.",
            "input": [
                says("user", "A"),
                {
                    "type": "message", "id": "msg_1", "status": "completed", "role": "assistant",
                    "content": [{"type": "output_text", "text": "B", "annotations": []}],
                },
                says("user", "C"),
            ],
            "tools": [{"type": "function", "name": "find", "description": "Finds.", "parameters": schema, "strict": false}],
        }),
        json!({
            "model": "m", "max_tokens": 50, "system": "Be brief.",
            "messages": [says("user", "A"), says("assistant", "B"), says("user", "C")],
            "tools": [{"name": "find", "description": "Finds.", "input_schema": schema}],
        }),
        json!({
            "generationConfig": {"maxOutputTokens": 50}, "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [parts("user", "A"), parts("model", "B"), parts("user", "C")],
            "tools": [{"functionDeclarations": [{"name": "find", "description": "Finds.", "parametersJsonSchema": schema}]}],
        }),
    ];
    assert_eq!(APIS.map(|api| body(api, &conversation)), expected);
}

#[test]
fn what_is_not_set_is_not_sent() {
    let fields = |api| body(api, &asking()).as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(APIS.map(fields), ["model messages", "model input store", "model max_tokens messages", "contents"]);
}

#[test]
fn a_turn_goes_back_to_its_model_unchanged_with_every_result_after_it() {
    let sent = |api| history(api, &after(answered(api), Some(MODEL)));
    let tool = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    let turn = two_calls(Openai)["choices"][0]["message"].take();
    assert_eq!(sent(Openai), [turn, tool("id:1", "[7]"), tool("id:2", "Error: no")]);

    let output = |id, text| json!({"type": "function_call_output", "call_id": id, "output": text});
    let turn: Vec<_> = items(&two_calls(OpenaiResponses)["output"]).cloned().collect();
    assert_eq!(sent(OpenaiResponses), [turn, vec![output("id:1", "[7]"), output("id:2", "Error: no")]].concat());

    let result = |id, text, bad| json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": bad});
    let results = json!({"role": "user", "content": [result("id:1", "[7]", false), result("id:2", "Error: no", true)]});
    assert_eq!(sent(Anthropic), [json!({"role": "assistant", "content": two_calls(Anthropic)["content"]}), results]);

    let responses = json!({"role": "user", "parts": [
        {"functionResponse": {"id": "id:1", "name": "find", "response": {"output": [7]}}},
        {"functionResponse": {"id": "id:2", "name": "pay", "response": {"error": "no"}}},
    ]});
    assert_eq!(sent(Gemini), [two_calls(Gemini)["candidates"][0]["content"].take(), responses]);
}

#[test]
fn a_foreign_turn_keeps_its_text_calls_and_results_and_loses_its_signatures_and_ids() {
    for (from, to) in APIS.into_iter().flat_map(|from| APIS.map(|to| (from, to))) {
        // Another model, a changed prefix, and the same model behind another API.
        for signed_for in [Some("other/m"), None, Some(MODEL).filter(|_| from != to)] {
            let sent = history(to, &after(answered(from), signed_for));
            let text = json!(sent).to_string();
            assert!(!text.contains("SIGNED") && !text.contains("id:") && text.contains("[7]"), "{text}");

            let as_response = match to {
                OpenaiResponses => json!({"output": sent}),
                Anthropic => sent[0].clone(),
                Gemini => json!({"candidates": [{"content": sent[0], "finishReason": "STOP"}]}),
                _ => json!({"choices": [{"message": sent[0]}]}),
            };
            let (read_back, original) = (to.wire().answer(&as_response).unwrap(), answered(from));
            let gist =
                |it: &Answer| json!([it.text, it.calls.iter().map(|it| json!([it.name, it.args])).collect::<Value>()]);
            assert_eq!(gist(&read_back), gist(&original), "{from:?} to {to:?}");
            for id in read_back.calls.iter().filter_map(|call| call.id.as_ref()) {
                assert_eq!(text.matches(id).count(), 2, "each id ties one call to one result: {text}");
            }
        }
    }
}

#[test]
fn servers_that_want_reasoning_on_a_foreign_turn_get_their_stand_in_for_it() {
    let foreign = after(answered(Anthropic), None);
    assert_eq!(history(Gemini, &foreign)[0]["parts"][1]["thoughtSignature"], gemini::UNSIGNED);

    let extras = |base_url| {
        let turn = &body_for(Openai, base_url, &Options::default(), &foreign)["messages"][1];
        json!([turn["reasoning_content"], turn["tool_calls"][0]["extra_content"]["google"]["thought_signature"]])
    };
    assert_eq!(extras("https://api.deepseek.com"), json!(["", null]));
    assert_eq!(extras("https://generativelanguage.googleapis.com/v1beta/openai"), json!([null, gemini::UNSIGNED]));
    assert_eq!(extras("https://api.mistral.ai/v1"), json!([null, null]));
}

#[test]
fn chat_calls_with_no_id_get_nine_characters_that_no_other_call_has() {
    let no_ids =
        [("/choices/0/message/tool_calls/0/id", json!("")), ("/choices/0/message/tool_calls/1/id", json!(null))];
    let mut conversation = after(Openai.wire().answer(&altered(Openai, &no_ids)).unwrap(), Some(MODEL));
    conversation.messages.push(conversation.messages[1].clone());

    let sent = history(Openai, &conversation);
    let calls = sent.iter().flat_map(|it| items(&it["tool_calls"]));
    let ids: Vec<_> = calls.filter_map(|call| call["id"].as_str()).collect();
    assert_eq!(ids, sent.iter().filter_map(|it| it["tool_call_id"].as_str()).collect::<Vec<_>>());
    assert!(ids.iter().all(|id| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())), "{ids:?}");
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
}

#[test]
fn gemini_is_sent_no_id_that_it_did_not_give() {
    let response = altered(Gemini, &[("/candidates/0/content/parts", json!([{"functionCall": {"name": "find"}}]))]);
    let sent = history(Gemini, &after(Gemini.wire().answer(&response).unwrap(), Some(MODEL)));
    assert_eq!(sent[1]["parts"], json!([{"functionResponse": {"name": "find", "response": {"output": [7]}}}]));
}

#[test]
fn params_are_merged_into_the_body() {
    let params = json!({"generationConfig": {"temperature": 0}, "tools": [{"googleSearch": {}}], "labels": null});
    let spec = ToolSpec { description: String::new(), parameters: Schema::any_object(), hint: None };
    let (params, tools) = (params.as_object().unwrap().clone(), vec![("find".into(), spec)]);
    let sent = body(Gemini, &Conversation { params, tools, max_tokens: Some(50), ..asking() });
    assert_eq!(sent["generationConfig"], json!({"maxOutputTokens": 50, "temperature": 0}));
    assert_eq!(sent["tools"][0]["functionDeclarations"][0]["name"], "find");
    assert_eq!(sent["tools"][1], json!({"googleSearch": {}}));
}

#[test]
fn the_name_of_the_output_cap_follows_the_host_unless_it_is_set() {
    let cases = [
        ("https://api.openai.com/v1", None, "max_completion_tokens"),
        ("https://mine.openai.azure.com/openai/v1", None, "max_completion_tokens"),
        ("https://mine.cognitiveservices.azure.com/openai/v1", None, "max_completion_tokens"),
        ("https://notopenai.com/v1", None, "max_tokens"),
        ("https://api.openai.com/v1", Some("max_tokens"), "max_tokens"),
    ];
    for (base_url, set, field) in cases {
        let options = Options { max_tokens_field: set.map(Into::into), version: None };
        let sent = body_for(Openai, base_url, &options, &Conversation { max_tokens: Some(50), ..asking() });
        assert_eq!(sent[field], 50, "{base_url}");
    }
}

#[test]
fn urls_are_built_as_the_official_sdks_build_them() {
    let cases = [
        (Openai, "/v1/", "m", None, "/v1/chat/completions"),
        (Openai, "", "m", None, "/chat/completions"),
        (Openai, "/openai/deployments/d", "m", Some("V"), "/openai/deployments/d/chat/completions?api-version=V"),
        (Openai, "/v1?tenant=a", "m", Some("V"), "/v1/chat/completions?tenant=a&api-version=V"),
        (OpenaiResponses, "/openai", "m", Some("V"), "/openai/responses?api-version=V"),
        (Anthropic, "", "m", Some("V"), "/v1/messages"),
        (Anthropic, "/v1/", "m", None, "/v1/messages"),
        (Anthropic, "/v1/proxy/anthropic", "m", None, "/v1/proxy/anthropic/v1/messages"),
        (Gemini, "", "m", None, "/v1beta/models/m:generateContent"),
        (Gemini, "", "models/m", Some("v1"), "/v1/models/m:generateContent"),
        (Gemini, "/v1alpha", "../x?y", None, "/v1alpha/models/..%2Fx%3Fy:generateContent"),
    ];
    for (api, base, model, version, expected) in cases {
        let request = Request {
            model: &LaneId::new("provider", model),
            base_url: &format!("http://localhost{base}").parse().unwrap(),
            options: &Options { version: version.map(Into::into), max_tokens_field: None },
            conversation: &asking(),
            files: &Default::default(),
        };
        assert_eq!(api.wire().url(&request).as_str(), format!("http://localhost{expected}"));
    }
}

#[test]
fn a_key_goes_in_its_vendors_header_and_no_key_in_none() {
    let options = Options { version: Some("V".into()), max_tokens_field: None };
    let headers = |key| APIS.map(|api| json!(api.wire().headers(key, &options)));
    let (bearer, version) = (json!([["authorization", "Bearer K"]]), ["anthropic-version", "V"]);
    let keyed = [bearer.clone(), bearer, json!([version, ["x-api-key", "K"]]), json!([["x-goog-api-key", "K"]])];
    assert_eq!(headers(Some("K")), keyed);
    assert_eq!(headers(None), [json!([]), json!([]), json!([version]), json!([])]);
}

#[test]
fn a_ref_in_a_result_reaches_gemini_as_text() {
    let mut conversation = after(answered(Gemini), Some(MODEL));
    let Message::Turn(turn) = &mut conversation.messages[1] else { panic!("it is no turn") };
    turn.results[0].value = json!([{"$ref": "#/a"}]).into();
    let response = &history(Gemini, &conversation)[1]["parts"][0]["functionResponse"]["response"];
    assert_eq!(response["output"], r##"[{"$ref":"#/a"}]"##);
}

#[test]
fn a_schema_is_shown_as_a_plain_object_whose_arrays_have_items() {
    let (text, list) = (json!({"type": "string"}), json!({"type": "array"}));
    let kind = |name: &str| json!({"properties": {"kind": {"const": name}, name: text}});
    let cases = [
        (json!(true), json!({})),
        (json!({"type": "object"}), json!({})),
        (json!({"properties": {"a": text}, "anyOf": [{"properties": {"a": {"minLength": 1}}}]}), json!({"a": text})),
        (json!({"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"a": text}}}}), json!({"a": text})),
        (
            json!({"oneOf": [kind("a"), {"$ref": "#/$defs/b"}], "$defs": {"b": kind("b")}}),
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": text, "b": text}),
        ),
        (
            json!({"properties": {"a": {"anyOf": [list], "default": list}}}),
            json!({"a": {"anyOf": [{"type": "array", "items": {}}], "default": list}}),
        ),
    ];
    for (written, properties) in cases {
        for api in APIS {
            let mut shown = shown(api, &offering(written.clone()));
            shown.as_object_mut().unwrap().shift_remove("$defs");
            assert_eq!(shown, json!({"type": "object", "properties": properties}), "{api:?}");
        }
    }
}

#[test]
fn a_version_that_ends_the_base_replaces_the_one_that_an_sdk_adds() {
    let below = |api: Api, base: &str, path| api.wire().vendor().path_below(&base.parse().unwrap(), path);
    assert_eq!(below(Gemini, "http://localhost/v1beta/", "v1/models"), "models");
    assert_eq!(below(Anthropic, "http://localhost/v1", "v1/messages"), "messages");
    assert_eq!(below(Anthropic, "http://localhost", "v1/messages"), "v1/messages");
    assert_eq!(below(Openai, "http://localhost/v1", "v1/models"), "v1/models");
}
