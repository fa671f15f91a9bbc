//! The gateway's own errors, in the shape that each API's SDK expects.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rienda_actors::budget::Unpaid;
use rienda_actors::fault::{Class, Fault, Reason};
use rienda_actors::lane::Stall;
use rienda_actors::store::StoreError;
use rienda_actors::time::{Timestamp, between};

use crate::models::Api;
use crate::programs::Session;

pub struct Refusal {
    status: StatusCode,
    message: String,
    /// A failure class, or another of a job's reasons.
    reason: Option<Reason>,
    wait: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), reason: None, wait: None }
    }

    pub fn because(reason: Reason, message: String) -> Self {
        let status = match reason {
            Reason::RateLimit | Reason::DailyQuota | Reason::Quota => StatusCode::TOO_MANY_REQUESTS,
            Reason::Auth => StatusCode::UNAUTHORIZED,
            Reason::Invalid => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { reason: Some(reason), ..Self::new(status, message) }
    }

    /// A 429, as providers give for a quota that is used up.
    pub fn for_budget(why: String, wait: Option<Duration>) -> Self {
        Self { wait, reason: Some(Reason::Budget), ..Self::new(StatusCode::TOO_MANY_REQUESTS, why) }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Tells a program's job of a budget's refusal, since the program itself would only send the request again.
    pub fn tell(&self, program: Option<&Session>) {
        if let Some(program) = program.filter(|_| self.reason == Some(Reason::Budget)) {
            program.link.unpaid(Unpaid::Never(self.message.clone()));
        }
    }

    pub fn stalled(stall: Stall, now: Timestamp) -> Self {
        Self { wait: stall.until.map(|until| between(now, until)), ..Self::because(stall.reason, stall.message) }
    }

    pub fn in_shape_of(self, api: Api) -> Response {
        let (status, message) = (self.status, format!("Rienda: {}", self.message));
        let code = self.reason.map(|reason| if reason == Reason::Quota { "insufficient_quota" } else { reason.into() });
        let body = api.wire().error(status.as_u16(), code, &message);
        let wait = self.wait.map(|wait| [("retry-after", wait.as_secs_f64().ceil().to_string())]);
        (status, [("x-should-retry", "false")], wait, Json(body)).into_response()
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("nothing was sent, since {error}"))
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let refusal = Self::because(fault.class.into(), fault.message);
        match fault.class {
            Class::Timeout => Self { status: StatusCode::GATEWAY_TIMEOUT, ..refusal },
            Class::Network | Class::Server => Self { status: StatusCode::BAD_GATEWAY, ..refusal },
            _ => refusal,
        }
    }
}
