//! What the end of a process says about its call, for commands, programs and `once` alike.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rienda_actors::fault::process::{EXITED, OVERDUE, SIGNALLED};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::time::Period;

use super::OutcomeKind;

/// `EX_DATAERR` and `EX_TEMPFAIL` of sysexits.h.
const REFUSED: u16 = 65;
pub const NOT_RUN: u16 = 75;

/// `status` is `None` for a process that was ended at its `timeout`. The fault is for any verdict but `Done`.
pub fn read(status: Option<ExitStatus>, timeout: Duration) -> (OutcomeKind, Fault) {
    let unknown = |class, what: String| (OutcomeKind::Unknown, Fault::new(class, what));
    match status.map(|status| (status.code(), status.signal().unwrap_or(0))) {
        Some((Some(code), _)) => read_code(code as u16),
        Some((None, signal)) => unknown(Class::Server, format!("{SIGNALLED} signal {signal}")),
        None => unknown(Class::Timeout, format!("{OVERDUE} {}, and was ended", Period(timeout))),
    }
}

pub fn read_code(code: u16) -> (OutcomeKind, Fault) {
    let verdict = match code {
        0 => OutcomeKind::Done,
        REFUSED => OutcomeKind::Refused,
        NOT_RUN => OutcomeKind::NotRun,
        _ => OutcomeKind::Errored,
    };
    (verdict, Fault::new(Class::Server, format!("{EXITED} {code}")).with_code(format!("exit_{code}")))
}
