//! What an error from rmcp says about the call, and about the session.

use rienda_actors::fault::{Class, Fault};
use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::transport::DynamicTransportError;

use super::client::{HttpError, Unanswered};
use crate::http::root_cause;
use crate::tools::OutcomeKind;
use crate::tools::http::read_status;

/// Codes that a server gives before it looks for the tool.
const NEVER_BEGAN: [ErrorCode; 2] = [ErrorCode::HEADER_MISMATCH, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION];

pub(super) struct CallError {
    pub verdict: OutcomeKind,
    /// Its message goes on from "the MCP server NAME", and may hold secrets.
    pub fault: Fault,
    pub ends_session: bool,
}

impl CallError {
    /// Nobody knows what became of the call, or what state the server is in.
    pub fn lost(class: Class, what: String) -> Self {
        Self { verdict: OutcomeKind::Unknown, fault: Fault::new(class, what), ends_session: true }
    }

    fn unreached(what: String) -> Self {
        Self { verdict: OutcomeKind::NotRun, ..Self::lost(Class::Network, what) }
    }

    /// Asking again would get the same answer.
    fn too_large(limit: usize) -> Self {
        let what = format!("gave an answer larger than {}", crate::text::size(limit as u64));
        Self { verdict: OutcomeKind::Errored, ..Self::lost(Class::Server, what) }
    }

    fn unanswered(&Unanswered { status, ref body, wait }: &Unanswered) -> Self {
        let (verdict, class) = read_status(status);
        let said = match status {
            200..300 => return Self::lost(class, format!("gave an answer that cannot be read ({body})")),
            401 | 403 => format!("answered {status}; check the token in its `headers`. {body}"),
            _ => format!("answered {status} {body}"),
        };
        let wait_s = wait.map(|wait| wait.as_secs_f64());
        let fault = Fault { status: Some(status), wait_s, ..Fault::new(class, said) };
        match status {
            // Many servers answer 400, and not 404, in a session that they have forgotten.
            400 => Self { verdict: OutcomeKind::NotRun, fault, ends_session: true },
            _ => Self { verdict, fault, ends_session: false },
        }
    }
}

impl From<ServiceError> for CallError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self {
                verdict: if NEVER_BEGAN.contains(&error.code) { OutcomeKind::Refused } else { OutcomeKind::Errored },
                fault: Fault::new(Class::Server, format!("said: {}", error.message))
                    .with_code(error.code.0.to_string()),
                ends_session: false,
            },
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::ResponseTooLarge { max_line_length } => Self::too_large(max_line_length),
            ServiceError::TransportClosed => Self::lost(Class::Network, "went away".into()),
            error => Self::lost(Class::Server, format!("gave an answer that cannot be read ({error})")),
        }
    }
}

impl From<DynamicTransportError> for CallError {
    fn from(DynamicTransportError { error, .. }: DynamicTransportError) -> Self {
        let broke = |error| Self::lost(Class::Network, format!("broke off ({})", root_cause(error)));
        match error.downcast_ref::<HttpError>() {
            Some(HttpError::Client(error)) if error.is_connect() => {
                let fault = crate::resources::unsent(format!("cannot be reached ({})", root_cause(error)), Some(error));
                Self { verdict: OutcomeKind::NotRun, ends_session: !fault.is_shortage(), fault }
            }
            Some(HttpError::Client(error)) => broke(error),
            Some(HttpError::ResponseBodyTooLarge { max_size }) => Self::too_large(*max_size),
            Some(HttpError::SessionExpired) => Self::unreached("has forgotten the session".into()),
            Some(HttpError::Io(error)) if let Some(it) = error.get_ref().and_then(|it| it.downcast_ref()) => {
                Self::unanswered(it)
            }
            _ => broke(&*error),
        }
    }
}
