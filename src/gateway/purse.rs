//! What a client, or anyone under a budget, may send: model calls, token counts and lists of models.

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use rienda_actors::extent::Extent;
use rienda_actors::{Till, json};

use super::call::{Call, split_path};
use super::refusal::Refusal;
use crate::models::{Author, Purpose};

/// Refuses what could spend past a budget or reach another client's data, and has the worst cost of the rest worked
/// out.
pub fn vet(till: &mut Till, call: &Call, head: &Parts) -> Result<(), Refusal> {
    if till.payer().client.is_none() && !till.has_budget() {
        return Ok(());
    }
    let (path, Author::Client(purpose)) = (split_path(head.uri.path()).1, call.request.author) else { return Ok(()) };
    let is_overridden = head.headers.keys().any(|name| name.as_str().contains("method"));
    if is_overridden || !is_allowed(&head.method, path, purpose) {
        let message = "for a client, and under a budget, only model calls, token counts and lists of models pass";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let Some(model) = call.lane.as_ref().filter(|_| till.has_budget()) else { return Ok(()) };
    let body = &call.request.body;
    let extent = json::read(body).map_err(|_| "its body is not a JSON object".to_owned()).and_then(|fields| {
        // Azure picks the model by the path, whatever the body says.
        if segment_after(path, "deployments").is_some_and(|deployment| deployment != model.model()) {
            return Err("its `model` must be the deployment in its path".into());
        }
        Extent::of_body(&fields, body.len())
    });
    let is_wordless = purpose == Some(Purpose::Assess) && !path.ends_with("/compact");
    let extent = if is_wordless { extent.map(Extent::without_output) } else { extent };
    till.quote(model, extent).map_err(|why| Refusal::for_budget(why, None).with_status(StatusCode::BAD_REQUEST))
}

fn segment_after<'a>(path: &'a str, segment: &str) -> Option<&'a str> {
    path.split('/').skip_while(|it| !it.eq_ignore_ascii_case(segment)).nth(1)
}

/// Paths are recognised by their ending, so one must hold no character at which a server might cut it short.
fn is_allowed(method: &Method, path: &str, purpose: Option<Purpose>) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._:@-".contains(&byte));
    let resource = path.split('/').find(|segment| !segment.starts_with("v1") && !["api", "openai"].contains(segment));
    is_plain
        && if method == Method::GET { resource == Some("models") } else { method == Method::POST && purpose.is_some() }
}
