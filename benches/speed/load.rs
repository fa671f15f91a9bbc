//! Sends requests.

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::Bytes;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use tokio::task::JoinSet;

use crate::report::milliseconds;

pub fn client() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(60))
}

/// A refusal is quick, so it must never count as an answer.
pub async fn send(request: RequestBuilder) -> Result<Bytes> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.bytes().await?);
    ensure!(status.is_success(), "a request got {status}: {}", String::from_utf8_lossy(&body));
    Ok(body)
}

/// Keeps to the rate however slow the answers are. Returns the milliseconds that each took.
pub async fn paced(per_second: u32, requests: impl Iterator<Item = RequestBuilder>) -> Result<Vec<f64>> {
    let (mut ticks, mut sent) = (tokio::time::interval(Duration::from_secs(1) / per_second), JoinSet::new());
    for request in requests {
        ticks.tick().await;
        sent.spawn(milliseconds(send(request)));
    }
    sent.join_all().await.into_iter().collect()
}
