//! How a command fails, and the exit status for each way.

use std::process::ExitCode;

use crate::config::ConfigError;
use crate::desk::DeskError;

#[derive(Debug, thiserror::Error)]
pub enum Exit {
    /// The request was refused, or something broke.
    #[error("error: {0}")]
    Refused(String),
    /// Already explained.
    #[error("")]
    NotDone,
    #[error("error: {0}")]
    Usage(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("error: {0}")]
    NoDaemon(String),
    /// The daemon went away in mid-request, so it may or may not have acted.
    #[error("error: the daemon went away before it had answered ({0}); see `rienda jobs` once it is back")]
    Disconnected(String),
}

pub type Result<T = ()> = std::result::Result<T, Exit>;

impl Exit {
    pub fn code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Refused(_) | Self::NotDone => 1,
            Self::Usage(_) | Self::Config(_) => 2,
            Self::NoDaemon(_) | Self::Disconnected(_) => 3,
        })
    }
}

impl From<DeskError> for Exit {
    fn from(error: DeskError) -> Self {
        match error {
            DeskError::Invalid(why) => Self::Usage(why),
            error => Self::Refused(error.to_string()),
        }
    }
}

impl From<anyhow::Error> for Exit {
    fn from(error: anyhow::Error) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

impl From<std::io::Error> for Exit {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // The reader has closed the pipe, as `| head` does, which needs no message.
            std::io::ErrorKind::BrokenPipe => Self::NotDone,
            _ => Self::Refused(format!("cannot write the results: {error}")),
        }
    }
}
