//! Places in a job.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A path such as `turn-2`, `turn-2.call-1`, `charge` or `charge.undo`. The empty one is the job itself.
///
/// It is stored, and call ids are made from it, so no spelling here may change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId(Arc<str>);

/// What a step is there for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It takes the job forward.
    Work,
    /// It takes back its parent.
    Undo,
    /// It asks whether its parent ran.
    Check,
    /// It tells whoever asked for the job.
    Hook,
}

impl StepId {
    /// The start of a program.
    pub fn run() -> Self {
        "run".into()
    }

    /// The `occurrence`th of a program's calls with this digest.
    pub fn program_call(digest: &str, occurrence: u32) -> Self {
        format!("call-{digest:.16}-{occurrence}").as_str().into()
    }

    pub fn listing(server: &str, round: u32) -> Self {
        Self::from(server).child("tools", round)
    }

    pub fn on_dead(round: u32) -> Self {
        Self::default().child("on_dead", round)
    }

    pub fn on_held(hold: u32) -> Self {
        Self::default().child("on_held", hold)
    }

    pub fn turn(&self, turn: u32) -> Self {
        self.child("turn", turn)
    }

    pub fn call(&self, place: usize) -> Self {
        self.child("call", place)
    }

    /// The check that follows this many sends.
    pub fn check(&self, sends: u32) -> Self {
        self.child("check", sends)
    }

    pub fn undo(&self) -> Self {
        format!("{self}.undo").as_str().into()
    }

    fn child(&self, word: &str, number: impl std::fmt::Display) -> Self {
        let dot = if self.is_empty() { "" } else { "." };
        format!("{self}{dot}{word}-{number}").as_str().into()
    }

    /// Names from the config hold no dot, and none begins as a hook's does.
    pub fn role(&self) -> Role {
        match self.rsplit_once('.') {
            Some((_, "undo")) => Role::Undo,
            Some((_, last)) if last.starts_with("check-") => Role::Check,
            None if self.starts_with("on_dead-") || self.starts_with("on_held-") => Role::Hook,
            _ => Role::Work,
        }
    }

    pub fn parent(&self) -> Option<&str> {
        Some(self.rsplit_once('.')?.0)
    }

    /// Whether it is `outer`, or one of its turns, calls, checks or undos.
    pub fn is_within(&self, outer: &str) -> bool {
        self.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// For a program's call, the place of the next equal one.
    pub fn repetition(&self) -> Option<Self> {
        let (digest, occurrence) = self.strip_prefix("call-")?.split_once('-')?;
        Some(Self::program_call(digest, occurrence.parse::<u32>().ok()?.checked_add(1)?))
    }
}

impl From<&str> for StepId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl std::ops::Deref for StepId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for StepId {
    fn borrow(&self) -> &str {
        self
    }
}

impl std::fmt::Display for StepId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_keep_their_stored_spelling_and_know_their_role() {
        let (job, book) = (StepId::default(), StepId::from("book"));
        let program_call = StepId::program_call("0123456789abcdef0123", 1);
        for (step, spelling, role) in [
            (job.turn(2).call(1), "turn-2.call-1", Role::Work),
            (book.turn(1).call(3).check(2), "book.turn-1.call-3.check-2", Role::Check),
            (book.undo(), "book.undo", Role::Undo),
            (StepId::listing("files", 1), "files.tools-1", Role::Work),
            (StepId::on_held(2), "on_held-2", Role::Hook),
            (program_call.repetition().unwrap(), "call-0123456789abcdef-2", Role::Work),
            ("undo".into(), "undo", Role::Work),
            ("on_boarding".into(), "on_boarding", Role::Work),
        ] {
            assert_eq!((&*step, step.role()), (spelling, role));
        }
    }
}
