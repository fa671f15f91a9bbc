//! Delivers the alerts that the store holds: the first of a topic at once, and a flood as a count.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rienda_actors::Engine;
use rienda_actors::alert::Alert;
use rienda_actors::time::{MINUTE, between};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Host, links};
use crate::config::file;
use crate::config::secret::Secrets;
use crate::http::{self, Broken};
use crate::tools::process::{self, Launcher};

/// Where hosts share the store, one of them delivers.
pub const DUTY: &str = "alerts";
/// The least time between two alerts of one topic.
const QUIET: Duration = MINUTE;
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(1);

pub enum Sink {
    Url(Url, HeaderMap),
    Command(Launcher, Vec<String>),
}

impl Sink {
    pub fn new(config: &file::Alerts, folder: PathBuf) -> Result<Self, String> {
        let secrets = &mut Secrets::default();
        Ok(match &config.url {
            Some(url) => Self::Url(
                http::parse_url(url.resolve(secrets)?.expose_secret())?,
                http::headers(&config.headers, secrets)?,
            ),
            None => Self::Command(Launcher::new(folder, &config.env)?, config.command.clone().unwrap_or_default()),
        })
    }

    async fn send(&self, alert: &Alert, count: u64, link: Option<String>) -> Result<(), String> {
        let mut body = json!(alert);
        let more = if count > 1 { format!(" (and {} more like it)", count - 1) } else { String::new() };
        let mut text = crate::text::printable(&format!("{}{more}", alert.text));
        if let Some(link) = link {
            // A chat shows only the text.
            text += &format!(". Or decide here: {link}");
            body["link"] = Value::String(link);
        }
        body["count"] = json!(count);
        match self {
            Self::Url(url, headers) => {
                body["text"] = Value::String(for_chat(&text));
                let request =
                    http::client(url, TIMEOUT)?.post(url.clone()).headers(headers.clone()).json(&body).timeout(TIMEOUT);
                let status = request.send().await.map_err(|error| Broken::new(error, TIMEOUT).fault.message)?.status();
                status.is_success().then_some(()).ok_or_else(|| format!("the URL answered {status}"))
            }
            Self::Command(launcher, words) => {
                body["text"] = Value::String(text);
                let ran = process::run(launcher.command(words), format!("{body}\n").into(), TIMEOUT, 0).await;
                let ran = ran.map_err(|error| format!("the command cannot start: {error}"))?;
                let said = launcher.secrets.redact(&String::from_utf8_lossy(&ran.stderr));
                ran.status
                    .filter(|status| status.success())
                    .map(drop)
                    .ok_or_else(|| format!("the command failed: {}", said.trim()))
            }
        }
    }
}

/// Slack reads `<!channel>` and `<url|label>` as markup, and a model may have written those. A lone
/// `&` is harmless, and stays so that a command can be copied.
fn for_chat(text: &str) -> String {
    text.replace('<', "&lt;").replace('>', "&gt;")
}

/// Returns once `stop` is cancelled, but never in the middle of a sending, which would then be made twice.
pub async fn deliver(host: &Host, stop: CancellationToken) {
    let (mut stored, mut reloaded, mut retry) = (host.engine.alerts(), host.reloads(), FIRST_RETRY);
    while !stop.is_cancelled() {
        let sent = send_due(host, QUIET).await;
        let pause = async {
            match sent {
                Ok(next) => {
                    retry = FIRST_RETRY;
                    tokio::select! {
                        _ = stored.changed() => {}
                        _ = reloaded.changed() => {}
                        () = tokio::time::sleep(next.unwrap_or(Duration::MAX)) => {}
                    }
                    // A flood is looked at a few times a second, and not once for each alert.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(why) => {
                    tracing::warn!(why, "cannot deliver an alert; it is kept, and will be sent again");
                    tokio::time::sleep(retry).await;
                    retry = (retry * 2).min(MINUTE);
                }
            }
        };
        stop.run_until_cancelled(pause).await;
    }
}

/// Sends what is pending, counts included, for a daemon that is about to stop and may not be back for a day.
/// `delivery_ended` is when [`deliver`] has returned.
pub async fn flush(host: &Host, delivery_ended: impl Future) {
    let sending = delivery_ended.then(|_| send_due(host, Duration::ZERO));
    if !matches!(tokio::time::timeout(Duration::from_secs(3), sending).await, Ok(Ok(_))) {
        tracing::warn!("some alerts were not delivered; the next start sends them");
    }
}

/// For an alert that the store cannot hold. Every host sends its own. Returns false if it must be sent again.
pub async fn send_now(host: &Host, alert: Alert) -> bool {
    let loaded = host.loaded();
    let Some(Ok(sink)) = &loaded.alerts else { return false };
    let sent = sink.send(&alert, 1, None).await;
    sent.inspect_err(|why| tracing::warn!(why, "cannot deliver an alert; it will be sent again")).is_ok()
}

/// Returns the time until the next is due.
async fn send_due(host: &Host, quiet: Duration) -> Result<Option<Duration>, String> {
    let (engine, loaded): (&Engine, _) = (&host.engine, host.loaded());
    // While the sink lacks a secret, alerts stay in the store.
    let Ok(sink) = loaded.alerts.as_ref().map(Result::as_ref).transpose() else { return Ok(None) };
    if !engine.leads(DUTY) {
        return Ok(None);
    }
    let (mut next, mut failure) = (None::<Duration>, None);
    for unsent in engine.store().unsent_alerts().await.map_err(|error| error.to_string())? {
        // A last sending that lies in the future was timed by a clock that was ahead, and is ignored.
        let (now, soon) = (engine.now(), engine.now() + quiet);
        let wait =
            unsent.last_sent.filter(|last| *last <= soon).map_or(Duration::ZERO, |last| between(now, last + quiet));
        if !wait.is_zero() {
            next = Some(next.map_or(wait, |next| next.min(wait)));
            continue;
        }
        if let Some(sink) = sink
            && let link = links::for_alert(host, &unsent.alert).await.map_err(|error| error.to_string())?
            && let Err(why) = sink.send(&unsent.alert, unsent.count, link).await
        {
            // An alert that the receiver refuses must not hold up the rest.
            failure = Some(why);
            continue;
        }
        engine
            .store()
            .alerts_sent(&unsent.topic, unsent.count, engine.now())
            .await
            .map_err(|error| error.to_string())?;
    }
    failure.map_or(Ok(next), Err)
}
