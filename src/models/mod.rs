//! Requests to model providers: one attempt each, in the provider's own format.

pub mod failure;
pub mod limits;
mod sample;
pub mod simulated;
mod sloppy;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rienda_actors::conversation::{Conversation, Usage};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::lane::LaneId;
use rienda_actors::time::Timestamp;
use rienda_actors::world::{Models, Reply};
use secrecy::ExposeSecret;
use serde_json::Value;

use self::sample::Question;
use self::simulated::Simulated;
pub use self::wire::{Api, Milestone, Purpose, Said};
use self::wire::{Options, Request};
use crate::config::file::{self, Named};
use crate::config::secret::{SecretText, Secrets};
use crate::http::{self, Broken};

/// Far more than a model can write in one turn.
pub const LARGEST_ANSWER: usize = 16 << 20;

/// A whole HTTP response.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Answers in this process, in place of a provider.
#[async_trait]
pub trait StandIn: Send + Sync {
    /// `body` is what would have been posted. The response is read as `api`'s.
    async fn answer(
        &self,
        api: Api,
        model: &LaneId,
        conversation: &Conversation,
        body: &Value,
    ) -> Result<Response, Fault>;
}

/// Every provider in the config, or why it cannot be used.
pub struct Providers(BTreeMap<String, Result<Provider, String>>);

pub struct Provider {
    pub api: Api,
    pub base_url: Url,
    /// The key among them.
    pub headers: HeaderMap,
    options: Options,
    pub timeout: Duration,
    /// How long a call through the gateway may wait for its lane and its retries.
    pub max_wait: Duration,
    pub secrets: Secrets,
    stand_in: Option<Arc<dyn StandIn>>,
    /// It has answered before, so its host exists whatever a resolver says now.
    was_reached: AtomicBool,
}

impl Providers {
    pub fn new(config: &Named<file::Provider>) -> Self {
        Self(config.iter().map(|(name, provider)| (name.clone(), Provider::new(provider))).collect())
    }

    /// Providers that read no secret and reach nothing but `stand_in`.
    pub fn standing_in(config: &Named<file::Provider>, stand_in: &Arc<dyn StandIn>) -> Self {
        let provider = |config| Ok(Provider { stand_in: Some(stand_in.clone()), ..Provider::keyless(config)? });
        Self(config.iter().map(|(name, config)| (name.clone(), provider(config))).collect())
    }

    pub fn disabled(&self) -> BTreeMap<String, String> {
        self.0.iter().filter_map(|(name, it)| Some((name.clone(), it.as_ref().err()?.clone()))).collect()
    }

    pub fn find(&self, name: &str) -> Option<&Result<Provider, String>> {
        self.0.get(name)
    }

    fn get(&self, name: &str) -> Option<&Provider> {
        self.find(name)?.as_ref().ok()
    }
}

#[async_trait]
impl Models for Providers {
    async fn ask(&self, model: &LaneId, mut conversation: Conversation) -> Reply {
        let Some(provider) = self.get(model.provider()) else {
            // Its lane is disabled too, so only a reload between permit and send leads here.
            return Err(Fault::new(Class::Network, "the provider has just been disabled")).into();
        };
        if self.get(&conversation.params_for).is_some_and(|first_choice| first_choice.api != provider.api) {
            conversation.params.clear();
        }
        let question = Question::new(&conversation);
        let mut reply = match provider.send(model, conversation).await {
            Ok(response) => {
                let reply = read(provider.api, &response, Timestamp::now());
                let identify = |fault| failure::identify(fault, &response, &Value::Null);
                Reply { answer: reply.answer.and_then(|answer| question.read(answer).map_err(identify)), ..reply }
            }
            Err(fault) => Err(fault).into(),
        };
        if let Err(fault) = &mut reply.answer {
            fault.message = json::clip(&provider.secrets.redact(&fault.message), failure::LONGEST_MESSAGE);
        }
        reply
    }
}

impl Provider {
    fn keyless(config: &file::Provider) -> Result<Self, String> {
        let simulated = || Arc::new(Simulated::new(config.simulate.unwrap_or_default())) as Arc<dyn StandIn>;
        Ok(Self {
            api: config.api,
            base_url: http::parse_url(config.api.wire().vendor().base_url)?,
            headers: HeaderMap::new(),
            options: Options { version: config.api_version.clone(), max_tokens_field: config.max_tokens_field.clone() },
            timeout: config.timeout.0,
            max_wait: config.max_wait.0,
            secrets: Secrets::default(),
            stand_in: (config.api == Api::Simulated).then(simulated),
            was_reached: AtomicBool::new(false),
        })
    }

    fn new(config: &file::Provider) -> Result<Self, String> {
        let mut provider = Self::keyless(config)?;
        let secrets = &mut provider.secrets;
        if let Some(url) = &config.base_url {
            provider.base_url = http::parse_url(url.resolve(secrets)?.expose_secret())?;
        }
        let key = config.api_key.as_ref().map(|key| key.resolve(secrets)).transpose()?;
        key.iter().for_each(|key| secrets.add(key));
        let own = config.api.wire().headers(key.as_ref().map(|key| key.expose_secret()), &provider.options);
        provider.headers = own.iter().map(|(name, value)| http::header(name, value)).collect::<Result<_, _>>()?;
        provider.headers.extend(http::headers(&config.headers, secrets)?);
        Ok(provider)
    }

    /// The query parameter that carries `api_version`, with its value.
    pub fn version_query(&self) -> Option<(&str, &str)> {
        self.api.wire().vendor().version_parameter.zip(self.options.version.as_deref())
    }

    async fn send(&self, model: &LaneId, conversation: Conversation) -> Result<Response, Fault> {
        let request = {
            let request =
                Request { model, base_url: &self.base_url, options: &self.options, conversation: &conversation };
            let (url, body) = (self.api.wire().url(&request), request.with_params(self.api.wire().body(&request)));
            if let Some(stand_in) = &self.stand_in {
                let answering =
                    tokio::time::timeout(self.timeout, stand_in.answer(self.api, model, &conversation, &body));
                return answering.await.map_err(|_| http::timed_out(self.timeout))?;
            }
            let client = http::client(&url, self.timeout).map_err(|why| crate::resources::unsent(why, None))?;
            client.post(url).json(&body).headers(self.headers.clone()).timeout(self.timeout)
        };
        drop(conversation);
        let mut response = request.send().await.map_err(|error| self.unreached(error))?;
        self.was_reached.store(true, Ordering::Relaxed);
        let body = http::read_body(&mut response, LARGEST_ANSWER).await;
        let status = response.status();
        match body.error {
            // The status of an error says enough without the rest of its body.
            Some(error) if status.is_success() => Err(Broken::new(error, self.timeout).fault),
            _ if body.is_over_limit && status.is_success() => {
                let message = format!("the answer is larger than {}", crate::text::size(LARGEST_ANSWER as u64));
                Err(Fault { status: Some(status.as_u16()), ..Fault::new(Class::Server, message) })
            }
            _ => Ok(Response {
                status: status.as_u16(),
                headers: std::mem::take(response.headers_mut()),
                body: body.bytes,
            }),
        }
    }

    fn unreached(&self, error: reqwest::Error) -> Fault {
        let fault = Broken::new(error, self.timeout).fault;
        if !fault.is_shortage() && failure::is_unknown_host(&fault.message) && !self.was_reached.load(Ordering::Relaxed)
        {
            let message = "the host in `base_url` does not exist; check its spelling";
            return Fault { lane_wide: true, ..Fault::new(Class::Invalid, message).with_code("unknown_host") };
        }
        fault
    }
}

/// Makes sense of a response, whether it holds an answer or a failure.
pub fn read(api: Api, response: &Response, now: Timestamp) -> Reply {
    let body: Value = json::read(&response.body).ok().filter(|body| !json::too_deep(body)).unwrap_or_default();
    let answer = if (200..300).contains(&response.status) && !failure::is_in(&body) {
        api.wire().answer(&body).map_err(|fault| failure::identify(fault, response, &body))
    } else {
        Err(failure::classify_own(api, response, &body, now))
    };
    let (usage, exempt_tokens) = usage_in(api, &body).unzip();
    Reply { answer, usage, exempt_tokens: exempt_tokens.unwrap_or(0), readings: limits::read(&response.headers, now) }
}

/// Also how many of the input tokens count against no limit. Through the gateway, a provider may be
/// asked in a format other than its own.
pub fn usage_in(api: Api, body: &Value) -> Option<(Usage, u64)> {
    [api].into_iter().chain(Api::real()).find_map(|api| api.wire().usage(body)).filter(|(usage, _)| usage.total() > 0)
}

/// Where the provider's day begins, if it has one. Google's does, on either of its APIs.
pub fn day_zone(config: &file::Provider) -> Option<TimeZone> {
    let url = config.base_url.as_ref().and_then(SecretText::literal).unwrap_or_default();
    let api = if url.contains(".googleapis.com") { Api::Gemini } else { config.api };
    let usual = || TimeZone::get(api.wire().vendor().day_zone?).ok();
    config.day_timezone.as_ref().map(|zone| zone.0.clone()).or_else(usual)
}
