//! `/metrics` and the report.

use super::ApiError;

pub async fn metrics() -> ApiError {
    ApiError::not_found("this route is not built yet")
}

pub async fn report() -> ApiError {
    ApiError::not_found("this route is not built yet")
}
