//! OpenAI Responses.

use reqwest::Url;
use rienda_actors::conversation::{Answer, AskedCall, Message, Turn, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::chat::{Chat, openai_url};
use super::{
    Milestone, Options, Purpose, Request, Said, Vendor, Wire, arguments, as_object, cut_short, declined, items,
    no_answer, non_empty, number, parameters, result_text, unless_empty,
};

const API: &str = "openai-responses";

pub struct Responses;

impl Wire for Responses {
    fn vendor(&self) -> Vendor {
        Vendor {
            paths: &[
                ("/responses", Purpose::Answer),
                ("/responses/compact", Purpose::Assess),
                ("/responses/input_tokens", Purpose::CountTokens),
            ],
            streamed_usage: &["/response/usage"],
            ..Chat.vendor()
        }
    }

    fn headers(&self, key: Option<&str>, options: &Options) -> Vec<(&'static str, String)> {
        Chat.headers(key, options)
    }

    fn url(&self, request: &Request) -> Url {
        openai_url(request, &["responses"])
    }

    fn body(&self, request: &Request) -> Value {
        let conversation = request.conversation;
        let mut input = Vec::new();
        for (index, message) in conversation.messages.iter().enumerate() {
            match message {
                Message::User(text) => input.push(json!({"role": "user", "content": text})),
                Message::Assistant(text) => input.push(assistant(text, index)),
                Message::Turn(turn) => {
                    let ids = request.call_ids(turn, API, index);
                    input.extend(
                        request
                            .raw(turn, API)
                            .map_or_else(|| rebuilt(turn, &ids, index), |raw| items(raw).cloned().collect()),
                    );
                    let results = ids.iter().zip(&turn.results);
                    input.extend(results.map(
                        |(id, it)| json!({"type": "function_call_output", "call_id": id, "output": result_text(it)}),
                    ));
                }
            }
        }
        // Strict mode is the default here, and would make every optional argument required.
        let tools = conversation.tools.iter().map(|(name, tool)| {
            json!({"type": "function", "name": name, "description": tool.description, "parameters": parameters(tool), "strict": false})
        });
        json!({
            "model": request.model.model(),
            "instructions": conversation.system,
            "input": input,
            "tools": unless_empty(tools.collect()),
            "max_output_tokens": conversation.max_tokens,
        })
    }

    fn answer(&self, body: &Value) -> Result<Answer, Fault> {
        let output = &body["output"];
        match body["status"].as_str() {
            Some("incomplete") => {
                return Err(match body["incomplete_details"]["reason"].as_str() {
                    Some("content_filter") => declined("its content filter stopped the answer"),
                    Some("max_output_tokens" | "max_tokens") | None => cut_short(),
                    Some(reason) => no_answer(reason),
                });
            }
            Some(status) if status != "completed" => return Err(no_answer(&format!("its status is {status}"))),
            _ if items(output).any(|item| item["status"] == "incomplete") => return Err(cut_short()),
            _ => {}
        }
        let of_type = |kind: &'static str| items(output).filter(move |item| item["type"] == kind);
        // Commentary is what the model says on its way to the answer.
        let has_final = of_type("message").any(|message| message["phase"] == "final_answer");
        let messages = || of_type("message").filter(|message| !(has_final && message["phase"] == "commentary"));
        let parts = || messages().flat_map(|message| items(&message["content"]));
        if let Some(refusal) = parts().find_map(|part| part["refusal"].as_str()) {
            return Err(declined(refusal));
        }
        let call = |item: &Value| {
            let (id, name) = non_empty(&item["call_id"])
                .zip(non_empty(&item["name"]))
                .ok_or_else(|| no_answer("a call has no name or id"))?;
            Ok(AskedCall { id: Some(id), name, args: arguments(&item["arguments"]) })
        };
        let calls: Vec<_> = of_type("function_call").map(call).collect::<Result<_, Fault>>()?;
        if calls.is_empty() && of_type("message").next().is_none() {
            return Err(no_answer("it has no message and no call; check `base_url` and `api`"));
        }
        let text = parts().filter_map(|part| part["text"].as_str()).collect();
        Ok(Answer { text, calls, unfinished: false, api: API.into(), raw: output.clone() })
    }

    fn usage(&self, body: &Value) -> Option<(Usage, u64)> {
        let usage = body.get("usage")?;
        Some((
            Usage { input_tokens: number(usage.get("input_tokens")?), output_tokens: number(&usage["output_tokens"]) },
            0,
        ))
    }

    fn milestone(&self, event: &Value) -> Option<Milestone> {
        match event["type"].as_str()? {
            "response.created" | "response.in_progress" => Some(Milestone::Opened),
            "response.completed" | "response.incomplete" => Some(Milestone::Closed),
            _ => None,
        }
    }

    fn imitate(&self, said: &Said) -> Value {
        let calls = said.calls().map(|(id, name, args)| function_call(&id, name, args));
        let output: Vec<_> = said.text.iter().map(|text| assistant(text, 0)).chain(calls).collect();
        json!({"status": "completed", "output": output, "usage": said.usage})
    }

    fn error(&self, status: u16, code: Option<&str>, message: &str) -> Value {
        Chat.error(status, code, message)
    }
}

/// The API's schema requires every one of these fields, and vLLM enforces that. Some servers refuse the short form.
fn assistant(text: &str, index: usize) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({"type": "message", "id": format!("msg_{index}"), "status": "completed", "role": "assistant", "content": content})
}

fn function_call(id: &str, name: &str, args: &Value) -> Value {
    json!({"type": "function_call", "call_id": id, "name": name, "arguments": as_object(args).to_string()})
}

fn rebuilt(turn: &Turn, ids: &[String], index: usize) -> Vec<Value> {
    let text = Some(&turn.answer.text).filter(|text| !text.is_empty()).map(|text| assistant(text, index));
    let calls = turn.answer.calls.iter().zip(ids).map(|(call, id)| function_call(id, &call.name, &call.args));
    text.into_iter().chain(calls).collect()
}
