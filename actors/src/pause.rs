//! A wait for a time or a signal. It is journalled as a call, so workflows and programs share one mechanism.

use serde::{Deserialize, Serialize};

use crate::time::{self, Period, TimeZone, Timestamp};

/// No tool in a config can have this name.
pub const TOOL: &str = ":wait";
const LONGEST_NAME: usize = 512;

/// The call's arguments, as they were written. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
}

impl Pause {
    /// When it is over at the latest, if it begins now.
    pub fn end(&self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
        self.signal.as_deref().map(check_signal_name).transpose()?;
        match (&self.sleep, &self.until, &self.signal, &self.timeout) {
            (Some(period), None, None, None) | (None, None, Some(_), Some(period)) => {
                Ok(now + period.parse::<Period>()?.0)
            }
            (None, Some(time), None, None) => time::read(time, zone),
            _ => Err("a wait has `sleep`, or `until`, or both `signal` and `timeout`".into()),
        }
    }
}

pub fn check_signal_name(name: &str) -> Result<(), String> {
    if (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("a signal's name is 1 to {LONGEST_NAME} bytes long, with no control characters"))
}
