//! Reads a request's body, once there is room for it.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use rienda_actors::fault::Reason;
use rienda_actors::time::{MINUTE, Period};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use super::Refusal;
use crate::text::size;

/// Requests carry images and documents.
const LARGEST_REQUEST: usize = 32 << 20;
const UPLOAD_TIME: Duration = MINUTE;
/// What each request may hold without reserving memory, so that small ones get through whatever large ones do.
const SMALL_REQUEST: usize = 32 << 10;
const ALL_REQUESTS: usize = 128 << 20;
/// Bytes of bodies in memory. Separate from the API's limit, which webhooks need, since these may wait for minutes.
static ROOM: Semaphore = Semaphore::const_new(ALL_REQUESTS);

/// It keeps its room until the last clone of its [`Bytes`] has gone.
#[derive(Default)]
struct Upload {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Upload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// If memory is short, the body is left unread for up to `max_wait`.
pub async fn read(body: Body, max_wait: Duration) -> Result<Bytes, Refusal> {
    let too_large = || {
        let message = format!("the request is larger than {}", size(LARGEST_REQUEST as u64));
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request took more than a minute to arrive");
    let broken = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("the request broke off: {error}"));
    let stated = body.size_hint().exact().map(|length| length.min(LARGEST_REQUEST as u64) as usize);
    let (mut pieces, mut upload) = (body.into_data_stream(), Upload::default());
    let mut deadline = Instant::now() + UPLOAD_TIME;
    while let Some(piece) = timeout_at(deadline, pieces.next()).await.map_err(slow)? {
        let piece = piece.map_err(broken)?;
        let length = upload.bytes.len() + piece.len();
        if length > LARGEST_REQUEST {
            return Err(too_large());
        }
        if length > SMALL_REQUEST && upload.room.is_none() {
            // Reserves all that the body can need at once, or bodies that each held a part could deadlock.
            upload.room = Some(room_for(stated.unwrap_or(LARGEST_REQUEST), max_wait).await?);
            upload.bytes.reserve_exact(stated.unwrap_or(length) - upload.bytes.len());
            deadline = Instant::now() + UPLOAD_TIME;
        }
        upload.bytes.extend_from_slice(&piece);
    }
    upload.bytes.shrink_to_fit();
    upload.room = upload.room.take().and_then(|mut room| room.split(upload.bytes.len()));
    Ok(Bytes::from_owner(upload))
}

async fn room_for(bytes: usize, max_wait: Duration) -> Result<SemaphorePermit<'static>, Refusal> {
    let room = timeout(max_wait, ROOM.acquire_many(bytes as u32)).await.ok().and_then(Result::ok);
    room.ok_or_else(|| {
        let (all, max_wait) = (size(ALL_REQUESTS as u64), Period(max_wait));
        let message = format!("other requests filled the gateway's {all} for all of `max_wait` ({max_wait})");
        Refusal::because(Reason::RateLimit, message + "; send fewer large ones at once")
    })
}
