//! What every actor shares.

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use ractor::ActorRef;
use rand::rngs::StdRng;
use tokio::sync::{RwLock, broadcast, watch};

use super::batches::BatchCache;
use super::peers::{Notice, Peers};
use super::treasury::Treasury;
use super::windows::Windows;
use super::{supervisor, tell};
use crate::definition::Definition;
use crate::event::Event;
use crate::fault::Fault;
use crate::fleet::ALONE;
use crate::format::Format;
use crate::frozen::{Unthawed, thaw};
use crate::job::{Entry, JobId, Record, State, history};
use crate::lane::TOOLS;
use crate::live::Drafts;
use crate::program;
use crate::settings::Settings;
use crate::store::{self, Note, Past, Post, Posted, Row, Store, StoreError, StoredBatch};
use crate::time::Timestamp;
use crate::world::{Clock, Observed, Observer, Setup, World};

const ENDINGS: &str = "rienda_actors::endings";

pub struct Context {
    pub store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    pub observer: Arc<dyn Observer>,
    pub peers: Option<Arc<Peers>>,
    pub guest: Option<String>,
    pub setup: watch::Sender<Setup>,
    rng: Mutex<StdRng>,
    pub windows: Mutex<Windows>,
    pub treasury: Treasury,
    pub batches: BatchCache,
    /// Ticks whenever a request may have begun to wait for a vendor's batch.
    pub enlisted: watch::Sender<()>,
    /// Whether shippers may work. Each holds the read lock during a round, so a stop waits for them.
    pub is_shipping: RwLock<bool>,
    /// Cached by hash. There is one for each version of a task that has jobs, so the map stays small.
    definitions: Mutex<BTreeMap<String, Result<Arc<Definition>, Unthawed>>>,
    pub drafts: Drafts,
    pub events: broadcast::Sender<Arc<Event>>,
    /// Ticks whenever an alert is stored.
    pub alerted: watch::Sender<()>,
    /// Ticks whenever a lane, a key or money may have become free.
    pub news: watch::Sender<()>,
    /// A clerk has none.
    pub supervisor: OnceLock<ActorRef<supervisor::Message>>,
}

impl Context {
    pub fn new(world: World, peers: Option<Arc<Peers>>, setup: Setup, rng: StdRng) -> Self {
        Self {
            store: world.store,
            clock: world.clock,
            observer: world.observer,
            peers,
            guest: world.guest,
            setup: watch::Sender::new(setup),
            rng: Mutex::new(rng),
            windows: Mutex::default(),
            treasury: Treasury::default(),
            batches: BatchCache::default(),
            enlisted: watch::Sender::new(()),
            is_shipping: RwLock::new(true),
            definitions: Mutex::default(),
            drafts: Drafts::default(),
            events: broadcast::Sender::new(1024),
            alerted: watch::Sender::new(()),
            news: watch::Sender::new(()),
            supervisor: OnceLock::new(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.setup.borrow().settings.clone()
    }

    pub fn rng(&self) -> MutexGuard<'_, StdRng> {
        self.rng.lock()
    }

    pub async fn batch(&self, name: &str) -> store::Result<Option<Arc<StoredBatch>>> {
        self.batches.get(&*self.store, name).await
    }

    /// Narrows `past` to what follows the thread's last reset, and returns it with its journals.
    pub async fn recall(&self, past: Past) -> (Past, Vec<Vec<String>>) {
        let past = Past { since: persist(|| history::beginning(&*self.store, &past.thread)).await, ..past };
        let journals = persist(|| self.store.recall(&past)).await;
        (past, journals)
    }

    /// Whether a duty that only one host may have falls to this one just now.
    pub fn leads(&self, duty: &str) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.leads(duty))
    }

    /// The inner error is one that only a person can mend.
    pub async fn definition(&self, hash: &str) -> store::Result<Result<Arc<Definition>, Unthawed>> {
        if let Some(known @ (Ok(_) | Err(Unthawed::Newer(_)))) = self.definitions.lock().get(hash) {
            return Ok(known.clone());
        }
        let body = self.store.definition(hash).await?.ok_or_else(|| Unthawed::Damaged("it is missing".into()));
        let read = body.and_then(|body| thaw(&body)).map(Arc::new);
        self.definitions.lock().insert(hash.to_owned(), read.clone());
        Ok(read)
    }

    /// On a shared store, the definitions met so far that this host's config can run, and the damaged
    /// ones, whose jobs it claims to set them aside.
    pub fn runnable(&self) -> Option<Vec<String>> {
        self.peers.as_ref()?;
        let (settings, known) = (self.settings(), self.definitions.lock());
        let runnable = known.iter().filter(|(_, read)| match read {
            Ok(definition) => settings.unusable(definition).is_none(),
            Err(unthawed) => matches!(unthawed, Unthawed::Damaged(_)),
        });
        Some(runnable.map(|(hash, _)| hash.clone()).collect())
    }

    /// The newest format that every living host reads. It bounds what is stored for all to read, such as reasons
    /// and alerts. A job's records are bounded by its row's format.
    pub fn format(&self) -> Format {
        self.peers.as_ref().map_or(Format::NEWEST, |peers| peers.census().format())
    }

    pub fn host(&self) -> &str {
        self.peers.as_ref().map_or(ALONE, |peers| &peers.membership.host)
    }

    /// A number that stays the same while this host holds its lease without a gap. `None` during a gap.
    pub fn term(&self) -> Option<u64> {
        self.peers.as_ref().map_or(Some(0), |peers| peers.term())
    }

    pub fn notify(&self, notice: Notice) {
        if let Some(peers) = &self.peers {
            peers.notify(notice);
        }
    }

    /// Tells whoever runs the job, or may start it, that someone else has written to it.
    pub fn changed(&self, job: &JobId) {
        self.notify(Notice::Changed(job.clone()));
        if let Some(supervisor) = self.supervisor.get() {
            tell(supervisor, supervisor::Message::Changed(job.clone()));
            tell(supervisor, supervisor::Message::NewWork);
        }
    }

    /// Tells whoever runs the job that one of its waits may have a post.
    fn mailed(&self, job: &JobId) {
        self.notify(Notice::Mail(job.clone()));
        self.supervisor
            .get()
            .into_iter()
            .for_each(|supervisor| tell(supervisor, supervisor::Message::Mail(job.clone())));
    }

    pub async fn post(&self, post: Post) -> store::Result<Posted> {
        let posted = self.store.post(post).await;
        match &posted {
            Ok(Posted::Delivered(job)) => self.mailed(job),
            Ok(_) => {}
            // The post may have been committed despite the error, and delivered to any job.
            Err(_) => {
                self.notify(Notice::Missed);
                self.supervisor.get().into_iter().for_each(|supervisor| tell(supervisor, supervisor::Message::CatchUp));
            }
        }
        posted
    }

    pub async fn swap_note(&self, note: Note) -> store::Result<bool> {
        let has_alerts = !note.alerts.is_empty();
        // Announce the alerts even on an error, since the note may have been committed.
        let swapped = self.store.swap_note(note).await;
        self.alerted.send_if_modified(|()| has_alerts);
        swapped
    }

    /// Tells the log and the observer of one attempt.
    pub fn observe(&self, request: &Observed) {
        let (job, step) = request.job.map(|(row, step)| (row.id.as_str(), step)).unzip();
        let (lane, attempt, ms) = (request.lane, request.attempt, request.took.as_millis() as u64);
        let (model, tool) =
            if lane.provider() == TOOLS { (None, Some(lane.model())) } else { (Some(lane.as_str()), None) };
        let fallback = request.is_fallback.then_some(true);
        match request.fault {
            None => tracing::info!(job, step, attempt, model, tool, fallback, ms, "request answered"),
            Some(fault @ Fault { class, status, code, message: detail, request_id, .. }) => {
                let what = match tool {
                    Some(tool) if program::is_start(tool) => "program",
                    Some(_) if fault.is_of_process() => "command",
                    _ => "request",
                };
                tracing::warn!(job, step, attempt, model, tool, fallback, ms, %class, status, code, request_id, detail, "{what} failed");
            }
        }
        self.observer.request(request);
    }

    /// Tells the log and any listeners of entries that are now durable.
    pub fn publish(&self, row: &Row, entries: Vec<Entry>) {
        let (job, task) = (row.id.as_str(), row.task.as_str());
        for entry in entries {
            match &entry.record {
                Record::Held(hold) => {
                    tracing::warn!(target: ENDINGS, job, task, reason = %hold.reason, detail = hold.message, "job held")
                }
                Record::Finished { state: State::Dead, reason, message } => {
                    tracing::warn!(target: ENDINGS, job, task, reason = reason.map(<&str>::from), detail = message, "job dead");
                }
                Record::Finished { state, .. } => tracing::info!(target: ENDINGS, job, task, "job {state}"),
                Record::Cut { step, limit, refused_by, .. } => {
                    tracing::info!(job, task, %step, limit, "request cut to fit the context");
                    refused_by.iter().for_each(|model| self.windows.lock().learn(task, model, *limit, entry.at));
                }
                _ => {}
            }
            if matches!(entry.record, Record::Batched { batch: None, .. } | Record::Retried { .. }) {
                self.enlisted.send_replace(());
            }
            if let (Record::Finished { reason: Some(_), .. } | Record::Retried { .. }, Some(batch)) =
                (&entry.record, &row.batch)
            {
                self.batches.recount(batch);
            }
            if matches!(entry.record, Record::Finished { .. }) {
                self.observer.finished(row);
                row.ancestors.last().into_iter().for_each(|parent| self.mailed(parent));
            }
            if crate::job::alert(row, &entry.record).is_some() {
                self.alerted.send_replace(());
            }
            if self.events.receiver_count() > 0 || self.peers.is_some() {
                let event =
                    Arc::new(Event { job: row.id.clone(), task: row.task.clone(), client: row.client.clone(), entry });
                self.peers.iter().for_each(|peers| peers.publish(&event));
                drop(self.events.send(event));
            }
        }
    }
}

/// Repeats a store call until it works. Whoever waits here starts no effect, and carries on by
/// itself once a lock is lifted or the disk has room.
pub async fn persist<T, F: Future<Output = Result<T, StoreError>>>(mut call: impl FnMut() -> F) -> T {
    let mut pause = Duration::from_millis(50);
    loop {
        match call().await {
            Ok(value) => return value,
            // The store reports its own outages, once and not for each job.
            Err(error) => tracing::debug!(%error, "waiting for the store"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
