//! Deliveries from other platforms. A new platform is a file here and a line in [`Platform`].

mod accept;
mod github;
mod slack;
mod standard;
mod stripe;
mod telegram;
#[cfg(test)]
mod tests;
mod whatsapp;

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use rienda_actors::job::JobId;
use rienda_actors::json::{self, Json};
use rienda_actors::pause::check_signal_name;
use rienda_actors::store::{Keyed, NewJob};
use rienda_actors::template::{Scope, Template};
use rienda_actors::time::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

pub use self::standard::{Signature, Signer};
use super::{LONGEST_NAME, check_name};
use crate::config::file::{self, Platform};
use crate::config::secret::{SecretText, Secrets};

/// How far a signed timestamp may be from now, in seconds.
const TOLERANCE: u64 = 300;
/// WhatsApp sends up to 1,000.
const MOST_EVENTS: usize = 2000;

impl Platform {
    fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Slack => &slack::Slack,
            Self::Telegram => &telegram::Telegram,
            Self::Whatsapp => &whatsapp::Whatsapp,
            Self::Github => &github::Github,
            Self::Stripe => &stripe::Stripe,
            Self::Standard => &standard::Standard,
        }
    }
}

trait Rules: Sync {
    /// Must take the same time however much of a wrong signature is right.
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified>;

    /// What a verified delivery holds.
    fn open(&self, delivery: &Delivery, body: Value) -> Contents;

    /// A chat has a person waiting, who should not stand behind a batch.
    fn priority(&self) -> i32 {
        0
    }

    /// Whether the platform would take the body of our answer for a reply to its user.
    fn shows_answer(&self, _: &Delivery) -> bool {
        false
    }

    /// For a platform that checks the URL with a GET.
    fn handshake(&self) -> Option<Handshake> {
        None
    }
}

/// Takes the `verify_token` and the query, and gives the text to echo if they match.
type Handshake = fn(&str, &BTreeMap<String, String>) -> Option<String>;

pub struct Delivery<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unverified {
    #[error("the signature is missing or wrong; check the webhook's `secret`")]
    Signature,
    #[error("the signed time is more than five minutes from now; check both clocks")]
    Stale,
    #[error("the webhook's `secret` is not base64 after `whsec_`")]
    Secret,
}

enum Contents {
    /// A handshake, to be echoed.
    Challenge(String),
    /// The bot's own messages and receipts are left out, whatever `when` says.
    Events(Vec<Event>),
}

struct Event {
    input: Value,
    /// The same for every copy of this event.
    key: String,
    thread: Option<String>,
    /// What `when` defaults to.
    is_wanted: bool,
}

impl Contents {
    fn none() -> Self {
        Self::Events(Vec::new())
    }
}

impl From<Event> for Contents {
    fn from(event: Event) -> Self {
        Self::Events(vec![event])
    }
}

impl Delivery<'_> {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// `curl` labels every body as a form, so the body must look like one too.
    fn is_form(&self) -> bool {
        self.header("content-type").contains("x-www-form-urlencoded") && !self.body.trim_ascii_start().starts_with(b"{")
    }

    /// Whether any of `signatures` is the HMAC-SHA256 of `prefix` and the body.
    fn is_signed(
        &self,
        key: &[u8],
        prefix: &str,
        signatures: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<(), Unverified> {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key).map_err(|_| Unverified::Secret)?;
        let expected = mac.chain_update(prefix).chain_update(self.body).finalize().into_bytes();
        signatures.into_iter().any(|given| same(&given, &expected)).then_some(()).ok_or(Unverified::Signature)
    }

    fn is_fresh(&self, unix_time: &str) -> Result<(), Unverified> {
        let is_near = unix_time.parse::<i64>().is_ok_and(|sent| sent.abs_diff(self.now.as_second()) <= TOLERANCE);
        is_near.then_some(()).ok_or(Unverified::Stale)
    }

    /// An id of the platform's, or else the body's own digest.
    fn key_or_digest(&self, id: &Value) -> String {
        joined(&[id]).unwrap_or_else(|| json::hash(self.body))
    }
}

/// Compares in constant time.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

fn hex_after(prefix: &str, text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix(prefix)?).ok()
}

/// The parts with colons between them, if all are there.
fn joined(parts: &[&Value]) -> Option<String> {
    let parts = parts.iter().map(|part| (part.is_string() || part.is_number()).then(|| json::text(part)));
    parts.collect::<Option<Vec<_>>>().map(|parts| parts.join(":"))
}

/// One `[webhooks.NAME]`, with its secrets looked up.
pub struct Hook {
    name: String,
    config: file::Webhook,
    secrets: Vec<SecretString>,
    verify_token: Option<SecretString>,
    /// Locks, so that a thread's messages are gathered one at a time. Otherwise two could each find no job to join.
    turns: [tokio::sync::Mutex<()>; 16],
}

pub enum Opened {
    Challenge(String),
    Messages(Vec<Message>),
}

/// One event, as the job that it would make, and with the name of the signal that it may be instead.
pub struct Message {
    pub job: NewJob,
    pub signal: Option<String>,
}

impl Hook {
    pub fn new(name: &str, config: &file::Webhook) -> Result<Self, String> {
        let resolve = |text: &SecretText| match text.resolve(&mut Secrets::default())? {
            secret if secret.expose_secret().trim().is_empty() => Err("an empty secret would let anyone in".to_owned()),
            secret => Ok(secret),
        };
        let secrets = [&config.secret].into_iter().chain(&config.old_secret).map(resolve).collect::<Result<_, _>>()?;
        let verify_token = config.verify_token.as_ref().map(resolve).transpose()?;
        Ok(Self { name: name.to_owned(), config: config.clone(), secrets, verify_token, turns: Default::default() })
    }

    pub fn priority(&self) -> i32 {
        self.config.priority.unwrap_or_else(|| self.config.verify.rules().priority())
    }

    pub fn handshake(&self, query: &BTreeMap<String, String>) -> Option<String> {
        self.config.verify.rules().handshake()?(self.verify_token.as_ref()?.expose_secret(), query)
    }

    pub fn needs_empty_answer(&self, delivery: &Delivery) -> bool {
        self.config.verify.rules().shows_answer(delivery)
    }

    pub fn verify(&self, delivery: &Delivery) -> Result<(), Unverified> {
        let verdicts =
            self.secrets.iter().map(|secret| self.config.verify.rules().verify(delivery, secret.expose_secret()));
        verdicts.reduce(|first, second| second.or(first)).unwrap_or(Err(Unverified::Signature))
    }

    /// Only for a delivery that was verified.
    pub fn open(&self, delivery: &Delivery, mut new_id: impl FnMut() -> JobId) -> Result<Opened, String> {
        let events = match self.config.verify.rules().open(delivery, parse(delivery)?) {
            Contents::Challenge(challenge) => return Ok(Opened::Challenge(challenge)),
            Contents::Events(events) if events.len() > MOST_EVENTS => {
                return Err(format!("it holds over {MOST_EVENTS} events"));
            }
            Contents::Events(events) => events,
        };
        let headers = delivery.headers.keys().map(|name| (name.as_str(), delivery.header(name.as_str())));
        let headers: BTreeMap<_, _> = headers.collect();
        let mut messages = Vec::new();
        for event in events {
            let input = Json::as_in([delivery.body], &event.input);
            let scope = Scope::new(&json!({"headers": headers})).with("input", &input);
            if self.config.when.as_ref().map_or(event.is_wanted, |when| holds(when, &scope)) {
                let signal = self.config.signal.as_ref().and_then(|name| self.signal_name(name, &scope));
                messages.push(Message { job: self.job(new_id(), &event, &input, &scope)?, signal });
            }
        }
        Ok(Opened::Messages(messages))
    }

    /// An event that lacks a field which the name needs is not a signal.
    fn signal_name(&self, template: &Template, scope: &Scope) -> Option<String> {
        let name = template.text(scope).and_then(|name| check_signal_name(&name).map(|()| name));
        name.inspect_err(|why| tracing::info!(webhook = self.name, why, "`signal` does not apply to an event")).ok()
    }

    fn job(&self, id: JobId, event: &Event, input: &Json, scope: &Scope) -> Result<NewJob, String> {
        let own = |name: &String| format!("{}:{name}", self.name);
        let key = self.config.key.as_ref().and_then(|key| self.render("key", key, scope));
        let key = key.filter(|key| !key.is_empty()).unwrap_or_else(|| own(&event.key));
        let thread = self.config.thread.as_ref().and_then(|thread| self.render("thread", thread, scope));
        let thread = thread.or(event.thread.as_ref().map(own)).filter(|thread| !thread.is_empty());
        let job = super::new_job(id, input, None, thread.map(storable))?;
        // Copies of one event differ in their envelopes, so the input is not compared.
        Ok(NewJob { key: Some(Keyed { key: storable(key), digest: String::new() }), ..job })
    }

    /// `None` if the template fails. The platform's default is then used, so that the event is not lost.
    fn render(&self, what: &str, template: &Template, scope: &Scope) -> Option<String> {
        let rendered = template.value(scope).and_then(|value| match value {
            // As the text "null", all such events would share one key or thread.
            null if null.is_null() => Err("it is null".to_owned()),
            value => Ok(value.text().into_owned()),
        });
        rendered.inspect_err(|why| tracing::warn!(webhook = self.name, why, "using the default `{what}`")).ok()
    }
}

/// False for an event that lacks a field which `when` reads.
fn holds(when: &Template, scope: &Scope) -> bool {
    match when
        .value(scope)
        .inspect_err(|why| tracing::info!(why, "`when` does not apply to an event"))
        .unwrap_or_default()
        .to_value()
    {
        Value::Null => false,
        Value::Bool(holds) => holds,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !["", "false"].contains(&text.trim().to_lowercase().as_str()),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

fn storable(name: String) -> String {
    match check_name("", &name) {
        Ok(()) => name,
        Err(_) => {
            format!("{}#{}", json::clip(&name.replace(char::is_control, " "), LONGEST_NAME / 8), json::hash(&name))
        }
    }
}

/// JSON, or a form: GitHub and Slack's buttons put their JSON in a `payload` field.
fn parse(delivery: &Delivery) -> Result<Value, String> {
    let is_form = delivery.is_form();
    let form: BTreeMap<_, _> = if is_form { form_urlencoded::parse(delivery.body).collect() } else { BTreeMap::new() };
    let body = match form.get("payload") {
        Some(payload) => json::read(&**payload),
        None if is_form => Ok(json!(form)),
        None => json::read(delivery.body),
    };
    match body.map_err(|error| format!("the body is not JSON: {error}"))? {
        body if json::too_deep(&body) => Err(format!("the body is nested more than {} deep", json::MAX_DEPTH)),
        body => Ok(body),
    }
}
