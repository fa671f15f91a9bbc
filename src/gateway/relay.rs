//! Waits for a lane, sends, and tries again for as long as the client has seen nothing.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use rienda_actors::budget::Unpaid;
use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault, Reason};
use rienda_actors::lane::{Denial, LaneId, LaneState, Party, Request};
use rienda_actors::time::{Period, Timestamp, between};
use rienda_actors::{Engine, Permit, Tab, Till};
use tokio::time::{Instant, sleep, timeout_at};

use super::call::{Call, passable};
use super::exchange::{Exchange, Seen};
use super::journal::Journal;
use super::refusal::Refusal;
use crate::models::{self, Provider};
use crate::programs::Session;

/// Above a job's default, since a gateway client is holding a connection open.
const PRIORITY: i32 = 10;

pub enum Answer {
    /// It has a usage if it is a success.
    Whole {
        response: models::Response,
        usage: Option<Usage>,
    },
    Streaming(Box<Exchange>),
}

pub struct Relay<'a> {
    pub engine: &'a Engine,
    pub till: &'a Till,
    pub provider: &'a Provider,
    pub call: &'a Call,
    pub program: Option<&'a Session>,
    /// For a program's request that is to be replayed.
    pub journal: Option<Journal>,
}

impl Relay<'_> {
    pub async fn run(&self) -> Result<Answer, Refusal> {
        let (first_sent, deadline) = (self.engine.now(), Instant::now() + self.provider.max_wait);
        let (mut attempt, mut waiting_since, mut last_failure) = (0, first_sent, None);
        loop {
            let leave = match &self.call.lane {
                Some(lane) => match self.leave(lane, attempt, deadline).await {
                    Ok(leave) => Some(leave),
                    Err(refusal) => return last_failure.unwrap_or(Err(refusal)),
                },
                None => None,
            };
            attempt += 1;
            let seen = Seen::new(self, leave, attempt, between(waiting_since, self.engine.now()));
            let (fault, answer) = match Exchange::run(self, seen).await {
                Ok(answer) => return Ok(answer),
                Err(failed) => *failed,
            };
            if let Some(wait) = fault.wait().filter(|wait| fault.is_shortage() && Instant::now() + *wait < deadline) {
                attempt -= 1;
                sleep(wait).await;
                continue;
            }
            self.journal.iter().for_each(|journal| journal.failed(attempt, &fault));
            waiting_since = self.engine.now();
            let was_turned_away = self.call.lane.is_some() && fault.class == Class::RateLimit;
            // The SDKs obey this header, and the gateway retries in their place.
            let advice = answer.as_ref().and_then(|answer| answer.headers.get("x-should-retry"));
            let may_repeat = (self.call.may_repeat() || was_turned_away) && advice.is_none_or(|it| it != "false");
            let pause = self
                .pause(&fault, attempt, first_sent)
                .filter(|pause| may_repeat && Instant::now() + *pause < deadline);
            let failure = answer.map(|response| Answer::Whole { response, usage: None }).ok_or_else(|| fault.into());
            match pause {
                Some(pause) => sleep(pause).await,
                None => return failure,
            }
            last_failure = Some(failure);
        }
    }

    fn pause(&self, fault: &Fault, attempt: u32, first_sent: Timestamp) -> Option<Duration> {
        if fault.halts() || fault.class == Class::DailyQuota {
            self.program.inspect(|program| program.link.stalled());
        }
        if fault.class.is_permanent() || fault.class == Class::DailyQuota {
            return None;
        }
        let now = self.engine.now();
        let retry = self.engine.settings().model_retry(&LaneId::whole(&self.call.provider));
        retry.next_at(fault, attempt, first_sent, now, &mut rand::rng()).map(|at| between(now, at))
    }

    /// Gets a permit from the lane, and then room in the budgets, waiting for what requests in flight may give back.
    async fn leave(&self, lane: &LaneId, failures: u32, deadline: Instant) -> Result<(Permit, Tab), Refusal> {
        let unpaid = loop {
            let permit = self.permit(lane, failures, deadline).await?;
            match self.till.open(lane).await? {
                Ok(tab) => return Ok((permit, tab)),
                Err(Unpaid::Crowded(_)) if Instant::now() < deadline => drop(permit),
                Err(unpaid) => break unpaid,
            }
            self.till.refund().await;
        };
        self.program.inspect(|program| program.link.unpaid(unpaid.clone()));
        Err(match unpaid {
            Unpaid::Never(why) => Refusal::for_budget(why, None),
            Unpaid::UsedUp { why, until, .. } => {
                Refusal::for_budget(why, until.map(|it| between(self.engine.now(), it)))
            }
            Unpaid::Crowded(expense) => {
                let why = format!("requests in flight held what is left of {} for all of `max_wait`", expense.account);
                Refusal::for_budget(why, None)
            }
        })
    }

    /// Sits out a rate limit, and fails at once on anything that only a probe or a person ends.
    async fn permit(&self, lane: &LaneId, failures: u32, deadline: Instant) -> Result<Permit, Refusal> {
        let client = self.till.payer().client.as_deref();
        let party = Party::of(client, self.till.payer().batch.as_deref());
        let request =
            Request { size: self.call.size, priority: PRIORITY, party, progress: failures + 1, invited: true };
        let waited_out = || {
            let message = format!("{lane} had no room within `max_wait` ({})", Period(self.provider.max_wait));
            Refusal::because(Reason::RateLimit, message)
        };
        loop {
            let stall = match timeout_at(deadline, self.engine.permit(client, lane, request))
                .await
                .map_err(|_| waited_out())?
            {
                Ok(permit) => return Ok(permit),
                Err(Denial::NeverFits(fault)) => return Err(fault.into()),
                Err(Denial::Busy) => {
                    return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping"));
                }
                Err(Denial::Stalled(stall)) => stall,
            };
            let wait = stall
                .until
                .filter(|_| stall.state == LaneState::Limited)
                .map(|until| between(self.engine.now(), until));
            match wait.filter(|wait| Instant::now() + *wait < deadline) {
                Some(wait) => sleep(wait).await,
                None => {
                    self.program.inspect(|program| program.link.stalled());
                    return Err(Refusal::stalled(stall, self.engine.now()));
                }
            }
        }
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let respond = |status: u16, headers: HeaderMap, body: Body| {
            let mut response = Response::new(body);
            (*response.status_mut(), *response.headers_mut()) =
                (StatusCode::from_u16(status).unwrap_or_default(), headers);
            response
        };
        match self {
            Self::Whole { response, usage } => {
                let mut headers = passable(&response.headers);
                if usage.is_none() {
                    headers.insert("x-should-retry", HeaderValue::from_static("false"));
                }
                respond(response.status, headers, response.body.into())
            }
            Self::Streaming(exchange) => {
                let (status, headers) = (exchange.incoming.head.status, passable(&exchange.incoming.head.headers));
                respond(status, headers, Body::from_stream(exchange.into_stream()))
            }
        }
    }
}
