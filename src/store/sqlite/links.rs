//! Children, waits and posts.

use rienda_actors::job::JobId;
use rienda_actors::store::{Audience, Child, Letter, Links, Post, Posted, Topic, WaitChange, WaitState, Waiter};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, params};

use super::rows::Cached;
use super::{submit, write};
use crate::store::erase::erased_name;
use crate::store::{decode, query};

/// The last part of the write of the job `n`.
pub fn link(db: &Connection, n: i64, links: &Links) -> Result<()> {
    links.children.iter().try_for_each(|child| add_child(db, n, child))?;
    links.waits.iter().try_for_each(|change| change_wait(db, n, change))?;
    links.posts.iter().try_for_each(|it| post(db, it).map(drop))?;
    for key in &links.job_keys {
        // Retention fills in the times only of a job's own key, so these extra keys get theirs from the start.
        let sql = "INSERT OR IGNORE INTO job_keys SELECT task, ?, '', id, 'done', created_at, created_at, 0 FROM jobs WHERE n = ?";
        db.run(sql, params![key, n])?;
    }
    if links.listens && db.one("SELECT 1 FROM waits WHERE job = ? AND post IS NOT NULL", [n], |_| Ok(()))?.is_some() {
        wake(db, n)?;
    }
    Ok(())
}

fn add_child(db: &Connection, parent: i64, child: &Child) -> Result<()> {
    let Child { id, task, definition, thread, input, queue, wake_at, at } = child;
    submit::define(db, definition)?;
    let blocked = thread.as_ref().map(|thread| write::thread_is_busy(db, thread)).transpose()?;
    db.run(
        "INSERT INTO jobs (id, task, thread, created_at, definition, state, queue, wake_at, blocked,
                           priority, guest, format, ancestors, client, sponsors)
         SELECT ?, ?, ?, ?, ?, 'queued', ?, ?, ?, priority, guest, format, coalesce(ancestors || ' ', '') || id, client,
                json_insert(coalesce(sponsors, '[]'), '$[#]', json_array(id, task, thread, batch, created_at))
         FROM jobs WHERE n = ?",
        params![
            id.as_str(),
            task,
            thread,
            at.as_microsecond(),
            definition.hash,
            queue.0,
            wake_at.map(Timestamp::as_microsecond),
            blocked.unwrap_or(false),
            parent,
        ],
    )?;
    submit::store_input(db, input)?;
    db.run("UPDATE counts SET jobs = jobs + 1 WHERE state = 'queued'", []).map(drop)
}

fn change_wait(db: &Connection, job: i64, WaitChange { name, to }: &WaitChange) -> Result<()> {
    if let WaitState::Open(topic) = to {
        db.run("INSERT OR IGNORE INTO waits (job, name, topic) VALUES (?, ?, ?)", params![job, name, topic.0])?;
        return pair(db, &topic.0).map(drop);
    }
    let sql = "DELETE FROM waits WHERE job = ? AND name = ? RETURNING topic, post";
    let ended = db.one(sql, params![job, name], |row| <(String, Option<i64>)>::try_from(row))?;
    let Some((topic, Some(post))) = ended else { return Ok(()) };
    if *to == WaitState::Closed {
        db.run("UPDATE posts SET is_free = 1 WHERE n = ?", [post])?;
        return pair(db, &topic).map(drop);
    }
    use_up(db, post)
}

/// All that stays of a post is what makes a repeat of its key harmless.
pub fn use_up(db: &Connection, post: i64) -> Result<()> {
    db.run("DELETE FROM posts WHERE n = ? AND key IS NULL", [post])?;
    let keyed = db.one("SELECT topic, key FROM posts WHERE n = ?", [post], |row| <(String, String)>::try_from(row))?;
    let Some((topic, key)) = keyed else { return Ok(()) };
    let sql = "UPDATE posts SET topic = ?, key = ?, data = NULL, is_free = 0 WHERE n = ?";
    db.run(sql, params![erased_name(&topic), erased_name(&key), post]).map(drop)
}

pub fn post(db: &Connection, Post { topic, key, data, at, is_kept }: &Post) -> Result<Posted> {
    let known = "SELECT 1 FROM posts WHERE topic IN (?, ?) AND key IN (?, ?) AND key IS NOT NULL";
    if let Some(key) = key
        && db.one(known, [&topic.0, &erased_name(&topic.0), key, &erased_name(key)], |_| Ok(()))?.is_some()
    {
        return Ok(Posted::Repeated);
    }
    if !is_kept && oldest_wait(db, &topic.0)?.is_none() {
        return Ok(Posted::Dropped);
    }
    db.run(
        "INSERT INTO posts (topic, key, data, at) VALUES (?, ?, ?, ?)",
        params![topic.0, key, data, at.as_microsecond()],
    )?;
    Ok(pair(db, &topic.0)?.map_or(Posted::Kept, Posted::Delivered))
}

/// The wait's `n`, and its job's `n` and id. A job that was ended without its journal has left its waits open.
fn oldest_wait(db: &Connection, topic: &str) -> Result<Option<(i64, i64, String)>> {
    let sql = "SELECT w.n, j.n, j.id FROM waits w CROSS JOIN jobs j
               WHERE w.topic = ? AND w.post IS NULL AND j.n = w.job AND j.finished_at IS NULL ORDER BY w.n LIMIT 1";
    db.one(sql, [topic], |row| row.try_into())
}

/// Pairs the topic's oldest free post with its oldest wait. This runs after each new wait or post, so one pair is
/// enough.
fn pair(db: &Connection, topic: &str) -> Result<Option<JobId>> {
    let sql = "SELECT n FROM posts WHERE topic = ? AND is_free ORDER BY n LIMIT 1";
    let Some(post) = db.one(sql, [topic], |row| row.get::<_, i64>(0))? else { return Ok(None) };
    let Some((wait, job, id)) = oldest_wait(db, topic)? else { return Ok(None) };
    db.run("UPDATE posts SET is_free = 0 WHERE n = ?", [post])?;
    db.run("UPDATE waits SET post = ? WHERE n = ?", [post, wait])?;
    wake(db, job).map(|_| Some(id.into()))
}

fn wake(db: &Connection, job: i64) -> Result<usize> {
    db.run("UPDATE jobs SET queue = '', behind = NULL WHERE n = ? AND state = 'queued'", [job])
}

pub fn mail(db: &Connection, job: &JobId) -> Result<Vec<Letter>> {
    db.all(query::MAIL, [job.as_str()], |row| Ok(decode::letter(row.get(0)?, super::rows::json(row, 1)?, row.get(2)?)))
}

pub fn audiences(db: &Connection, prefix: &str) -> Result<Vec<Audience>> {
    db.all(&query::audiences(), [prefix, &query::past_prefix(prefix)], |row| {
        Ok(Audience { topic: Topic(row.get(0)?), waits: row.get::<_, i64>(1)?.unsigned_abs(), newest: row.get(2)? })
    })
}

pub fn waiters(db: &Connection, topic: &Topic, guest: &str, after: i64, limit: usize) -> Result<Vec<Waiter>> {
    db.all(&query::waiters(), params![topic.0, after, guest, limit as i64], |row| {
        Ok(Waiter { cursor: row.get(0)?, job: row.get::<_, String>(1)?.into(), name: row.get(2)? })
    })
}
