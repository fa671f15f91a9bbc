//! `/gateway/PROVIDER`: the user's own requests, unchanged, through the same lanes as jobs.

mod call;
mod exchange;
mod journal;
mod purse;
mod refusal;
mod relay;
mod upload;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use rienda_actors::budget::Payer;

use self::call::Call;
use self::journal::Journal;
use self::refusal::Refusal;
use self::relay::{Answer, Relay};
use crate::host::Host;
use crate::models::Api;
use crate::text::did_you_mean;

pub async fn handle(State(host): State<Arc<Host>>, request: Request) -> Response {
    let loaded = host.loaded();
    let (name, _) = call::split_path(request.uri().path());
    let api = loaded.config.file.providers.get(name).map_or(Api::Openai, |provider| provider.api);
    serve(&host, request).await.unwrap_or_else(|refusal| refusal.in_shape_of(api))
}

async fn serve(host: &Host, request: Request) -> Result<Response, Refusal> {
    let (loaded, (head, body)) = (host.loaded(), request.into_parts());
    let name = call::split_path(head.uri.path()).0.to_owned();
    let keys = call::keys(&head);
    let session = keys.iter().find_map(|key| loaded.sessions.by_key(key));
    let payer = match &session {
        Some(session) if session.providers.contains(&name) => session.link.payer.clone(),
        Some(_) => {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("`{name}` is not among this program's `providers`"),
            ));
        }
        None => match keys.iter().find_map(|key| loaded.callers.by_token(key)) {
            Some(caller) if caller.may_use(&name) => {
                Arc::new(Payer { client: caller.client().map(str::to_owned), ..Payer::default() })
            }
            Some(_) => return Err(Refusal::new(StatusCode::FORBIDDEN, "this is not among the client's `providers`")),
            None => {
                host.brake.note_wrong().await;
                let message = "the API key must be the `token` under [daemon] in Rienda's config, or a client's";
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
            }
        },
    };
    let provider = match loaded.providers.find(&name) {
        Some(Ok(provider)) => provider,
        Some(Err(why)) => {
            let message = format!("the provider `{name}` is disabled: {why}");
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        None => {
            let hint = did_you_mean(&name, loaded.config.file.providers.keys().map(String::as_str));
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no such provider; {hint}")));
        }
    };
    let call = Call::new(&name, provider, &head, upload::read(body, provider.max_wait).await?)?;
    let mut till = host.engine.till(payer, &name).await?;
    let journal = session.clone().filter(|_| head.method != Method::GET).map(|session| Journal::new(session, &call));
    if let Some(journal) = &journal
        && let Some(replayed) = journal.replay().await?
    {
        return Ok(replayed);
    }
    purse::vet(&mut till, &call, &head).inspect_err(|refusal| refusal.tell(session.as_deref()))?;
    let relay =
        Relay { engine: &host.engine, till: &till, provider, call: &call, program: session.as_deref(), journal };
    let answer = relay.run().await?;
    if let (Some(journal), Answer::Whole { response, usage: Some(usage) }) = (&relay.journal, &answer) {
        journal.keep(response, *usage).await?;
    }
    Ok(answer.into_response())
}
