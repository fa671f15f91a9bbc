//! A provider as the config sets it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rienda_actors::conversation::Conversation;
use rienda_actors::fault::Fault;
use rienda_actors::lane::LaneId;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::extras::Refusals;
use super::simulated::Simulated;
use super::wire::Options;
use super::{Api, Arriving};
use crate::config::file::{self, Named};
use crate::config::secret::Secrets;
use crate::files::Files;
use crate::http;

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
    ) -> Result<Arriving, Fault>;
}

/// Every provider in the config, or why it cannot be used.
pub struct Providers(BTreeMap<String, Result<Arc<Provider>, String>>);

pub struct Provider {
    pub api: Api,
    pub base_url: Url,
    /// These include the API key.
    pub headers: HeaderMap,
    pub(super) options: Options,
    pub timeout: Duration,
    /// Never more than `timeout`.
    pub silence: Duration,
    pub(super) streams: bool,
    /// `None` if each request is to have a connection of its own.
    pub(super) connections: Option<Arc<http::Connections>>,
    pub(super) refusals: Refusals,
    /// How long a call through the gateway may wait for its lane and its retries.
    pub max_wait: Duration,
    pub secrets: Secrets,
    pub(super) files: Files,
    /// The providers that speak another format.
    pub(super) foreign: Vec<String>,
    pub(super) stand_in: Option<Arc<dyn StandIn>>,
    /// It has answered before, so its host exists whatever a resolver says now.
    pub(super) was_reached: AtomicBool,
}

impl Providers {
    pub fn new(config: &Named<file::Provider>, files: &Files) -> Self {
        Self::build(config, |config| Ok(Provider { files: files.clone(), ..Provider::new(config)? }))
    }

    /// Providers that read no secret and reach nothing but `stand_in`.
    pub fn standing_in(config: &Named<file::Provider>, stand_in: &Arc<dyn StandIn>) -> Self {
        Self::build(config, |config| Ok(Provider { stand_in: Some(stand_in.clone()), ..Provider::keyless(config)? }))
    }

    fn build(all: &Named<file::Provider>, build: impl Fn(&file::Provider) -> Result<Provider, String>) -> Self {
        let provider = |config: &file::Provider| {
            let foreign = all.iter().filter(|(_, other)| other.api != config.api).map(|(name, _)| name.clone());
            Ok(Arc::new(Provider { foreign: foreign.collect(), ..build(config)? }))
        };
        Self(all.iter().map(|(name, config)| (name.clone(), provider(config))).collect())
    }

    pub fn disabled(&self) -> BTreeMap<String, String> {
        self.0.iter().filter_map(|(name, it)| Some((name.clone(), it.as_ref().err()?.clone()))).collect()
    }

    pub fn find(&self, name: &str) -> Option<&Result<Arc<Provider>, String>> {
        self.0.get(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<Provider>> {
        self.find(name)?.as_ref().ok()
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
            timeout: config.timeout().0,
            silence: config.silence().0,
            streams: config.stream.unwrap_or(true),
            connections: config.http2.unwrap_or(true).then(Arc::default),
            refusals: Refusals::default(),
            max_wait: config.max_wait.0,
            secrets: Secrets::default(),
            files: Files::default(),
            foreign: Vec::new(),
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
}
