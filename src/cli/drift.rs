//! Warns where jobs do not run as the config on disk and the command's flags say.

use std::collections::BTreeSet;

use rienda_actors::definition::Definition;
use rienda_actors::store::Group;
use serde_json::{Value, json};

use super::args::Work;
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::{Context, log};
use crate::config::{Config, Disabled};
use crate::desk::view::Page;
use crate::server::view::{Definitions, InUse, Survey};
use crate::text::count;

pub struct Drift {
    warnings: Vec<String>,
    /// The definitions of the jobs that were asked about.
    pub stored: Vec<InUse>,
}

impl Drift {
    /// `earlier` are the work's jobs, if some may have been stored before.
    pub async fn find(
        context: &Context,
        daemon: &mut HostingClient,
        work: &Work,
        earlier: Option<Group>,
    ) -> Result<Self> {
        let survey = Survey { task: work.task.clone(), group: earlier };
        let Definitions { config, current, stored } =
            unless_unanswered(daemon.resuming(async |client| client.post(&["definitions"], &survey).await).await)?;
        let mut warnings = Vec::new();
        if let Some(current) = current {
            if !daemon.is_hosting() {
                warnings.extend(unread_edits(context, &work.task, &config, &current));
            }
            let wanted = current.with_choices(work.model.as_ref(), work.tier);
            warnings.extend(survey.group.and_then(|group| stored_earlier(context, work, &group, &wanted, &stored)));
        }
        Ok(Self { warnings, stored })
    }

    /// The same rows with another `--model` or `--thread` are other work, which a resumed run seldom means.
    pub async fn find_twin(
        &mut self,
        context: &Context,
        daemon: &mut HostingClient,
        work: &Work,
        batch: &str,
    ) -> Result {
        for other in unless_unanswered(twins(daemon, &work.task, batch).await)? {
            self.warnings.push(format!(
                "the unfinished batch {other} begins with the same rows, but has another --model, --thread, --batch \
                 or further rows. This is a new batch, so rows that finished there run again.\n  \
                 To stop this one: {}\n  To stop that one: {}",
                context.how_to_cancel(&Group::Batch(batch.into())),
                context.how_to_cancel(&Group::Batch(other.clone()))
            ));
        }
        Ok(())
    }

    pub fn warn(&self) {
        self.warnings.iter().for_each(|warning| log::note(format!("warning: {warning}")));
    }
}

/// The daemon may have left, or be too old to know a route. The jobs are stored, and must not seem refused.
fn unless_unanswered<T: Default>(answer: Result<T>) -> Result<T> {
    match answer {
        Err(Exit::Refused(_) | Exit::NoDaemon(_) | Exit::Disconnected(_)) => Ok(T::default()),
        answer => answer,
    }
}

/// The task's other unfinished batches that begin with the same rows.
async fn twins(daemon: &mut HostingClient, task: &str, batch: &str) -> Result<Vec<String>> {
    let mut list = async |query: &[(&str, &str)]| {
        daemon.resuming(async |client| client.get::<Page>(&["jobs"], &query).await).await.map(|page| page.jobs)
    };
    let waiting = list(&[("task", task), ("state", "queued"), ("limit", "20")]).await?;
    let others: BTreeSet<_> = waiting.into_iter().filter_map(|job| job.batch).filter(|it| it != batch).collect();
    let mut twins = Vec::new();
    if others.is_empty() {
        return Ok(twins);
    }
    let mut start_of = async |batch: &str| {
        list(&[("batch", batch), ("limit", "3")])
            .await
            .map(|jobs| Vec::from_iter(jobs.into_iter().map(|job| job.input)))
    };
    let own = start_of(batch).await?;
    for other in others {
        if start_of(&other).await? == own {
            twins.push(other);
        }
    }
    Ok(twins)
}

fn unread_edits(context: &Context, task: &str, digest: &str, current: &Definition) -> Option<String> {
    let (path, rienda) = (context.config_path.display(), context.command_prefix());
    let Ok(config) = Config::load(&context.config_path) else {
        return Some(format!(
            "{path} is not valid, and the daemon goes by the config that it read before; see `{rienda} check`."
        ));
    };
    if config.digest() == digest {
        return None;
    }
    // A config file that lacks the task serves only to find the daemon's socket, so there is nothing to compare.
    let written = config.settings(&Disabled { providers: [].into(), tools: [].into() }).tasks.remove(task)?;
    let changed = differences(current, &written);
    let what = if changed.is_empty() { String::new() } else { format!(" in {}", listed(&changed)) };
    Some(format!(
        "{path} differs{what} from the config that the daemon read, and this work runs under the old one.\n  \
         For later work to use the file as it is now: {rienda} reload"
    ))
}

fn stored_earlier(
    context: &Context,
    work: &Work,
    group: &Group,
    wanted: &Definition,
    stored: &[InUse],
) -> Option<String> {
    let (mut changed, mut jobs, mut unfinished) = (BTreeSet::new(), 0, 0);
    for used in stored {
        let mut own = differences(&used.definition, wanted);
        // The tier does not change an answer, so it matters only for unfinished jobs.
        own.retain(|key| used.unfinished > 0 || !key.ends_with("tier`"));
        if !own.is_empty() {
            (jobs, unfinished) = (jobs + used.jobs, unfinished + used.unfinished);
            changed.extend(own);
        }
    }
    let anew = match (&work.key, &work.key_field) {
        (Some(_), _) => "with a new --key",
        (_, Some(_)) => "with --redo all, or without --key-field and with a new --batch NAME",
        _ => "with --redo all, or with a new --batch NAME",
    };
    let mut warning = format!(
        "{} stored before a change of {} will not use that change.\n  To run anew with it, repeat this command {anew}.",
        count(jobs, "job"),
        listed(&changed)
    );
    if unfinished > 0 {
        warning += if work.file.is_some() { " --redo unfinished keeps the rows that have ended." } else { "" };
        warning += &format!("\n  To stop the {unfinished} unfinished: {}", context.how_to_cancel(group));
    }
    (jobs > 0).then_some(warning)
}

fn listed(differences: &BTreeSet<String>) -> String {
    rienda_actors::json::clip(&differences.iter().map(String::as_str).collect::<Vec<_>>().join(", "), 400)
}

/// The keys of the config in which the two differ, as in `` `prompt` `` or `` `model` (was p/small) ``.
fn differences(was: &Definition, is: &Definition) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut compare = |prefix: &str, was: &Value, is: &Value| {
        for key in [was, is].into_iter().filter_map(Value::as_object).flat_map(|keys| keys.keys()) {
            let old = was[key].as_str().filter(|_| key == "model").map(|model| format!(" (was {model})"));
            found.extend((was[key] != is[key]).then(|| format!("`{prefix}{key}`{}", old.unwrap_or_default())));
        }
    };
    // Past the word that says which kind of task it is.
    let keys =
        |it: &Definition| json!(it.task).as_object().and_then(|kind| kind.values().next().cloned()).unwrap_or_default();
    compare("", &keys(was), &keys(is));
    // A job adds the tools of its MCP servers, and an agent or tool that came or went shows above.
    for (name, agent) in &was.agents {
        is.agents
            .get(name)
            .into_iter()
            .for_each(|other| compare(&format!("agents.{name}."), &json!(agent), &json!(other)));
    }
    for (name, tool) in &was.tools {
        is.tools
            .get(name)
            .into_iter()
            .for_each(|other| compare(&format!("tools.{name}."), &json!(tool), &json!(other)));
    }
    found
}
