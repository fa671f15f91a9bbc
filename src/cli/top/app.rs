//! What `top` knows, and how news from the daemon changes it.

use std::collections::VecDeque;

use ratatui::crossterm::event::KeyEvent;
use ratatui::layout::Size;
use rienda_actors::fault::Fault;
use rienda_actors::job::{JobId, State};
use rienda_actors::lane::{LaneState, LaneStatus};
use rienda_actors::time::Timestamp;
use serde::Deserialize;

use super::action::{Action, Verb};
use super::history::{History, lane_name};
use super::words::wrap;
use crate::cli::render;
use crate::desk::view::Job;
use crate::server::view::Status;

/// The states that most need a person come first.
pub const TABS: [State; 4] = [State::Held, State::Dead, State::Running, State::Queued];
pub const LISTED_JOBS: usize = 200;
const KEPT_FAILURES: usize = 200;
/// The indent of a wrapped line in a job's story, which keeps it clear of the label.
const STORY_INDENT: usize = 9;
/// For how many samples a tool stays listed after its last call.
const TOOL_LINGER: usize = 10;

pub enum Message {
    Key(KeyEvent),
    Resized(Size),
    Snapshot(Box<Snapshot>),
    /// Why there is no snapshot.
    Lost(String),
    Failed(FailedEvent),
    /// How many events were dropped before they reached `top`.
    Missed(u64),
    Acted(Result<String, String>),
}

#[derive(Debug)]
pub enum Effect {
    Act(Action),
    Refresh,
    Quit,
}

/// What is to be fetched beside the status.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub tab: State,
    pub opened: Option<JobId>,
}

pub struct Snapshot {
    pub want: Want,
    pub at: Timestamp,
    pub status: Status,
    pub jobs: Vec<Job>,
    pub opened: Option<Result<Job, String>>,
}

/// An event of the kind `failed`.
#[derive(Deserialize)]
pub struct FailedEvent {
    pub at: Timestamp,
    pub job: JobId,
    pub task: String,
    pub step: String,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pane {
    Lanes,
    Jobs,
    Failures,
}

/// One job, on the whole screen.
pub struct Opened {
    pub id: JobId,
    pub job: Option<Job>,
    /// The verb whose key opened the job. Its question is asked once the job's held call is known.
    pub pending: Option<Verb>,
    pub lines: Vec<String>,
    pub scroll: usize,
}

pub struct App {
    pub size: Size,
    pub status: Status,
    /// When the status came.
    pub at: Timestamp,
    pub history: History,
    pub lanes: Vec<LaneStatus>,
    pub tab: State,
    /// `None` until this tab's jobs have been fetched.
    pub jobs: Option<Vec<Job>>,
    /// Newest first.
    pub failures: VecDeque<FailedEvent>,
    pub missed: u64,
    pub focus: Pane,
    /// The chosen row of each [`Pane`].
    cursors: [usize; 3],
    pub opened: Option<Opened>,
    /// The action that is waiting for a yes.
    pub asking: Option<Action>,
    /// How the last action went. The next key clears it.
    pub notice: Option<Result<String, String>>,
    pub lost: Option<String>,
}

impl App {
    pub fn new(status: Status, at: Timestamp) -> Self {
        let tab = TABS.into_iter().find(|state| status.jobs.get(state) > Some(&0)).unwrap_or(State::Running);
        let mut app = Self {
            size: Size::default(),
            status,
            at,
            history: History::default(),
            lanes: Vec::new(),
            tab,
            jobs: None,
            failures: VecDeque::new(),
            missed: 0,
            focus: Pane::Jobs,
            cursors: [0; 3],
            opened: None,
            asking: None,
            notice: None,
            lost: None,
        };
        app.digest_status();
        app
    }

    pub fn want(&self) -> Want {
        Want { tab: self.tab, opened: self.opened.as_ref().map(|opened| opened.id.clone()) }
    }

    pub fn update(&mut self, message: Message) -> Option<Effect> {
        match message {
            Message::Key(key) => return self.on_key(key),
            Message::Resized(size) => {
                self.size = size;
                self.retell();
            }
            Message::Snapshot(snapshot) => self.on_snapshot(*snapshot),
            Message::Lost(why) => self.lost = Some(why),
            Message::Failed(failure) => {
                self.failures.push_front(failure);
                self.failures.truncate(KEPT_FAILURES);
                let is_being_read = self.focus == Pane::Failures && self.failures.len() > 1;
                self.point(Pane::Failures, if is_being_read { self.cursor(Pane::Failures) + 1 } else { 0 });
            }
            Message::Missed(events) => self.missed = self.missed.saturating_add(events),
            Message::Acted(outcome) => {
                self.notice = Some(outcome);
                return Some(Effect::Refresh);
            }
        }
        None
    }

    fn on_snapshot(&mut self, Snapshot { want, at, status, jobs, opened }: Snapshot) {
        if status.started_at != self.status.started_at {
            self.notice = Some(Ok(format!("The daemon restarted at {} UTC.", status.started_at.strftime("%T"))));
        }
        (self.status, self.at, self.lost) = (status, at, None);
        self.digest_status();
        if want.tab == self.tab {
            let kept = self.job().and_then(|chosen| jobs.iter().position(|job| job.id == chosen.id));
            self.jobs = Some(jobs);
            self.point(Pane::Jobs, kept.unwrap_or(self.cursor(Pane::Jobs)));
        }
        let Some(shown) = self.opened.as_mut().filter(|shown| want.opened.as_ref() == Some(&shown.id)) else { return };
        match opened {
            Some(Ok(job)) => {
                if let Some(verb) = shown.pending.take() {
                    self.asking = verb.on_job(&job);
                    self.notice =
                        self.asking.is_none().then(|| Err(format!("The job has moved on: it is {}.", job.state)));
                }
                shown.job = Some(job);
                self.retell();
            }
            Some(Err(why)) => (self.opened, self.notice) = (None, Some(Err(why))),
            None => {}
        }
    }

    fn digest_status(&mut self) {
        self.history.add(&self.status, self.at);
        let chosen = self.lane().filter(|_| self.focus == Pane::Lanes).map(lane_name);
        // Idle tools are left out, since they would bury those that have something to report.
        let has_news = |tool: &&LaneStatus| {
            tool.state != LaneState::Ready
                || tool.in_flight > 0
                || self.history.rpm(tool).iter().rev().take(TOOL_LINGER).any(|rpm| *rpm > 0.0)
        };
        self.lanes = self.status.lanes.iter().chain(self.status.tools.iter().filter(has_news)).cloned().collect();
        self.lanes.sort_by_key(|lane| match lane.state {
            LaneState::Disabled => 2,
            LaneState::Ready | LaneState::Limited => 1,
            _ => 0,
        });
        let kept = self.lanes.iter().position(|lane| Some(lane_name(lane)) == chosen);
        self.point(Pane::Lanes, kept.unwrap_or(0));
    }

    /// Fits the opened job's story to the screen.
    fn retell(&mut self) {
        if let Some(Opened { job: Some(job), lines, scroll, .. }) = &mut self.opened {
            *lines = wrap(render::story(job, &[]).trim_end(), self.size.width.into(), STORY_INDENT);
            let line = *scroll;
            self.scroll_to(line);
        }
    }

    /// The rows between the title and the keys.
    pub fn page(&self) -> usize {
        self.size.height.saturating_sub(3).into()
    }

    pub fn scroll_to(&mut self, line: usize) {
        let page = self.page();
        if let Some(opened) = &mut self.opened {
            opened.scroll = line.min(opened.lines.len().saturating_sub(page));
        }
    }

    pub fn cursor(&self, pane: Pane) -> usize {
        self.cursors[pane as usize]
    }

    /// Moves the pane's cursor to `row`, or to the last row if there are fewer.
    pub fn point(&mut self, pane: Pane, row: usize) {
        let rows = match pane {
            Pane::Lanes => self.lanes.len(),
            Pane::Jobs => self.jobs.as_ref().map_or(0, Vec::len),
            Pane::Failures => self.failures.len(),
        };
        self.cursors[pane as usize] = row.min(rows.saturating_sub(1));
    }

    pub fn lane(&self) -> Option<&LaneStatus> {
        self.lanes.get(self.cursor(Pane::Lanes))
    }

    pub fn job(&self) -> Option<&Job> {
        self.jobs.as_ref()?.get(self.cursor(Pane::Jobs))
    }

    pub fn jobs_in(&self, state: State) -> u64 {
        self.status.jobs.get(&state).copied().unwrap_or(0)
    }
}
