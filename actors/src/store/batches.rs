//! Batches: the rows of one file, each with its job.

use serde::{Deserialize, Serialize};

use crate::money::Money;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct NewBatch {
    pub name: String,
    /// The digest of the task and all the file's rows.
    pub digest: String,
    /// Other digests under which the same rows may have been stored.
    pub aliases: Vec<String>,
    pub attach: Attach,
    /// The store does not look inside.
    pub about: Option<String>,
    /// The batch leaves rows out. A later submission of the same file attaches to it, and adds those.
    pub is_sample: bool,
    /// Replaces the limit of an earlier batch that this one attaches to.
    pub max_dead: Option<u32>,
    /// A row whose job in an earlier batch, or under its key, has ended in this way gets a new one.
    pub redo: Option<Redo>,
}

impl NewBatch {
    pub fn digests(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.digest).chain(&self.aliases)
    }
}

/// Which earlier batch with the same digest a submission joins, in place of making another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Attach {
    /// The one of the same name.
    #[default]
    ByName,
    /// One that has unfinished jobs, or is a sample.
    WhileUnfinished,
    /// Also one that has not been closed.
    UntilClosed,
    /// The latest, however it stands.
    Always,
}

/// Which rows run anew. The store replaces only jobs that have ended, so the others are ended first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Redo {
    /// Those that were cancelled.
    Unfinished,
    /// Those that died, even if they have since been discarded.
    Dead,
    All,
}

/// Which batches to read. They come newest first.
#[derive(Clone, Debug)]
pub enum Batches {
    Named(String),
    /// The latest with any of these digests.
    Like(Vec<String>),
    Before {
        cursor: i64,
        limit: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredBatch {
    pub cursor: i64,
    pub name: String,
    pub digest: String,
    /// All of its jobs have this time too, even those that were added later.
    pub created_at: Timestamp,
    pub about: Option<String>,
    pub is_sample: bool,
    pub max_cost: Option<Money>,
    pub max_dead: Option<u32>,
    /// At least `max_dead` of its jobs are dead.
    pub has_reached_max_dead: bool,
}
