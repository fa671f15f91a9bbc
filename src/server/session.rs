//! Signing a browser in to the console, and out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use axum::Json;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::extract::Body;
use super::view::ConsoleLink;
use super::{ApiError, Shared, browser};
use crate::host::passes::TICKET_LIFE;
use crate::host::{Caller, Host};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Ticket(String),
    Token(String),
}

pub async fn read(State(host): Shared, head: Parts) -> Result<Response, ApiError> {
    browser::check(&host, &head)?;
    describe(&host, browser::session(&host, &head).await?.as_deref()).await
}

pub async fn sign_in(State(host): Shared, head: Parts, Body(proof): Body<Proof>) -> Result<Response, ApiError> {
    browser::check(&host, &head)?;
    let secret = match proof {
        // A ticket is too long to guess and so skips the brake: whoever has the socket gets in even during an attack.
        Proof::Ticket(ticket) => host.redeem_ticket(&ticket).await?.ok_or_else(|| {
            ApiError::unauthorized("this link has been used, or is too old; `rienda console` prints a new one")
        })?,
        Proof::Token(token) => by_token(&host, token.trim()).await?,
    };
    let cookie = browser::cookie(&host, &head, &secret).await?;
    Ok(([(SET_COOKIE, cookie)], describe(&host, Some(&secret)).await?).into_response())
}

async fn by_token(host: &Host, token: &str) -> Result<String, ApiError> {
    let turn = host.brake.turn().await;
    let is_operator = host.loaded().callers.by_token(token).map(Caller::is_operator);
    drop(turn);
    match is_operator {
        Some(true) => Ok(host.begin_session(token).await?),
        Some(false) => Err(ApiError::forbidden(
            "this token is not an operator's; use that of a client with `operator = true`, or run `rienda console`",
        )),
        None => {
            host.brake.note_wrong().await;
            Err(ApiError::unauthorized("this token is not known"))
        }
    }
}

pub async fn sign_out(State(host): Shared, head: Parts) -> Result<Response, ApiError> {
    browser::check(&host, &head)?;
    if let Some(secret) = browser::session(&host, &head).await? {
        host.end_session(&secret).await?;
    }
    Ok(([(SET_COOKIE, browser::cookie(&host, &head, "").await?)], describe(&host, None).await?).into_response())
}

async fn describe(host: &Host, secret: Option<&str>) -> Result<Response, ApiError> {
    let caller = match secret {
        Some(secret) => host.session(secret).await?,
        None => None,
    };
    let session = json!({
        "signed_in": caller.is_some(),
        "client": caller.as_ref().and_then(Caller::client),
        "takes_tokens": host.loaded().callers.operators().next().is_some(),
    });
    Ok(([(CACHE_CONTROL, "no-store")], Json(session)).into_response())
}

/// The ticket is in the fragment, which reaches no log and no chat app's preview.
pub async fn link(State(host): Shared) -> Result<Json<ConsoleLink>, ApiError> {
    let unopened = |error| ApiError::unavailable(format!("cannot open a loopback port: {error}"));
    let mut address = match host.listen {
        Some(address) => address,
        None => host.spare_port.open().await.map_err(unopened)?,
    };
    address.set_ip(match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    });
    let (page, settings) = (format!("console/#ticket={}", host.issue_ticket().await?), host.engine.settings());
    let local_url = format!("http://{address}/{page}");
    let public = settings.public_url.as_ref().filter(|_| host.listen.is_some()).map(|base| format!("{base}/{page}"));
    Ok(Json(ConsoleLink {
        url: public.unwrap_or(local_url.clone()),
        local_url,
        until: host.engine.now() + TICKET_LIFE,
    }))
}
