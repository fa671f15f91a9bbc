//! The version gate: what may be stored while hosts of several releases share a store.
//!
//! Each host reports the newest format that it reads, and the fleet writes the oldest of those. A claim
//! raises a job to the fleet's format, and passes over jobs of a newer one than its host reads.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// The default is the first format, since hosts that read only that one report none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format(pub i32);

/// Something whose records, reasons, alerts or queues an older host would not understand.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, VariantArray)]
pub enum Feature {
    #[strum(to_string = "files")]
    Files,
    #[strum(to_string = "parallel tool calls")]
    ParallelCalls,
    #[strum(to_string = "a new key for a call that has already been tried")]
    LateKeys,
    #[strum(to_string = "resuming crashed jobs by halves")]
    Halving,
    #[strum(to_string = "the reason and the alert `unreadable`")]
    Unreadable,
    #[strum(to_string = "referring to a thread's history in place of copying it")]
    ReferredHistory,
    #[strum(to_string = "cutting a request to fit its model's context")]
    Cuts,
    #[strum(to_string = "budgets")]
    Budgets,
    #[strum(to_string = "clients and fair shares")]
    Clients,
    #[strum(to_string = "fan-out, branches, waits, signals, child jobs and delayed jobs")]
    Flows,
    #[strum(to_string = "hooks that are owed, `gather`, an alert for each decision, and approvals that run out")]
    Chats,
    #[strum(to_string = "vendors' Batch APIs")]
    VendorBatches,
}

impl Feature {
    fn since(self) -> Format {
        match self {
            Self::Files => Format(2),
            Self::ParallelCalls | Self::LateKeys | Self::Halving | Self::Unreadable => Format(2),
            Self::ReferredHistory | Self::Cuts => Format(2),
            Self::Flows | Self::Chats => Format(2),
            Self::Budgets | Self::Clients | Self::VendorBatches => Format(2),
        }
    }
}

impl Format {
    pub const FIRST: Self = Self(1);
    /// The newest that this build reads. Once a release has it, a further feature needs the next.
    pub const NEWEST: Self = Self(2);

    pub fn allows(self, feature: Feature) -> bool {
        feature.since() <= self
    }

    /// The features that wait for a newer format than this.
    pub fn withheld(self) -> Vec<String> {
        Feature::VARIANTS.iter().filter(|feature| !self.allows(**feature)).map(Feature::to_string).collect()
    }
}

impl Default for Format {
    fn default() -> Self {
        Self::FIRST
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
