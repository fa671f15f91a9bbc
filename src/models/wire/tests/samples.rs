//! How what a model wrote is read, which is the same in every format.

use super::*;

fn says(api: Api, text: Option<&str>) -> Value {
    api.wire().imitate(&Said { text: text.map(Into::into), calls: Vec::new(), usage: Usage::default() })
}

fn calls(api: Api, name: &str, args: Value) -> Value {
    api.wire().imitate(&Said { text: None, calls: vec![(name.into(), args)], usage: Usage::default() })
}

#[test]
fn only_a_reason_that_means_finished_finishes() {
    let places =
        ["/choices/0/finish_reason", "/status", "/stop_reason", "/candidates/0/finishReason"].into_iter().zip(APIS);
    for (place, api) in places {
        for reason in [json!("network_error"), json!("OTHER"), json!("timeout"), json!(""), json!(null), json!(0)] {
            let fault = api.wire().answer(&altered(api, &[(place, reason.clone())])).unwrap_err();
            assert_eq!((fault.class, fault.bad_sample), (Class::Server, false), "{api:?} {reason}");
        }
    }
    for reason in ["stop", "STOP", "eos", "eos_token", "end", "end_turn", "stop_sequence"] {
        assert!(Openai.wire().answer(&altered(Openai, &[("/choices/0/finish_reason", json!(reason))])).is_ok());
    }
    let mut relayed = says(Openai, Some("Half"));
    relayed["choices"][0]["native_finish_reason"] = json!("MALFORMED_FUNCTION_CALL");
    assert!(Openai.wire().answer(&relayed).unwrap_err().bad_sample);
}

#[test]
fn an_empty_answer_is_a_bad_sample_until_a_tool_has_run() {
    for api in APIS {
        let acted = after(answered(api), Some(MODEL));
        let mut refused = acted.clone();
        let Message::Turn(turn) = &mut refused.messages[1] else { panic!("it is no turn") };
        turn.results[0].is_error = true;

        for text in [None, Some(""), Some(" \n"), Some("<think>Hmm.</think>\n")] {
            for before in [&asking(), &refused] {
                let fault = read(api, before, &says(api, text)).unwrap_err();
                assert_eq!((fault.class, fault.bad_sample), (Class::Server, true), "{api:?} {text:?}");
            }
            assert_eq!(read(api, &acted, &says(api, text)).unwrap().text, "", "{api:?} {text:?}");
        }
    }
}

#[test]
fn thinking_is_no_part_of_an_answer_and_json_loses_its_wrappings() {
    let text = "<think>Hmm.</think>\nHere: {\"z\": 1, \"a\": 2}";
    let structured = Conversation { output_schema: Some(Schema::any_object()), ..asking() };
    for api in APIS {
        assert_eq!(read(api, &asking(), &says(api, Some(text))).unwrap().text, r#"Here: {"z": 1, "a": 2}"#);
        assert_eq!(read(api, &structured, &says(api, Some(text))).unwrap().text, r#"{"z":1,"a":2}"#);
    }
}

#[test]
fn the_schema_itself_is_no_answer_even_where_it_fits() {
    let schema = json!({"type": "object", "properties": {"mood": {"type": "string"}}});
    let echo = says(Openai, Some(&schema.to_string()));
    let conversation = Conversation { output_schema: Some(schema.try_into().unwrap()), ..asking() };
    assert!(read(Openai, &conversation, &echo).unwrap_err().bad_sample);
}

#[test]
fn a_call_that_the_server_left_in_the_text_is_no_answer() {
    let stray = "Looking.\n<tool_call>\n{\"name\": \"find\", \"arguments\": {}}\n</tool_call>";
    let fenced = "```json\n{\"name\": \"find\", \"arguments\": {}}\n```";
    let written = [stray, fenced, r#"{"name": "find", "parameters": {"n": 1}}"#];
    for (api, stray) in APIS.into_iter().flat_map(|api| written.map(|stray| (api, stray))) {
        assert!(read(api, &offering(json!({})), &says(api, Some(stray))).unwrap_err().bad_sample);
        assert_eq!(read(api, &asking(), &says(api, Some(stray))).unwrap().text, stray);
    }
}

#[test]
fn a_call_is_read_kindly_where_its_meaning_is_plain() {
    let of = |kind| json!({"type": kind});
    let conversation = offering(json!({"properties": {"n": of("number"), "list": of("array"), "id": of("string")}}));
    let cases = [
        ("functions.find", json!({"n": "5", "list": "[1]", "id": "7"}), json!({"n": 5, "list": [1], "id": "7"})),
        ("find<|channel|>commentary", json!("{'n': 5,}"), json!({"n": 5})),
        (" find", json!({"n": "five"}), json!({"n": "five"})),
    ];
    for (name, args, meant) in cases {
        for api in APIS {
            let call = read(api, &conversation, &calls(api, name, args.clone())).unwrap().calls.remove(0);
            assert_eq!((&*call.name, &call.args.to_value()), ("find", &meant), "{api:?}");
        }
    }
}

#[test]
fn a_model_is_shown_the_arguments_that_could_not_be_read() {
    let response = altered(Openai, &[("/choices/0/message/tool_calls/1/function/arguments", json!("{to: me"))]);
    let sent = history(Openai, &after(Openai.wire().answer(&response).unwrap(), Some(MODEL)));
    assert_eq!(sent[0]["tool_calls"][1]["function"]["arguments"], "{}");
    assert_eq!(sent[0]["reasoning_details"][0]["data"], "SIGNED");
    assert_eq!(sent[2]["content"], "Error: no. You sent: {to: me");
}

#[test]
fn a_name_that_an_api_refuses_is_shown_as_another_and_comes_back_as_written() {
    let page = json!({"properties": {"ids[]": {}, "n": {"$ref": "#/properties/$top"}}});
    let written = json!({"properties": {"$top": {"type": "integer"}, "_top": {}, "page": page}, "required": ["$top"]});
    let mut conversation = offering(written.clone());
    assert_eq!(shown(Openai, &conversation)["properties"], written["properties"]);

    for api in [Anthropic, Gemini] {
        let schema = shown(api, &conversation);
        let first = |schema: &Value| schema["properties"].as_object().unwrap().keys().next().unwrap().clone();
        let (top, ids) = (first(&schema), first(&schema["properties"]["page"]));
        assert!(top.starts_with("_top_") && ids.starts_with("ids___"), "{schema}");
        assert_eq!(schema["required"], json!([top]));
        assert_eq!(schema["properties"][&top]["description"], "Stands for `$top`.");
        assert_eq!(schema["properties"]["page"]["properties"]["n"]["$ref"], format!("#/properties/{top}"));

        let args = json!({&top: 5, "_top": 6, "page": {&ids: [7]}});
        let answer = read(api, &conversation, &calls(api, "find", args.clone())).unwrap();
        assert_eq!(answer.calls[0].args.to_string(), r#"{"$top":5,"_top":6,"page":{"ids[]":[7]}}"#);
        conversation.messages = after(answer, None).messages;
        assert!(json!(history(api, &conversation)).to_string().contains(&args.to_string()));
    }
}

#[test]
fn an_older_draft_is_shown_as_the_present_one_in_the_order_written() {
    let pair = json!({"type": "array", "items": [{"type": "number"}], "additionalItems": false});
    let properties = json!({"z": pair, "m": {"pattern": "^\\p{L}+$"}, "a": {"$ref": "#/properties/z/items/0"}});
    let conversation =
        offering(json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties}));
    let pair = json!({"type": "array", "prefixItems": [{"type": "number"}], "items": {}, "maxItems": 1});
    let properties = json!({"z": pair, "m": {}, "a": {"$ref": "#/properties/z/prefixItems/0"}});
    for api in APIS {
        assert_eq!(
            shown(api, &conversation).to_string(),
            json!({"properties": properties, "type": "object"}).to_string()
        );
    }
}

#[test]
fn reasoning_that_is_only_an_id_goes_back_only_where_responses_are_stored() {
    let response = altered(OpenaiResponses, &[("/output/0/encrypted_content", Value::Null)]);
    let mut conversation = after(OpenaiResponses.wire().answer(&response).unwrap(), Some(MODEL));
    let sent = body(OpenaiResponses, &conversation).to_string();
    assert!(!sent.contains("rs_1") && !sent.contains("fc_1"), "{sent}");

    conversation.params.insert("store".into(), true.into());
    let sent = body(OpenaiResponses, &conversation);
    assert_eq!((&sent["store"], &sent["input"][1]["id"]), (&json!(true), &json!("rs_1")));
}
