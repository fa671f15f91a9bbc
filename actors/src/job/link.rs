//! A link to the page of one decision.
//!
//! A hook's arguments are stored, and a client may read them. So they hold the link with a blank for its seal, which is
//! filled in on the way out.

use super::Job;
use super::record::Hold;
use crate::definition::{Occasion, ToolUse};
use crate::fault::Reason;
use crate::format::Feature;
use crate::id::JobId;
use crate::settings::Settings;
use crate::step::StepId;

/// As long as a real seal, so that a message within a size limit stays within it once sealed.
pub const BLANK_SEAL: &str = "00000000000000000000000000000000";

/// One of a job's holds, by its number among all that the job has had.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionLink {
    pub job: JobId,
    pub hold: u32,
}

impl DecisionLink {
    pub fn can_decide(reason: Reason) -> bool {
        matches!(reason, Reason::Approval | Reason::InDoubt)
    }

    /// The last segment of its path, which no escaping for a URL, JSON or HTML changes.
    pub fn segment(&self, seal: &str) -> String {
        format!("{}-{}-{seal}", self.job, self.hold)
    }

    pub fn url(&self, public_url: &str, seal: &str) -> String {
        format!("{public_url}/decide/{}", self.segment(seal))
    }

    /// Parses a path segment into the link and the seal that it claims, which is not checked here.
    pub fn read(segment: &str) -> Option<(Self, &str)> {
        let (job, rest) = segment.split_once('-')?;
        let (hold, seal) = rest.split_once('-')?;
        Some((Self { job: job.to_owned().into(), hold: hold.parse().ok()? }, seal))
    }

    /// This job's links in `text` that still lack their seal.
    pub fn unsealed(job: &JobId, text: &str) -> Vec<Self> {
        let blank = |rest: &str| {
            let (hold, rest) = rest.split_once('-')?;
            rest.starts_with(BLANK_SEAL).then_some(Self { job: job.clone(), hold: hold.parse().ok()? })
        };
        text.split(&format!("{job}-")).skip(1).filter_map(blank).collect()
    }
}

impl ToolUse {
    pub fn reads_link(&self) -> bool {
        let mut paths = self.args.leaves().into_iter().flat_map(|leaf| leaf.paths());
        paths.any(|path| path.iter().take(2).eq(["job", "link"]))
    }
}

impl Job {
    /// What templates find as `job.link`.
    pub(super) fn unsealed_link(&self, number: u32, hold: &Hold, settings: &Settings) -> Option<String> {
        let is_possible = DecisionLink::can_decide(hold.reason) && self.row.format.allows(Feature::Chats);
        let public_url = settings.public_url.as_ref().filter(|_| is_possible)?;
        Some(DecisionLink { job: self.row.id.clone(), hold: number }.url(public_url, BLANK_SEAL))
    }

    /// Only a hook that asks for the link is sealed. In any other call, a blank seal came from a customer or a model.
    pub(super) fn needs_seal(&self, step: &StepId) -> bool {
        let is_about_a_hold = step.as_hook().is_none_or(|(occasion, _)| occasion == Occasion::Held);
        is_about_a_hold && self.hook_at(step).is_some_and(ToolUse::reads_link)
    }
}
