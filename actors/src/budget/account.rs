//! What is counted, and over which period.

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::json;
use crate::store::AccountKey;
use crate::time::{DAY, Timestamp};

/// Accounts are kept for as long as the report's other figures.
const DAYS_KEPT: u32 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Term {
    Day,
    Month,
}

/// What `report` can group by, beside the day: task, model, client and batch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line(pub Option<String>, pub String, pub Option<String>, pub Option<String>);

impl Line {
    /// How the names of their accounts begin.
    pub const PREFIX: &str = r#"{"report":"#;
}

/// Its JSON is its name in the store, so this is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Account {
    Provider(String, Term),
    Task(String, Term),
    Client(String, Term),
    /// Named by a digest of the thread, since the account outlives the thread.
    Thread {
        task: String,
        digest: String,
    },
    Job {
        task: String,
        run: String,
        since: Timestamp,
    },
    /// `since` tells batches apart, since a name can be used again once its batch is swept.
    Batch {
        name: String,
        since: Timestamp,
    },
    Report(Line),
}

impl Account {
    pub fn of_thread(task: &str, thread: &str) -> Self {
        Self::Thread { task: task.to_owned(), digest: json::hash(thread)[..32].to_owned() }
    }

    /// Whether a job dies when this budget is used up. For the other budgets it waits.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Job { .. } | Self::Thread { .. })
    }

    pub fn key(&self, zone: &TimeZone, now: Timestamp) -> AccountKey {
        let period = match self {
            Self::Job { since, .. } | Self::Batch { since, .. } => *since,
            // The local date, taken as UTC midnight, so that a change of zone does not begin the day anew.
            _ => self.dates(zone, now).and_then(|(first, _)| midnight(first, &TimeZone::UTC)).unwrap_or(now),
        };
        let ends_at = period + DAY * if self.is_fatal() { 1 } else { DAYS_KEPT };
        AccountKey { name: json::encode(self), period, ends_at }
    }

    pub fn renews_at(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        midnight(self.dates(zone, now)?.1, zone)
    }

    /// The first day of the account's present period, and of the next.
    fn dates(&self, zone: &TimeZone, now: Timestamp) -> Option<(Date, Date)> {
        let term = match self {
            Self::Provider(_, term) | Self::Task(_, term) | Self::Client(_, term) => *term,
            Self::Thread { .. } | Self::Report(_) => Term::Day,
            Self::Job { .. } | Self::Batch { .. } => return None,
        };
        let today = zone.to_datetime(now).date();
        Some(match term {
            Term::Day => (today, today.tomorrow().ok()?),
            Term::Month => (today.first_of_month(), today.first_of_month().checked_add(1.month()).ok()?),
        })
    }

    /// Tells a person how to raise this budget.
    pub fn remedy(&self) -> String {
        let (key, owner) = match self {
            Self::Provider(name, term) => (term.to_string(), format!("[providers.{name}]")),
            Self::Client(name, term) => (term.to_string(), format!("[clients.{name}]")),
            Self::Task(task, term) => (term.to_string(), format!("`{task}`")),
            Self::Thread { task, .. } => ("thread_day".into(), format!("`{task}`")),
            Self::Job { task, .. } => ("job".into(), format!("`{task}`")),
            // Without its name, a batch that has ended would run anew.
            Self::Batch { name, .. } => {
                return format!("repeat the command with a higher --max-cost, as --batch {name}");
            }
            Self::Report(_) => return "raise its limit".into(),
        };
        format!("raise `budget.{key}` of {owner} and run `rienda reload`")
    }
}

fn midnight(date: Date, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(date.into()).ok()
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Provider(name, term) => write!(f, "the {term}'s budget of the provider `{name}`"),
            Self::Task(name, term) => write!(f, "the {term}'s budget of the task `{name}`"),
            Self::Client(name, term) => write!(f, "the {term}'s budget of the client `{name}`"),
            Self::Thread { task, .. } => write!(f, "the day's budget for one thread of `{task}`"),
            Self::Job { task, .. } => write!(f, "the budget for one job of `{task}`"),
            Self::Batch { name, .. } => write!(f, "the budget of the batch `{name}`"),
            Self::Report(_) => f.write_str("a line of the report"),
        }
    }
}
