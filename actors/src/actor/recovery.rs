//! Puts back jobs whose actor or daemon died. It works on summaries alone, since reading the journal
//! may be what crashes.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;

use super::aside::Unreadable;
use super::context::{Context, persist};
use super::suspects::{Lineup, Sentence};
use crate::fault::Reason;
use crate::fleet::{ALONE, HostId};
use crate::job::{Entry, JobId, Queue, Record, State, alert};
use crate::store::{Filter, Row, Write, Written};

/// From an actor's first crash to its restart. It doubles with each further one.
const RESTART_DELAY: Duration = Duration::from_millis(500);
const PAGE: usize = 1000;

/// One claim on one job.
pub type Claim = (JobId, i64);

#[derive(Clone)]
pub enum Loss {
    /// The actor failed, with this message.
    Actor(String),
    /// The daemon died, or only fell silent and `may_wake`.
    Daemon { sentence: Sentence, may_wake: bool },
    /// A claim was committed and its answer lost, so no actor was started.
    Claim,
    /// The actor could not read the job.
    Unreadable(Unreadable),
}

/// Requeues the jobs of this host's last run.
pub async fn after_restart(context: &Context) {
    let membership = context.peers.as_ref().map(|peers| &peers.membership);
    let predecessor = membership.and_then(|it| it.predecessor.as_deref());
    let orphans = running(context, |row| row.host == ALONE || Some(&*row.host) == predecessor).await;
    if !orphans.is_empty() {
        tracing::warn!(jobs = orphans.len(), "the last daemon did not stop cleanly; requeueing its jobs");
    }
    // Until the first beat, it is not known which queues the other hosts understand.
    while !orphans.is_empty() && context.term().is_none() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    requeue_all(context, &orphans, false).await;
    // Retire it only now, or another host would take those jobs, not knowing that their host cannot wake.
    if let Some((membership, predecessor)) = membership.zip(predecessor) {
        persist(|| membership.retire(predecessor)).await;
    }
}

/// Requeues the jobs of a host whose lease has run out.
pub async fn after_lapse(context: &Context, host: &HostId) {
    let orphans = running(context, |row| row.host == *host).await;
    if !orphans.is_empty() {
        tracing::warn!(host, jobs = orphans.len(), "a host's lease has run out; requeueing its jobs");
    }
    requeue_all(context, &orphans, true).await;
}

/// Requeues the jobs that this host has claimed, and that are not among the `active`.
pub async fn after_lost_claim(context: &Context, active: &HashSet<Claim>) {
    let is_lost = |row: &Row| row.host == context.host() && !active.contains(&(row.id.clone(), row.claim));
    let orphans = running(context, is_lost).await;
    join_all(orphans.into_iter().map(|row| requeue(context, (row.id, row.claim), Loss::Claim))).await;
}

async fn running(context: &Context, is_wanted: impl Fn(&Row) -> bool) -> Vec<Row> {
    let filter = Filter { state: Some(State::Running), ..Filter::default() };
    let (mut rows, mut after) = (Vec::new(), 0);
    loop {
        let page = persist(|| context.store.list(&filter, after, PAGE)).await;
        let Some(last) = page.last() else { return rows };
        after = last.cursor;
        rows.extend(page.into_iter().map(|job| job.row).filter(&is_wanted));
    }
}

async fn requeue_all(context: &Context, orphans: &[Row], may_wake: bool) {
    let lineup = Lineup::of(orphans.iter().map(|row| row.summary.detail.crashes));
    let loss =
        |row: &Row| Loss::Daemon { sentence: lineup.sentence(row.summary.detail.crashes, context.format()), may_wake };
    join_all(orphans.iter().map(|row| requeue(context, (row.id.clone(), row.claim), loss(row)))).await;
}

pub async fn requeue(context: &Context, (id, claim): Claim, loss: Loss) {
    let filter = Filter { id: Some(id), ..Filter::default() };
    loop {
        let row = persist(|| context.store.list(&filter, 0, 1)).await.pop().map(|job| job.row);
        let Some(row) = row.filter(|row| row.claim == claim && row.summary.state == State::Running) else { return };
        let (write, entries) = put_back(context, &row, &loss);
        if persist(|| context.store.write(write.clone())).await == Written::Committed {
            context.alerted.send_if_modified(|()| !write.alerts.is_empty());
            return context.publish(&Row { summary: write.summary, ..row }, entries);
        }
    }
}

fn set_aside(context: &Context, row: &Row, why: &Unreadable) -> (Write, Vec<Entry>) {
    tracing::error!(job = %row.id, task = row.task, %why, "job set aside");
    (why.set_aside(row, context.format()), Vec::new())
}

fn put_back(context: &Context, row: &Row, loss: &Loss) -> (Write, Vec<Entry>) {
    if let Some(damage) = &row.damage {
        return set_aside(context, row, &Unreadable(damage.clone()));
    }
    let (now, mut summary, mut records) = (context.now(), row.summary.clone(), Vec::new());
    let crash = match loss {
        Loss::Actor(message) => Some((message.clone(), true)),
        Loss::Daemon { sentence, may_wake: false } => {
            Some(("the daemon stopped while the job was running".into(), sentence.is_blamed))
        }
        Loss::Daemon { sentence, .. } => {
            Some(("the host that was running the job fell silent".into(), sentence.is_blamed))
        }
        Loss::Claim => None,
        Loss::Unreadable(why) => return set_aside(context, row, why),
    };
    if let Some((message, blamed)) = &crash {
        summary.detail.crashes.add(*blamed);
        let may_wake = matches!(loss, Loss::Daemon { may_wake: true, .. });
        records.push(Record::Crashed { message: message.clone(), blamed: *blamed, may_wake });
    }
    let crashes = summary.detail.crashes;
    summary.state = State::Queued;
    match loss {
        _ if crashes.is_beyond_help() => {
            let message = Some(format!("it keeps crashing: {}", crash.unwrap_or_default().0));
            (summary.state, summary.reason, summary.finished_at) = (State::Dead, Some(Reason::Crash), Some(now));
            summary.detail.message = message.clone();
            records.push(Record::Finished { state: State::Dead, reason: summary.reason, message });
        }
        Loss::Actor(_) => {
            (summary.reason, summary.wake_at) =
                (Some(Reason::Crash), Some(now + RESTART_DELAY * 2u32.pow(crashes.blamed_for - 1)));
        }
        Loss::Daemon { sentence, .. } => summary.queue = Some(sentence.queue.clone()),
        _ => summary.queue = Some(if crashes.is_suspect() { Queue::suspects(1) } else { Queue::immediate() }),
    }
    let alerts = records.iter().filter_map(|record| alert(row, record)).collect();
    let entries: Vec<_> = records.into_iter().map(|record| Entry::new(now, record)).collect();
    (
        Write { entries: entries.iter().map(crate::json::encode).collect(), alerts, ..Write::of_summary(row, summary) },
        entries,
    )
}
