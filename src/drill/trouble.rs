//! What can go wrong, and what should come of it.

use std::time::Duration;

use rienda_actors::job::StepId;
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Debug)]
pub enum Trouble {
    /// It begins with this model request of the job, counted from 1.
    Model { request: usize, kind: ModelTrouble },
    /// It befalls the call with this id.
    Tool { call: String, kind: ToolTrouble },
    /// The wait at this step gets no signal.
    NoSignal { step: StepId },
}

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
pub enum ModelTrouble {
    #[strum(serialize = "400 bad request")]
    BadRequest,
    #[strum(serialize = "401 bad key")]
    BadKey,
    #[strum(serialize = "404 unknown model")]
    UnknownModel,
    #[strum(serialize = "empty balance")]
    EmptyBalance,
    #[strum(serialize = "spend cap")]
    SpendCap,
    #[strum(serialize = "429 with a wait")]
    LimitWithWait,
    #[strum(serialize = "429 with no wait")]
    SilentLimit,
    #[strum(serialize = "daily quota")]
    DailyQuota,
    #[strum(serialize = "500 server error")]
    ServerError,
    #[strum(serialize = "503 unavailable")]
    Unavailable,
    #[strum(serialize = "529 overloaded")]
    Overloaded,
    #[strum(serialize = "hang")]
    Hang,
    #[strum(serialize = "crash in request")]
    Crash,
}

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
pub enum ToolTrouble {
    #[strum(serialize = "refusal")]
    Refusal,
    #[strum(serialize = "no connection")]
    Unreachable,
    #[strum(serialize = "acts, times out")]
    TimeoutAfterActing,
    #[strum(serialize = "acts, then crash")]
    CrashAfterActing,
}

impl ModelTrouble {
    /// How long the trouble lasts. Zero if it fails a single request.
    pub fn lasts(self) -> Duration {
        match self {
            Self::BadRequest | Self::BadKey | Self::UnknownModel | Self::EmptyBalance | Self::SpendCap => Duration::MAX,
            Self::LimitWithWait => Duration::from_secs(10),
            Self::SilentLimit => Duration::from_secs(45),
            Self::DailyQuota => Duration::from_secs(30 * 60),
            Self::ServerError | Self::Unavailable | Self::Overloaded | Self::Hang | Self::Crash => Duration::ZERO,
        }
    }

    /// Whether a fallback at the same provider would fail too.
    pub fn is_account_wide(self) -> bool {
        matches!(self, Self::BadKey | Self::EmptyBalance | Self::SpendCap)
    }
}

impl Trouble {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Model { kind, .. } => kind.into(),
            Self::Tool { kind, .. } => kind.into(),
            Self::NoSignal { .. } => "no signal",
        }
    }

    pub fn is_permanent(&self) -> bool {
        match self {
            Self::Model { kind, .. } => kind.lasts() == Duration::MAX,
            Self::Tool { kind, .. } => *kind == ToolTrouble::Refusal,
            Self::NoSignal { .. } => false,
        }
    }

    pub fn expected(&self) -> &'static str {
        match self {
            _ if self.is_permanent() => "no retry",
            Self::Model { .. } | Self::NoSignal { .. } => "job survives",
            Self::Tool { kind: ToolTrouble::Unreachable, .. } => "job survives",
            Self::Tool { .. } => "no repeat",
        }
    }
}
