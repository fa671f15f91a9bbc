//! Children, waits and posts, as `002-links.sql` takes and gives them.

use rienda_actors::job::JobId;
use rienda_actors::store::{Audience, Child, Letter, Links, Post, Posted, Topic, WaitChange, WaitState, Waiter};
use rienda_actors::time::Timestamp;
use serde_json::{Value, json};

use super::link::{Connections, QueryError};
use crate::store::{decode, query};

pub fn as_json(links: &Links) -> Value {
    let child = |Child { id, task, definition, thread, input, queue, wake_at, at }: &Child| {
        let (wake_at, at) = (wake_at.map(Timestamp::as_microsecond), at.as_microsecond());
        json!({
            "common": {"task": task, "definition": definition.hash, "queue": queue.0, "wake_at": wake_at, "at": at},
            "body": definition.body,
            "job": {"id": id, "thread": thread, "input": input},
        })
    };
    let wait = |WaitChange { name, to }: &WaitChange| match to {
        WaitState::Open(topic) => json!({"name": name, "topic": topic}),
        ended => json!({"name": name, "is_taken": *ended == WaitState::Taken}),
    };
    json!({
        "children": links.children.iter().map(child).collect::<Value>(),
        "waits": links.waits.iter().map(wait).collect::<Value>(),
        "posts": links.posts.iter().map(post_as_json).collect::<Value>(),
        "listens": links.listens,
        "joins_thread": links.joins_thread,
        "job_keys": links.job_keys,
    })
}

fn post_as_json(Post { topic, key, data, at, is_kept }: &Post) -> Value {
    json!({"topic": topic, "key": key, "data": data, "at": at.as_microsecond(), "is_kept": is_kept})
}

pub async fn post(link: &Connections, post: &Post) -> Result<Posted, QueryError> {
    let row = link.row("SELECT * FROM add_post($1::text::jsonb)", &[&post_as_json(post).to_string()]).await?;
    Ok(match (row.try_get(0)?, row.try_get::<_, Option<String>>(1)?) {
        (_, Some(job)) => Posted::Delivered(job.into()),
        ("kept", _) => Posted::Kept,
        ("dropped", _) => Posted::Dropped,
        _ => Posted::Repeated,
    })
}

pub async fn mail(link: &Connections, job: &JobId) -> Result<Vec<Letter>, QueryError> {
    let read = |row: &tokio_postgres::Row| Ok(decode::letter(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
    link.rows(query::MAIL, &[&job.as_str()]).await?.iter().map(read).collect()
}

pub async fn audiences(link: &Connections, prefix: &str) -> Result<Vec<Audience>, QueryError> {
    let read = |row: &tokio_postgres::Row| {
        let waits = row.try_get::<_, i64>(1)?.unsigned_abs();
        Ok(Audience { topic: Topic(row.try_get(0)?), waits, newest: row.try_get(2)? })
    };
    link.rows(&query::audiences(), &[&prefix, &query::past_prefix(prefix)]).await?.iter().map(read).collect()
}

pub async fn waiters(
    link: &Connections,
    topic: &Topic,
    guest: &str,
    after: i64,
    limit: usize,
) -> Result<Vec<Waiter>, QueryError> {
    let read = |row: &tokio_postgres::Row| {
        Ok(Waiter { cursor: row.try_get(0)?, job: row.try_get::<_, String>(1)?.into(), name: row.try_get(2)? })
    };
    link.rows(&query::waiters(), &[&topic.0, &after, &guest, &(limit as i64)]).await?.iter().map(read).collect()
}
