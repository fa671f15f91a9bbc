//! Structured output and cache marks.

use super::*;

const PLACES: [&str; 4] = [
    "/response_format/json_schema/schema",
    "/text/format/schema",
    "/output_config/format/schema",
    "/generationConfig/responseJsonSchema",
];

fn sent_to(base_url: &str, api: Api, conversation: &Conversation) -> Value {
    let (model, base_url) = (&"p/claude".parse().unwrap(), &base_url.parse().unwrap());
    let request = Request { model, base_url, options: &Options::default(), conversation, files: &Default::default() };
    let mut body = api.wire().body(&request);
    api.ask_for_schema(&request, &mut body);
    api.ask_for_caching(&request, &mut body);
    request.with_params(body)
}

fn sent(api: Api, conversation: &Conversation) -> Value {
    sent_to("http://localhost", api, conversation)
}

fn enforced(body: &Value) -> Option<Value> {
    PLACES.iter().find_map(|place| body.pointer(place)).cloned()
}

fn wanting(schema: Value) -> Conversation {
    Conversation { output_schema: Some(schema.try_into().unwrap()), ..asking() }
}

fn holding(property: Value) -> Value {
    json!({"properties": {"a": property}, "required": ["a"]})
}

#[test]
fn each_format_gets_a_closed_schema_in_the_order_written() {
    let conversation = wanting(json!({
        "$defs": {"Mood": {"enum": ["good", "bad"]}},
        "properties": {"why": {"type": "string", "maxLength": 9}, "mood": {"$ref": "#/$defs/Mood", "description": "D"}},
        "required": ["mood", "why"],
    }));
    let expected = json!({
        "type": "object",
        "properties": {"why": {"type": "string"}, "mood": {"type": "string", "enum": ["good", "bad"], "description": "D"}},
        "required": ["why", "mood"],
        "additionalProperties": false,
    });
    for (api, place) in APIS.into_iter().zip(PLACES) {
        assert_eq!(sent(api, &conversation).pointer(place).unwrap().to_string(), expected.to_string());
    }
    assert_eq!(sent(OpenaiResponses, &conversation)["text"]["format"]["strict"], true);
}

#[test]
fn each_format_gets_only_the_bounds_that_it_knows() {
    let conversation = wanting(holding(json!({"type": "integer", "minimum": 1, "multipleOf": 2, "default": 2})));
    let kept = APIS.map(|api| enforced(&sent(api, &conversation)).unwrap()["properties"]["a"].take());
    let all = json!({"type": "integer", "minimum": 1, "multipleOf": 2});
    assert_eq!(kept, [all.clone(), all, json!({"type": "integer"}), json!({"type": "integer", "minimum": 1})]);
}

#[test]
fn an_optional_property_stays_optional() {
    let optional = |count| {
        let properties: serde_json::Map<_, _> = (0..count).map(|it| (format!("p{it}"), json!({"enum": [1]}))).collect();
        wanting(json!({"properties": properties}))
    };
    let format = sent(Openai, &optional(1))["response_format"]["json_schema"].take();
    assert_eq!((&format["strict"], &format["schema"]["required"]), (&json!(false), &json!([])));
    assert_eq!([24, 25].map(|count| enforced(&sent(Anthropic, &optional(count))).is_some()), [true, false]);
}

#[test]
fn a_schema_that_closing_would_change_is_sent_only_on_demand_and_as_written() {
    let text = json!({"type": "string"});
    for schema in [
        text.clone(),
        json!({"type": "object", "properties": {}}),
        json!({"properties": {"a": text}, "required": ["a", "b"]}),
        json!({"properties": {"a": text}, "additionalProperties": text}),
        json!({"properties": {"a": text}, "allOf": [{"required": ["b"]}]}),
        json!({"properties": {"a": text}, "anyOf": [holding(text.clone())]}),
        holding(json!({})),
        holding(json!({"type": "object"})),
        holding(json!({"type": "array"})),
        holding(json!({"type": "array", "items": {"$ref": "#"}})),
    ] {
        for api in APIS {
            assert_eq!(enforced(&sent(api, &wanting(schema.clone()))), None, "{schema}");
            let demanded = Conversation { structured: Some(true), ..wanting(schema.clone()) };
            assert_eq!(enforced(&sent(api, &demanded)).as_ref(), Some(&schema));
        }
    }
}

#[test]
fn beside_tools_a_server_that_only_imitates_openai_gets_no_schema_unless_the_agent_says_so() {
    let plain = Conversation { tools: offering(json!({})).tools, ..wanting(holding(json!({"type": "string"}))) };
    let gets = |url, structured| {
        APIS.map(|api| enforced(&sent_to(url, api, &Conversation { structured, ..plain.clone() })).is_some())
    };
    assert_eq!(gets("http://localhost", None), [false, false, true, true]);
    assert_eq!(gets("http://localhost", Some(true)), [true; 4]);
    assert_eq!(gets("https://api.openai.com/v1", None), [true; 4]);
    assert_eq!(gets("https://api.openai.com/v1", Some(false)), [false; 4]);
}

#[test]
fn params_that_choose_a_format_or_marks_are_sent_as_if_rienda_had_none() {
    for (api, params) in [
        (Openai, json!({"response_format": {"type": "json_object"}})),
        (OpenaiResponses, json!({"text": {"format": {"type": "text"}}})),
        (Anthropic, json!({"output_config": {"format": {}}, "cache_control": {"type": "ephemeral", "ttl": "1h"}})),
        (Anthropic, json!({"output_format": {}, "tools": [{"name": "search", "cache_control": {}}]})),
        (Gemini, json!({"generationConfig": {"responseMimeType": "application/json"}})),
    ] {
        let conversation = Conversation {
            params: params.as_object().unwrap().clone(),
            system: Some("Be brief.".into()),
            shares_system: true,
            ..wanting(holding(json!({"type": "string"})))
        };
        let mut expected = body(api, &conversation);
        expected.get_mut("model").into_iter().for_each(|model| *model = json!("claude"));
        assert_eq!(sent(api, &conversation), expected);
    }
}

#[test]
fn only_what_will_be_sent_again_is_marked() {
    let marks = |shares_system, is_continued, base: Conversation| {
        let conversation = Conversation { system: Some("Be brief.".into()), shares_system, is_continued, ..base };
        let marked = sent(Anthropic, &conversation);
        assert_eq!(marked["messages"], body(Anthropic, &conversation)["messages"]);
        ["/tools/0", "/system/0", ""].map(|place| marked.pointer(&format!("{place}/cache_control")).is_some())
    };
    assert_eq!(marks(true, false, asking()), [false, true, false], "rows that share a system prompt");
    assert_eq!(marks(false, false, asking()), [false; 3], "rows that share nothing");
    assert_eq!(marks(true, true, asking()), [false, true, true], "a chat");
    assert_eq!(marks(true, false, offering(json!({}))), [false, true, true]);
    assert_eq!(marks(false, false, offering(json!({}))), [true, false, true]);
}

#[test]
fn claude_is_marked_through_openrouter_and_other_servers_see_no_mark() {
    let conversation = Conversation { system: Some("Be brief.".into()), shares_system: true, ..asking() };
    let system = |url| sent_to(url, Openai, &conversation)["messages"][0]["content"].take();
    assert_eq!(system("https://openrouter.ai/api/v1")[0]["cache_control"], json!({"type": "ephemeral"}));
    assert_eq!(system("http://localhost"), "Be brief.");
}
