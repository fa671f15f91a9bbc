//! How long the gateway and a webhook take to answer, at a steady rate.

use std::time::Duration;

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, RequestBuilder};
use sha2::Sha256;

use crate::bare;
use crate::load::{client, paced, send};
use crate::report::Target::AtMost;
use crate::report::{Row, milliseconds, percentile};
use crate::rig::{Daemon, ROWS, Rig, SECRET, until};
use crate::world::{self, World};

/// For each side, after one more to warm up.
const SECONDS: usize = 10;

pub async fn gateway(world: &World) -> Result<Vec<Row>> {
    let (rig, proxy, client) = (Rig::new(world, "")?, bare::proxy(world)?, client().build()?);
    let daemon = rig.serve().await?;
    let call = |url: &str, order| {
        let request = client.post(format!("{url}/gateway/instant/chat/completions"));
        request.bearer_auth(SECRET).json(&world::first_request(order))
    };
    let [ours, bare] = p99s([&daemon.url().await?, &proxy.url], 1000, call).await?;
    Ok(vec![Row::new("A gateway call at 1,000 a second, p99", ours, "ms", AtMost(2.0)).against("bare proxy", bare)])
}

pub async fn webhook(world: &World) -> Result<Vec<Row>> {
    const PER_SECOND: u32 = 500;
    let (handler, client) = (bare::webhook()?, client().build()?);
    let delivery = |url: &str, order| delivery(&client, url, order);
    let mut rows = Vec::new();
    for (measure, state) in [
        ("A webhook's answer at 500 a second, p99, while its jobs run", "done"),
        ("A webhook's answer at 500 a second, p99, while its jobs wait", "queued"),
    ] {
        let rig = Rig::new(world, "")?;
        let daemon = rig.serve().await?;
        if state == "queued" {
            rig.run(&["provider", "pause", "instant"]).await?;
        }
        let [ours, bare] = p99s([&daemon.url().await?, &handler.url], PER_SECOND, delivery).await?;
        let sent = (SECONDS + 1) * PER_SECOND as usize;
        until("a job for each delivery", async || Ok(daemon.jobs(state).await? == sent)).await?;
        rows.push(Row::new(measure, ours, "ms", AtMost(2.0)).against("bare handler", bare));
    }
    Ok(rows)
}

pub async fn behind_batch(world: &World) -> Result<Vec<Row>> {
    const SIZE: usize = 1_000_000;
    let rig = Rig::new(world, "")?;
    let daemon = rig.serve().await?;
    rig.write_rows(SIZE)?;
    rig.run(&["provider", "pause", "instant"]).await?;
    let deliver = waits(&daemon, async || Ok(daemon.jobs("queued").await? > SIZE));
    let ((), waits) = tokio::try_join!(rig.run(&["submit", "instant", "--file", ROWS, "--json"]), deliver)?;
    let longest = waits.iter().copied().fold(0.0, f64::max);
    Ok(vec![
        Row::new("A webhook's answer while 1,000,000 rows come in, p99", percentile(waits, 99), "ms", AtMost(100.0)),
        Row::stated("The slowest of those", longest, "ms"),
    ])
}

/// Of webhooks that are delivered one after another, in milliseconds.
pub async fn waits(daemon: &Daemon, is_over: impl AsyncFn() -> Result<bool>) -> Result<Vec<f64>> {
    let (client, url, mut waits) = (client().build()?, daemon.url().await?, Vec::new());
    loop {
        waits.push(milliseconds(send(delivery(&client, &url, waits.len()))).await?);
        if is_over().await? {
            return Ok(waits);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn delivery(client: &Client, url: &str, order: usize) -> RequestBuilder {
    let body = world::input(order).to_string();
    let signer = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).expect("HMAC takes a key of any length");
    let signature = hex::encode(signer.chain_update(&body).finalize().into_bytes());
    let request = client.post(format!("{url}/hooks/github")).header("content-type", "application/json");
    request.header("x-github-event", "push").header("x-hub-signature-256", format!("sha256={signature}")).body(body)
}

/// The servers take turns of a second, so that a slow spell of the machine falls on both.
async fn p99s(urls: [&str; 2], per_second: u32, request: impl Fn(&str, usize) -> RequestBuilder) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for second in 0..=SECONDS {
        for (url, times) in urls.iter().zip(&mut times) {
            let orders = second * per_second as usize..(second + 1) * per_second as usize;
            let took = paced(per_second, orders.map(|order| request(url, order))).await?;
            if second > 0 {
                times.extend(took);
            }
        }
    }
    Ok(times.map(|times| percentile(times, 99)))
}
