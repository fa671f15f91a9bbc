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
    /// It tells whoever asked for the job what became of it.
    Hook,
}

/// When a hook is called. Each is spelled as its key in the config.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
pub enum Occasion {
    #[strum(to_string = "on_done")]
    Done,
    #[strum(to_string = "on_dead")]
    Dead,
    #[strum(to_string = "on_held")]
    Held,
}

const RUN: &str = "run";

impl StepId {
    /// The start of a program.
    pub fn run() -> Self {
        RUN.into()
    }

    pub fn is_program_start(&self) -> bool {
        &*self.0 == RUN
    }

    /// The `occurrence`th of a program's calls with this digest.
    pub fn program_call(digest: &str, occurrence: u32) -> Self {
        format!("call-{digest:.16}-{occurrence}").as_str().into()
    }

    pub fn listing(server: &str, round: u32) -> Self {
        Self::from(server).child("tools", round)
    }

    /// The hook at this index of its list, the `number`th time that its occasion has come.
    pub fn hook(occasion: Occasion, number: u32, index: usize) -> Self {
        let spelling = match (occasion, index + 1) {
            // A workflow's step may be named `on_done-1`, but holds no colon.
            (Occasion::Done, place) => format!("{occasion}:{place}"),
            (_, 1) => format!("{occasion}-{number}"),
            (_, place) => format!("{occasion}-{number}:{place}"),
        };
        spelling.as_str().into()
    }

    /// One item of a hook with `each`. The id holds no dot, so that it counts as a hook like any other.
    pub fn hook_item(&self, place: usize) -> Self {
        format!("{self}+{place}").as_str().into()
    }

    /// For a hook, its occasion and its index.
    pub fn as_hook(&self) -> Option<(Occasion, usize)> {
        let (name, rest) = self.split_at(self.find(['-', ':']).filter(|_| !self.contains('.'))?);
        let place = rest.split_once(':').and_then(|(_, place)| place.split('+').next()?.parse::<usize>().ok());
        let occasion = name.parse().ok().filter(|it| *it != Occasion::Done || place.is_some())?;
        Some((occasion, place.map_or(0, |place| place.saturating_sub(1))))
    }

    /// The one call of a courier.
    pub fn delivery() -> Self {
        "delivery".into()
    }

    /// Items count from 1, as do rounds.
    pub fn item(&self, place: usize) -> Self {
        self.child("item", place)
    }

    pub fn round(&self, round: u32) -> Self {
        self.child("round", round)
    }

    /// The wait that follows this step.
    pub fn pause(&self) -> Self {
        format!("{self}.pause").as_str().into()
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
            None if self.as_hook().is_some() => Role::Hook,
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

    /// Whether it is the workflow's step of this name, or an item or a round of that.
    pub fn is_run_of(&self, step: &str) -> bool {
        let mut parts = self.split('.');
        parts.next() == Some(step) && parts.all(|part| part.starts_with("item-") || part.starts_with("round-"))
    }

    /// Itself, and each step that it is within.
    pub fn outward(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(&**self), |step| Some(step.rsplit_once('.')?.0))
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
            (StepId::hook(Occasion::Held, 2, 0), "on_held-2", Role::Hook),
            (StepId::hook(Occasion::Dead, 1, 2), "on_dead-1:3", Role::Hook),
            (StepId::hook(Occasion::Done, 1, 0), "on_done:1", Role::Hook),
            (StepId::hook(Occasion::Done, 1, 1).hook_item(3), "on_done:2+3", Role::Hook),
            (book.item(7).round(2).undo(), "book.item-7.round-2.undo", Role::Undo),
            ("on_done-1".into(), "on_done-1", Role::Work),
            (program_call.repetition().unwrap(), "call-0123456789abcdef-2", Role::Work),
            ("undo".into(), "undo", Role::Work),
            ("on_boarding".into(), "on_boarding", Role::Work),
        ] {
            assert_eq!((&*step, step.role()), (spelling, role));
        }
    }
}
