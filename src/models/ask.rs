//! A job's request, from its conversation to its answer.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Url};
use rienda_actors::conversation::{Answer, Conversation};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::lane::LaneId;
use rienda_actors::live::Draft;
use rienda_actors::vendor::BatchApi;
use rienda_actors::world::{Models, Reply};
use serde_json::Value;

use super::batches::Vendor;
use super::extras::Extra;
use super::sample::Question;
use super::upstream::Arriving;
use super::wire::{Request, files};
use super::{Api, Author, Incoming, Outgoing, Provider, Providers, Response, failure};

use crate::files::{Enclosed, FileError};

type Awaited<'a> = BoxFuture<'a, Result<Arriving, Fault>>;

#[async_trait]
impl Models for Providers {
    async fn ask(&self, model: &LaneId, conversation: Conversation, draft: Draft) -> Reply {
        let mut conversation = Box::new(conversation);
        let Some(provider) = self.get(model.provider()) else {
            // A disabled provider's lane gives no permits, so only a reload between permit and send leads here.
            return Err(Fault::new(Class::Network, "the provider has just been disabled")).into();
        };
        provider.drop_foreign_params(&mut conversation);
        let question = Question::new(&conversation);
        // Futures that only one phase needs are boxed, or every request in flight would hold memory for them all.
        let asking = async {
            let (arriving, extras) = Box::pin(provider.pose(model, conversation)).await?;
            let mut incoming = Box::new(provider.receive(Author::Rienda, arriving).await?);
            let reply = Box::pin(incoming.listen(&draft)).await;
            Ok(provider.interpret(model, &incoming, reply, extras, &question))
        };
        failure::redact(asking.await.unwrap_or_else(|fault: Fault| Err(fault).into()), &provider.secrets)
    }

    fn batch_api(&self, provider: &str) -> Option<Arc<dyn BatchApi>> {
        Some(Arc::new(Vendor::of(self.get(provider)?.clone())?))
    }
}

impl Provider {
    /// `params` were written for the agent's first model, so a provider of another format does not get them.
    pub(super) fn drop_foreign_params(&self, conversation: &mut Conversation) {
        if self.foreign.contains(&conversation.params_for) {
            conversation.params.clear();
        }
    }

    /// Looks the conversation's files up, and refuses those that the API would.
    pub(super) async fn enclose(&self, conversation: &Conversation) -> Result<Enclosed, Fault> {
        // A drill has no files, and its inputs are made up.
        if !self.files.is_open() {
            return Ok(Enclosed::default());
        }
        let own = self.files.of(conversation.client.as_deref());
        let enclosed = own.within(&files::values(conversation)).await.map_err(FileError::unsent)?;
        let refused = |why| Fault::new(Class::Invalid, format!("nothing was sent, since {why}"));
        self.api.check_files(conversation, &enclosed).map(|()| enclosed).map_err(refused)
    }

    pub(super) fn compose(
        &self,
        model: &LaneId,
        conversation: &Conversation,
        files: &Enclosed,
        streams: bool,
    ) -> (Url, Value, Vec<Extra>) {
        let request = Request { model, base_url: &self.base_url, options: &self.options, conversation, files };
        let (mut url, mut body) = (self.api.wire().url(&request), self.api.wire().body(&request));
        let extras = self.add_extras(&request, streams, &mut url, &mut body);
        (url, request.with_params(body), extras)
    }

    /// Neither the conversation nor its JSON is kept once the request has gone out.
    async fn pose<'a>(
        &'a self,
        model: &'a LaneId,
        conversation: Box<Conversation>,
    ) -> Result<(Awaited<'a>, Vec<Extra>), Fault> {
        let enclosed = self.enclose(&conversation).await?;
        let (url, body, extras) = self.compose(model, &conversation, &enclosed, self.streams);
        if let Some(stand_in) = &self.stand_in {
            return Ok((Box::pin(async move { stand_in.answer(self.api, model, &conversation, &body).await }), extras));
        }
        let mut headers = self.headers.clone();
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        // Encoding leaves up to as much again unused, and a large body waits long to be sent. The copy is exact.
        let text = json::encode(&body).as_str().to_owned();
        let (body, length) = enclosed.splice(text, files::encoding).await.map_err(FileError::unsent)?;
        // Only a streamed body needs its length stated. Any header is held in three copies until the answer ends.
        match body.as_bytes() {
            Some(_) => headers.remove(CONTENT_LENGTH),
            None => headers.insert(CONTENT_LENGTH, length.into()),
        };
        // Unless the body is wrapped, reqwest keeps a copy until the response, for a redirect that it will not follow.
        let body = reqwest::Body::wrap(body);
        let sending = self.send(Outgoing { author: Author::Rienda, method: Method::POST, url, headers, body })?;
        Ok((Box::pin(sending), extras))
    }

    pub(super) fn interpret(
        &self,
        model: &LaneId,
        incoming: &Incoming,
        reply: Reply<Value>,
        extras: Vec<Extra>,
        question: &Question,
    ) -> Reply {
        let response = &incoming.head;
        let identify = |fault| failure::identify(fault, response, &Value::Null);
        let reply = reply.and_then(|body| answer_in(self.api, response, body));
        let mut reply = reply.and_then(|answer| question.read(answer).map_err(identify));
        if let Err(fault) = &mut reply.answer {
            self.refusals.learn(model, extras, incoming, fault);
        }
        reply
    }
}

fn answer_in(api: Api, response: &Response, body: Value) -> Result<Answer, Fault> {
    let body = if json::too_deep(&body) { Value::Null } else { body };
    let mut answer = api.wire().answer(&body).map_err(|fault| failure::identify(fault, response, &body))?;
    api.restore_digits(&mut answer.calls, &response.body);
    Ok(answer)
}

/// What a job makes of a plain response.
#[cfg(test)]
pub fn read(api: Api, response: &Response, now: rienda_actors::time::Timestamp) -> Reply {
    response.judge(api, Author::Rienda, now).and_then(|body| answer_in(api, response, body))
}
