//! OpenAI Responses.

use reqwest::Url;
use rienda_actors::conversation::{Answer, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::billing::itemised;
use super::chat::{Chat, openai_url};
use super::ending::{cut_short, declined, no_answer, unfinished};
use super::files::{Attachment, content};
use super::history::{Call, Entry, Replay};
use super::{Milestone, Options, Purpose, Request, Said, Vendor, Wire, asked_call, items, number, unless_empty};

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
        let is_stored = conversation.params.get("store") == Some(&Value::Bool(true));
        for (index, entry) in request.history(super::Api::OpenaiResponses, API).into_iter().enumerate() {
            match entry {
                Entry::User(text, files) => input.push(json!({"role": "user", "content": with_files(text, &files)})),
                Entry::Assistant(text) => input.push(assistant(text, index)),
                Entry::Turn(turn) => {
                    let result = |it: &Call| json!({"type": "function_call_output", "call_id": it.id, "output": with_files(&it.result_text(), &it.files)});
                    let raw = turn.raw.filter(|raw| is_stored || !items(raw).any(is_only_a_reference));
                    input.extend(raw.map_or_else(|| rebuilt(&turn, index), |raw| mended(raw, &turn)));
                    input.extend(turn.calls.iter().map(result));
                }
            }
        }
        // Strict mode is the default here, and would make every optional argument required.
        let tools = request.tools(API).map(|(name, description, parameters)| {
            json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
        });
        json!({
            "model": request.model.model(),
            "instructions": conversation.system,
            "input": input,
            "tools": unless_empty(tools.collect()),
            "max_output_tokens": conversation.max_tokens,
            // Every request carries its whole history, so the provider need keep no copy of it.
            "store": false,
        })
    }

    fn answer(&self, body: &Value) -> Result<Answer, Fault> {
        let output = &body["output"];
        match body["status"].as_str() {
            Some("incomplete") => {
                let reason = body["incomplete_details"]["reason"].as_str().unwrap_or("max_output_tokens");
                return Err(unfinished(reason).unwrap_or_else(|| no_answer(reason)));
            }
            Some(status) if status != "completed" => return Err(no_answer(&format!("its status is {status}"))),
            None if body.get("status").is_some() => return Err(no_answer("it has no status, so it may not be whole")),
            _ if !output.is_array() => return Err(no_answer("it is not a response; check `base_url` and `api`")),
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
        let call = |item: &Value| asked_call(&item["call_id"], &item["name"], &item["arguments"]);
        let calls = of_type("function_call").map(call).collect::<Result<_, _>>()?;
        let text = parts().filter_map(|part| part["text"].as_str()).collect();
        Ok(Answer { text, calls, unfinished: false, api: API.into(), raw: output.clone() })
    }

    fn usage(&self, body: &Value) -> Option<(Usage, u64)> {
        let usage = body.get("usage")?;
        let counted = Usage::new(number(usage.get("input_tokens")?), number(&usage["output_tokens"]));
        let details = &usage["input_tokens_details"];
        let counted = counted.with_cache(number(&details["cached_tokens"]), number(&details["cache_write_tokens"]));
        Some((itemised(counted, usage), 0))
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

fn with_files(text: &str, files: &[Attachment]) -> Value {
    content(text, "input_text", files.iter().map(Attachment::responses))
}

/// The API's schema requires every one of these fields, and vLLM enforces that. Some servers refuse the short form.
fn assistant(text: &str, index: usize) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({"type": "message", "id": format!("msg_{index}"), "status": "completed", "role": "assistant", "content": content})
}

fn function_call(id: &str, name: &str, args: &Value) -> Value {
    json!({"type": "function_call", "call_id": id, "name": name, "arguments": args.to_string()})
}

/// Reasoning that came as a bare id, which names nothing when the response is not stored.
fn is_only_a_reference(item: &Value) -> bool {
    let is_sealed = item["encrypted_content"].as_str().is_some_and(|sealed| !sealed.is_empty());
    item["type"] == "reasoning" && !is_sealed && items(&item["content"]).next().is_none()
}

fn mended(raw: &Value, turn: &Replay) -> Vec<Value> {
    let mut output: Vec<_> = items(raw).cloned().collect();
    // Reasoning is refused without the item that it led to.
    while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
    for (item, call) in output.iter_mut().filter(|item| item["type"] == "function_call").zip(&turn.calls) {
        item["call_id"] = json!(call.id);
        call.mend_text(item);
    }
    output
}

fn rebuilt(turn: &Replay, index: usize) -> Vec<Value> {
    let calls = turn.calls.iter().map(|call| function_call(&call.id, &call.name, &call.args));
    turn.text.map(|text| assistant(text, index)).into_iter().chain(calls).collect()
}
