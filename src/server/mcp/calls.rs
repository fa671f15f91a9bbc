//! `tools/call`, with the rights that the same caller has on the other routes.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use rienda_actors::job::{Command, JobId, Sender};
use rienda_actors::json::Json;
use rienda_actors::store::Group;

use super::rpc::{self, Code, Request};
use super::tools::{self, CANCEL, WAIT};
use super::waiting::{PATIENCE, Wait};
use crate::host::{Caller, Host, Offer};
use crate::server::view::Submit;
use crate::server::{ApiError, jobs};

pub async fn call(host: Arc<Host>, caller: &Caller, sender: &Sender, request: Request) -> Response {
    let (name, arguments) =
        (request.text("name").unwrap_or_default(), request.params.get("arguments").unwrap_or_default());
    let wait = match &*name {
        _ if !arguments.is_object() && !arguments.is_null() => {
            Err(ApiError::bad_request("`arguments` must be an object"))
        }
        WAIT => wait_again(&host, caller, &arguments).await,
        CANCEL => cancel(&host, caller, sender, &arguments).await,
        _ => match host.loaded().offers(caller).into_iter().find(|offer| offer.name == name) {
            Some(offer) => start(&host, caller, offer, arguments).await,
            None => {
                return rpc::respond(
                    StatusCode::OK,
                    request.error(Code::BadParams, "there is no such tool for this token"),
                );
            }
        },
    };
    match wait {
        Ok(wait) => wait.respond(host, request),
        Err(refusal) => rpc::respond(StatusCode::OK, request.result(&tools::failure(&refusal.1.message))),
    }
}

async fn start(host: &Host, caller: &Caller, offer: Offer, arguments: Json) -> Result<Wait, ApiError> {
    let input = tools::input(&offer, arguments).map_err(ApiError::bad_request)?;
    let submit = Submit {
        task: offer.name,
        input,
        key: None,
        thread: None,
        priority: None,
        model: None,
        run_at: None,
        tier: None,
    };
    let (job, _) = jobs::accept(host, caller, submit).await?;
    Ok(Wait { job, patience: PATIENCE, ends_when_held: true, is_cancelling: false })
}

/// Keeps waiting while the job is held, since the assistant knows that already and would only ask again at once.
async fn wait_again(host: &Host, caller: &Caller, arguments: &Json) -> Result<Wait, ApiError> {
    let job = own_job(host, caller, arguments).await?;
    host.engine.invite(&Group::Job(job.clone())).await?;
    let asked = arguments.get("timeout").and_then(|it| Duration::try_from_secs_f64(it.text().parse().ok()?).ok());
    Ok(Wait { job, patience: asked.unwrap_or(PATIENCE).min(PATIENCE), ends_when_held: false, is_cancelling: false })
}

async fn cancel(host: &Host, caller: &Caller, sender: &Sender, arguments: &Json) -> Result<Wait, ApiError> {
    let job = own_job(host, caller, arguments).await?;
    host.desk.command(&job, &Command::Cancel, sender).await?;
    Ok(Wait { job, patience: PATIENCE, ends_when_held: true, is_cancelling: true })
}

async fn own_job(host: &Host, caller: &Caller, arguments: &Json) -> Result<JobId, ApiError> {
    let id = arguments.get("id").ok_or_else(|| ApiError::bad_request("`id` is missing"))?;
    let id = JobId::from(rienda_actors::json::clip(&id.text(), 80));
    match caller.confined_to() {
        Some(client) => host.desk.check_owner(&id, client).await?,
        None => drop(host.desk.job(&id).await?),
    }
    Ok(id)
}
