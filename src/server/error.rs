//! The one shape of an error response.

use axum::Json;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use rienda_actors::CommandError;
use rienda_actors::store::StoreError;

use super::view::{ErrorBody, Problem};
use crate::desk::DeskError;
use crate::intake::Refusal;

#[derive(Debug)]
pub struct ApiError(StatusCode, pub Problem);

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self(status, Problem { code: code.to_owned(), message: message.to_string() })
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn too_large(limit: u64) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "bad_request",
            format!("it is larger than {}", crate::text::size(limit)),
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(ErrorBody { error: self.1 })).into_response();
        match self.0 {
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert("www-authenticate", HeaderValue::from_static("Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                response.headers_mut().insert("retry-after", HeaderValue::from_static("5"))
            }
            _ => None,
        };
        response
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(why) => Self::bad_request(why),
            Refusal::Clash(clash) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", clash),
            Refusal::Reused(why) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", why),
            Refusal::Store(error) => error.into(),
        }
    }
}

impl From<DeskError> for ApiError {
    fn from(error: DeskError) -> Self {
        match error {
            DeskError::Invalid(why) => Self::bad_request(why),
            DeskError::NoSuchBatch(_) | DeskError::NoSuchThread(_) | DeskError::Command(CommandError::NoSuchJob(_)) => {
                Self::not_found(error)
            }
            DeskError::Command(CommandError::Refused(why)) => Self::new(StatusCode::CONFLICT, "refused", why),
            DeskError::Command(CommandError::Store(error)) => error.into(),
        }
    }
}
