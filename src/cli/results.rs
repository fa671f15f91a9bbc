//! Waits for jobs, prints them in order, and says what became of them.

use std::collections::BTreeSet;

use futures_util::{FutureExt, StreamExt};
use indicatif::{HumanDuration, ProgressBar};
use reqwest::Method;
use rienda_actors::fault::Reason;
use rienda_actors::fault::process::UNSTARTED;
use rienda_actors::job::{JobId, State};
use rienda_actors::lane::Remedy;
use rienda_actors::money::Money;
use rienda_actors::program;
use rienda_actors::store::{Counts, Group};

use super::client::{self, Client};
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::out::Draft;
use super::render::{Printer, Style, open_hook, tally};
use super::repeat::{Repeat, ways_to_resume};
use super::{Context, log};
use crate::desk::view::{FailedRequest, Job};
use crate::server::view::{Follow, Frame};

/// The most ids in a command that is offered for pasting. Larger groups are chosen by a filter.
const MOST_IDS: usize = 1000;
const MOST_HOOKS: usize = 5;

pub struct Results<'a> {
    context: &'a Context,
    printer: Printer,
    bar: Option<ProgressBar>,
    /// For `--out`.
    draft: Option<Draft>,
    counts: Counts,
    reused: u64,
    /// What the whole batch had cost at the last news.
    spent: Option<Money>,
    /// `None` once a job had no price.
    cost: Option<Money>,
    /// Whether each printed job says why it failed.
    rows_say_why: bool,
    /// The first job that is dead or cancelled.
    first_failed: Option<Box<Job>>,
    /// The first job that stopped because its program failed.
    failed_program: Option<JobId>,
    dead: Vec<String>,
    stuck: Vec<String>,
    remedies: BTreeSet<Remedy>,
    /// What became of the hooks that their jobs did not deliver.
    hooks: Vec<String>,
    was_hosting: bool,
    repeat: Option<Repeat>,
}

impl<'a> Results<'a> {
    /// `jobs` is how many there will be, if a progress bar is wanted.
    pub fn new(context: &'a Context, style: Style, jobs: Option<u64>) -> Self {
        let rows_say_why = matches!(style, Style::Result);
        let (printer, bar) = (Printer::new(style), jobs.map(log::progress_bar));
        Self {
            context,
            printer,
            bar,
            draft: None,
            counts: Counts::new(),
            reused: 0,
            spent: None,
            cost: Some(Money::ZERO),
            rows_say_why,
            first_failed: None,
            failed_program: None,
            dead: Vec::new(),
            stuck: Vec::new(),
            remedies: BTreeSet::new(),
            hooks: Vec::new(),
            was_hosting: false,
            repeat: None,
        }
    }

    pub fn writing(self, draft: Option<Draft>) -> Self {
        Self { draft, ..self }
    }

    pub async fn follow(mut self, daemon: &mut HostingClient, groups: impl IntoIterator<Item = Group>) -> Result<Self> {
        for group in groups {
            let mut follow = Follow { group, after: 0, max_wait: daemon.max_wait, with_spent: true };
            let outcome = daemon.resuming(async |client| self.read(client, &mut follow).await).await;
            self.printer.flush()?;
            outcome?;
        }
        (self.bar, self.was_hosting, self.repeat) = (None, daemon.is_hosting(), daemon.repeat);
        self.draft.take().map_or(Ok(()), Draft::finish).map(|()| self)
    }

    async fn read(&mut self, client: &Client, follow: &mut Follow) -> Result {
        let mut lines = client.lines(client.request(Method::POST, &["follow"]).json(follow)).await?;
        loop {
            // Results are written in bulk, but never held back while the next is waited for.
            let line = match lines.next().now_or_never() {
                Some(line) => line,
                None => self.printer.flush().map(|()| lines.next())?.await,
            };
            match client::parse(line.ok_or_else(|| Exit::Disconnected("its answer broke off".into()))??.as_bytes())? {
                Frame::Job { cursor, job } => {
                    follow.after = cursor;
                    self.take(job)?;
                }
                Frame::Progress(counts) => self.show_progress(&counts),
                Frame::Spent(spent) => self.spent = Some(spent),
                Frame::End { stuck, remedies } => {
                    self.stuck.extend(stuck);
                    self.remedies.extend(remedies);
                    return Ok(());
                }
            }
        }
    }

    fn take(&mut self, job: Box<Job>) -> Result {
        self.printer.print(&job)?;
        self.draft.iter_mut().try_for_each(|draft| draft.push(&job))?;
        self.reused += u64::from(job.reused_from.is_some());
        self.hooks.extend(job.hooks.iter().map(|hook| format!("Job {}: {}", job.id, open_hook(hook))));
        self.cost = self.cost.zip(job.cost).map(|(so_far, more)| so_far + more);
        *self.counts.entry(job.state).or_default() += 1;
        if job.state == State::Dead && self.dead.len() < MOST_IDS {
            self.dead.push(job.id.to_string());
        }
        if self.failed_program.is_none() && has_failed_program(&job) {
            self.failed_program = Some(job.id.clone());
        }
        if matches!(job.state, State::Dead | State::Cancelled) && self.first_failed.is_none() {
            self.first_failed = Some(job);
        }
        Ok(())
    }

    fn show_progress(&self, counts: &Counts) {
        if let Some(bar) = &self.bar {
            let (is_first, finished) =
                (bar.message().is_empty(), counts.iter().filter(|(state, _)| state.is_finished()));
            bar.set_length(counts.values().sum());
            bar.set_position(finished.map(|(_, jobs)| jobs).sum());
            // The rows that an earlier run has finished say nothing of the pace.
            if is_first {
                bar.reset_eta();
            }
            let spent = self.spent.map(|spent| format!("; {spent} spent")).unwrap_or_default();
            let left = (bar.per_sec() > 0.0).then(|| format!("; about {} left", HumanDuration(bar.eta())));
            bar.set_message(format!("{}{spent}{}", tally(counts), left.unwrap_or_default()));
        }
    }

    pub fn all_finished(&self) -> bool {
        self.counts.keys().all(|state| state.is_finished())
    }

    /// `retry` is a filter that chooses the dead jobs. With none, they are named by their ids.
    pub fn conclude(self, retry: Option<String>) -> Result {
        let (jobs, rienda) = (self.counts.values().sum::<u64>(), self.context.command_prefix());
        if jobs > 1 {
            let cost = self.cost.filter(|cost| *cost > Money::ZERO).map(|cost| format!(" They cost {cost}."));
            let reused = (self.reused > 0).then(|| format!(" {} took an earlier result.", self.reused));
            let remarks = String::from_iter(reused.into_iter().chain(cost));
            log::note(format!("{jobs} jobs: {}.{remarks}", tally(&self.counts)));
        }
        if self.printer.cut_short > 0 {
            let rows = crate::text::count(self.printer.cut_short, "row");
            log::note(format!(
                "warning: {rows} had output that is not among the properties of `output_schema`, and so not in the table. --json has all of it."
            ));
        }
        if let Some(job) = self.first_failed.as_ref().filter(|_| !self.rows_say_why) {
            let reason = job.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            log::note(format!(
                "Job {} is {}{reason}: {}",
                job.id,
                job.state,
                job.message.as_deref().unwrap_or_default()
            ));
        }
        self.hooks.iter().take(MOST_HOOKS).for_each(log::note);
        if self.hooks.len() > MOST_HOOKS {
            log::note(format!(
                "So it is with {} more; `{rienda} jobs --json` has them under `hooks`.",
                self.hooks.len() - MOST_HOOKS
            ));
        }
        if self.was_hosting && !self.hooks.is_empty() {
            log::note(format!("What is owed is sent only under a daemon: `{rienda} serve`."));
        }
        if !self.dead.is_empty() {
            let which = retry.unwrap_or_else(|| self.dead.join(" "));
            log::note(format!("To retry only what failed: {rienda} dead retry {which} --wait"));
        }
        if !self.all_finished() {
            log::note("Not waiting any longer. The unfinished jobs stay stored, because:");
            self.stuck.iter().take(10).for_each(|why| log::note(format!("  {why}")));
            // A stop at `--max-dead` has its own advice on how to go on.
            if self.was_hosting && self.remedies.iter().any(|remedy| *remedy != Remedy::MaxDead) {
                let resumes = self.remedies.contains(&Remedy::ProviderResume);
                let too = if resumes { ", which `provider resume` needs too" } else { "" };
                let ways = ways_to_resume(self.context, self.repeat);
                log::note(format!("They go on only under a daemon{too}: {ways}"));
            }
        }
        self.failed_program.iter().for_each(|id| log::note(format!("For the program's stderr: {rienda} show {id}")));
        if self.counts.keys().all(|state| *state == State::Done) { Ok(()) } else { Err(Exit::NotDone) }
    }
}

/// Whether the job is dead or held after its program ran and failed. Its message has only the last line of stderr.
fn has_failed_program(job: &Job) -> bool {
    let is_of_run = |it: &FailedRequest| program::is_start(&it.target) && !it.message.starts_with(UNSTARTED);
    (job.state == State::Dead || job.reason == Some(Reason::InDoubt)) && job.failures.last().is_some_and(is_of_run)
}
