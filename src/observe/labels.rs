//! Keeps the number of series bounded, although model names and error codes come from outside.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use rienda_actors::fault::Fault;
use rienda_actors::world::Observed;
use serde::{Deserialize, Serialize};

/// Stands for every name that is too long, or came after the last place was taken.
pub const OTHER: &str = "other";
pub const MOST_LANES: usize = 128;
pub const MOST_FAILURES: usize = 512;
const MOST_TASKS: usize = 256;
const LONGEST_NAME: usize = 128;
const LONGEST_CODE: usize = 64;

pub type Name = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub provider: Name,
    pub model: Name,
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.provider, self.model)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FailureKind {
    pub class: Name,
    pub status: Option<u16>,
    pub code: Option<Name>,
}

/// What one request is counted under.
pub struct Labelled {
    pub lane: Lane,
    pub task: Option<Name>,
    pub failure: Option<FailureKind>,
}

/// The names in use since the daemon started.
#[derive(Default)]
pub struct Labels {
    lanes: HashSet<Lane>,
    tasks: HashSet<Name>,
    failures: HashSet<(Lane, FailureKind)>,
}

impl Labels {
    pub fn request(&mut self, request: &Observed) -> Labelled {
        let lane = self.lane(request.lane.provider(), request.lane.model(), request.fault.is_none());
        let failure = request.fault.map(|fault| self.failure(&lane, fault));
        Labelled { lane, task: request.job.map(|(job, _)| self.task(&job.task)), failure }
    }

    /// Half of the label slots are kept for models that have answered, so that misspelt names cannot take them all.
    pub fn lane(&mut self, provider: &str, model: &str, has_answered: bool) -> Lane {
        let most = if has_answered { MOST_LANES } else { MOST_LANES / 2 };
        let lane = Lane { provider: provider.into(), model: short(model, LONGEST_NAME) };
        if admit(&mut self.lanes, &lane, most) { lane } else { Lane { model: OTHER.into(), ..lane } }
    }

    pub fn task(&mut self, task: &str) -> Name {
        let task = short(task, LONGEST_NAME);
        if admit(&mut self.tasks, &task, MOST_TASKS) { task } else { OTHER.into() }
    }

    fn failure(&mut self, lane: &Lane, fault: &Fault) -> FailureKind {
        let code = fault.code.as_deref().map(|code| short(code, LONGEST_CODE));
        let failure = FailureKind { class: <&str>::from(fault.class).into(), status: fault.status, code };
        if admit(&mut self.failures, &(lane.clone(), failure.clone()), MOST_FAILURES) {
            failure
        } else {
            FailureKind { status: None, code: Some(OTHER.into()), ..failure }
        }
    }
}

fn short(name: &str, longest: usize) -> Name {
    if name.len() <= longest && !name.contains(char::is_control) { name.into() } else { OTHER.into() }
}

fn admit<T: Clone + Eq + Hash>(known: &mut HashSet<T>, one: &T, most: usize) -> bool {
    known.contains(one) || (known.len() < most && known.insert(one.clone()))
}
