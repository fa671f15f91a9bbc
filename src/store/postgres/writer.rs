//! This host's job writes. Whatever has queued up during one commit goes into the next.

use rienda_actors::alert::Alert;
use rienda_actors::json::encode;
use rienda_actors::store::{Bookings, KeyChange, KeyOwner, KeyState, Result, StoreError, Write, Written};
use rienda_actors::time::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;

use super::link::{Connections, QueryError};

/// Bounds how long the first of a group waits for the last.
const LARGEST_GROUP: usize = 256;
/// A group takes no more once it has this many bytes. One `jsonb` value holds 256 MB.
const GROUP_BYTES: usize = 8 << 20;

struct Pending {
    job: String,
    version: i64,
    json: String,
    bookings: Bookings,
    caller: oneshot::Sender<Result<Written>>,
}

pub struct Writer(mpsc::UnboundedSender<Pending>);

impl Writer {
    pub fn start(link: Connections) -> Self {
        let (writes, queue) = mpsc::unbounded_channel();
        tokio::spawn(serve(link, queue));
        Self(writes)
    }

    pub async fn write(&self, write: Write) -> Result<Written> {
        let stopped = || StoreError("the database writer has stopped; restart the daemon".into());
        let (caller, answer) = oneshot::channel();
        let json = as_json(&write).to_string();
        let pending =
            Pending { job: write.job.to_string(), version: write.version, json, bookings: write.bookings, caller };
        self.0.send(pending).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

async fn serve(link: Connections, mut queue: mpsc::UnboundedReceiver<Pending>) {
    while let Some(first) = queue.recv().await {
        let (mut bytes, mut group) = (first.json.len(), vec![first]);
        while group.len() < LARGEST_GROUP
            && bytes < GROUP_BYTES
            && let Ok(next) = queue.try_recv()
        {
            bytes += next.json.len();
            group.push(next);
        }
        group.sort_by(|a, b| a.job.cmp(&b.job));
        match commit(&link, &group).await {
            Ok(outcomes) => group.into_iter().zip(outcomes).for_each(|(write, written)| write.answer(Ok(written))),
            // One write that the server refuses must not keep the others from ever being stored.
            Err(failure) if !failure.is_outage() && group.len() > 1 => {
                for write in group {
                    let alone = commit(&link, std::slice::from_ref(&write)).await;
                    write.answer(alone.map(|mut outcomes| outcomes.remove(0)).map_err(Into::into));
                }
            }
            Err(failure) => {
                let error = StoreError::from(failure);
                group.into_iter().for_each(|write| write.answer(Err(error.clone())));
            }
        }
    }
}

impl Pending {
    fn answer(self, written: Result<Written>) {
        // A caller that stopped waiting needs no answer.
        drop(self.caller.send(written));
    }
}

/// Returns one outcome for each write.
async fn commit(link: &Connections, group: &[Pending]) -> Result<Vec<Written>, QueryError> {
    let writes = format!("[{}]", group.iter().map(|write| &*write.json).collect::<Vec<_>>().join(","));
    let outcome = |row: &Row| {
        Ok(match row.try_get(0)? {
            "committed" => Written::Committed,
            "stale" => Written::Stale,
            "short" => Written::Short,
            _ => Written::KeyTaken(KeyOwner {
                call_id: row.try_get(1)?,
                args_digest: row.try_get(2)?,
                result: row.try_get(3)?,
            }),
        })
    };
    let rows = if group.iter().all(|write| write.bookings.is_empty()) {
        link.rows("SELECT * FROM write_linked($1::text::jsonb)", &[&writes]).await?
    } else {
        let [draws, settlements] =
            super::accounts::as_json(group.iter().map(|it| (&it.bookings, Some((&*it.job, it.version)))));
        let sql = "SELECT * FROM write_booked($1::text::jsonb, $2::text::jsonb, $3::text::jsonb)";
        link.rows(sql, &[&writes, &draws, &settlements]).await?
    };
    rows.iter().map(outcome).collect()
}

pub fn as_json(write: &Write) -> Value {
    let key = |KeyChange { key, call_id, to }: &KeyChange| {
        let (args_digest, result) = match to {
            KeyState::Claimed { args_digest } => (Some(args_digest), None),
            KeyState::Settled { result } => (None, Some(result)),
            KeyState::Free => (None, None),
        };
        json!({"tool": key.tool, "key": key.key, "call_id": call_id, "args_digest": args_digest, "result": result})
    };
    let (summary, links) = (&write.summary, Some(&write.links).filter(|links| !links.is_empty()));
    json!({
        "job": write.job,
        "version": write.version,
        "entries": write.entries,
        "state": summary.state,
        "reason": summary.reason,
        "queue": summary.queue.as_ref().map(|queue| &queue.0),
        "wake_at": summary.wake_at.map(Timestamp::as_microsecond),
        "progress": summary.progress,
        "unsettled": summary.unsettled,
        "finished_at": summary.finished_at.map(Timestamp::as_microsecond),
        "detail": encode(&summary.detail),
        "needs_person": summary.detail.needs_person,
        "definition": write.definition.as_ref().map(|it| [&it.hash, &it.body]),
        "keys": write.keys.iter().map(key).collect::<Value>(),
        "behind": write.behind.as_ref().map(|it| [&it.tool, &it.key]),
        "alerts": alerts_as_json(&write.alerts),
        "links": links.map(super::links::as_json),
        "has_ties": !write.keys.is_empty() || write.behind.is_some() || !write.alerts.is_empty() || links.is_some(),
    })
}

pub fn alerts_as_json(alerts: &[Alert]) -> Value {
    alerts.iter().map(|alert| json!([alert.topic(), encode(alert)])).collect()
}
