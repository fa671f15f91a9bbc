//! Puts a lane's state into words and figures.

use super::block::{Block, Cause};
use super::policy::TOOLS;
use super::status::{Gate, LaneState, LaneStatus, LimitStatus, Remedy, Source, Stall};
use super::{DIVERTING_WAIT, LONGEST_WAIT, Lane};
use crate::alert::{Alert, AlertKind};
use crate::fault::{Class, Reason};
use crate::time::{HOUR, Timestamp, between};

impl<W> Lane<W> {
    pub fn gate(&self) -> Gate {
        let stall = self.stall();
        let room = match &stall {
            None => self.appetite(),
            Some(_) => usize::from(self.wants_probe()),
        };
        Gate { room, failing: self.is_failing(), stall }
    }

    pub(super) fn stall(&self) -> Option<Stall> {
        let (lane, provider) = (&self.id, self.id.provider());
        if let Some(why) = &self.policy.disabled {
            let what = if provider == TOOLS { lane.to_string() } else { format!("the provider `{provider}`") };
            return Some(Stall::indefinite(LaneState::Disabled, Reason::Auth, format!("{what} is disabled: {why}")));
        }
        if self.paused {
            return Some(Stall::paused(lane, provider));
        }
        if let Some((until, limit)) = self.out_for_the_day() {
            // Rounded, since a stall that differs at every look would be announced at every look.
            let until = Timestamp::from_second(until.as_second() + 1).unwrap_or(until);
            let message = format!("{lane} has used its configured {limit} limit. Its jobs wait until {until}.");
            return Some(self.timed(LaneState::Sleeping, Reason::DailyQuota, message, until));
        }
        self.memory.block.as_ref().map(|block| self.blocked(block))
    }

    fn timed(&self, state: LaneState, reason: Reason, message: String, until: Timestamp) -> Stall {
        let left = between(self.now, until);
        let hopeless_from = (left > LONGEST_WAIT).then_some(Timestamp::MIN);
        Stall {
            until: Some(until),
            diverts: left > DIVERTING_WAIT,
            hopeless_from,
            ..Stall::indefinite(state, reason, message)
        }
    }

    fn blocked(&self, block: &Block) -> Stall {
        let (lane, provider) = (&self.id, self.id.provider());
        let resume = format!("rienda provider resume {provider}");
        let until = block.until.map_or("a probe succeeds".into(), |until| format!("{until:.0}"));
        let waiting = format!("Its jobs wait until {until}");
        // This is also read after the daemon has ended, and of jobs that are queued.
        let once_fixed = |reason| {
            format!(
                "then run `rienda reload`, or `rienda serve` if no daemon is up. Queued jobs then go on, and any that \
                 died need `rienda dead retry --reason {reason}`."
            )
        };
        let is_probing = block.probing || block.wants_probe(self.now, Default::default());
        let (state, trouble, advice) = match (block.cause, block.class) {
            (Cause::RateLimit, _) => (LaneState::Limited, "is rate limited", format!("{waiting}.")),
            (Cause::DailyQuota, _) => (LaneState::Sleeping, "is out of quota for the day", format!("{waiting}.")),
            (Cause::Outage, _) => (
                if is_probing { LaneState::HalfOpen } else { LaneState::Open },
                "keeps failing, so its breaker is open",
                format!("{waiting}. To try at once: {resume}"),
            ),
            (Cause::Halt, Class::Quota) => (
                LaneState::Halted,
                "is out of credit or over a spend cap",
                format!("Add credit, then: {resume} && rienda dead retry --reason quota"),
            ),
            (Cause::Halt, Class::Auth) => (
                LaneState::Halted,
                "refuses the key",
                format!("Fix `api_key` (a new variable takes a restart), {}", once_fixed(Reason::Auth)),
            ),
            (Cause::Halt, _) => (
                LaneState::Halted,
                "cannot work as it is set up",
                format!("Fix the config, {}", once_fixed(Reason::Invalid)),
            ),
        };
        let (reason, message) = (block.class.into(), format!("{lane} {trouble} ({}). {advice}", block.message));
        let mut stall = match block.until {
            Some(until) => self.timed(state, reason, message, until),
            None => {
                let patience = if block.cause == Cause::Outage { LONGEST_WAIT } else { Default::default() };
                Stall { hopeless_from: Some(block.since + patience), ..Stall::indefinite(state, reason, message) }
            }
        };
        if let (Cause::Outage, _) | (Cause::Halt, Class::Quota) = (block.cause, block.class) {
            stall.remedy = Remedy::ProviderResume;
        }
        // A stall is not hopeless while a probe may be about to end it.
        stall.hopeless_from = stall.hopeless_from.filter(|_| !is_probing);
        stall
    }

    /// Tells a person of the stall that has just begun.
    pub(super) fn raise(&mut self, cause: Cause, class: Class) {
        // Limits that come and go by themselves are told once an hour.
        let recurs = matches!(cause, Cause::RateLimit | Cause::DailyQuota);
        if recurs && self.last_alert.is_some_and(|(last, at)| last == cause && between(at, self.now) < HOUR) {
            return;
        }
        self.last_alert = Some((cause, self.now));
        let kind = match (cause, class) {
            (Cause::RateLimit, _) => AlertKind::RateLimit,
            (Cause::DailyQuota, _) => AlertKind::DailyQuota,
            (Cause::Outage, _) => AlertKind::BreakerOpen,
            (Cause::Halt, Class::Quota) => AlertKind::Quota,
            (Cause::Halt, _) => AlertKind::Auth,
        };
        let (provider, model) = (Some(self.id.provider().to_owned()), Some(self.id.model().to_owned()));
        let alert = |stall: Stall| Alert { provider, model, ..Alert::new(kind, stall.message) };
        self.alerts.extend(self.stall().map(alert));
    }

    pub fn status(&mut self, now: Timestamp) -> LaneStatus {
        self.advance(now);
        let stall = self.stall();
        let waits_for = if self.is_full() { Some("concurrency") } else { self.pace.wait().map(|(_, name)| name) };
        let per_minute = |rate: f64| (rate * 60.0).round();
        LaneStatus {
            provider: self.id.provider().to_owned(),
            model: self.id.model().to_owned(),
            state: stall.as_ref().map_or(LaneState::Ready, |stall| stall.state),
            reason: stall.as_ref().map(|stall| stall.reason),
            until: stall.as_ref().and_then(|stall| stall.until),
            message: stall.map(|stall| stall.message),
            probe_at: self.memory.block.as_ref().map(|block| block.probe_at),
            last_failure: self
                .last_failure
                .clone()
                .filter(|_| self.breaker.is_failing() && self.memory.block.is_none()),
            waits_for: waits_for.filter(|_| !self.line.is_empty()).map(str::to_owned),
            in_flight: self.in_flight + self.share.as_ref().map_or(0, |share| share.others_in_flight),
            waiting: self.line.len(),
            rpm: per_minute(self.pace.shown_rate + self.pace.others_shown_rate),
            ramp_rpm: self.pace.ramp_rate().map(per_minute),
            limits: self.limits(),
        }
    }

    fn limits(&self) -> Vec<LimitStatus> {
        let status =
            |name: &str, limit: u64, source, used| LimitStatus { name: name.into(), limit: limit as f64, source, used };
        let configured = self.allowances().map(|(name, _, allowance, tally)| {
            status(name, allowance.limit.get(), Source::Config, Some(allowance.used(tally, self.now).round()))
        });
        let told = self.told_daily.iter().map(|(name, reading)| {
            let used = reading.remaining.map(|left| reading.limit.get().saturating_sub(left) as f64);
            status(name, reading.limit.get(), Source::Headers, used)
        });
        let concurrency =
            self.policy.limits.concurrency.map(|limit| status("concurrency", limit.get(), Source::Config, None));
        let per_minute = self.pace.limits().into_iter().map(|it| LimitStatus { limit: it.limit.round(), ..it });
        per_minute.chain(configured).chain(told).chain(concurrency).collect()
    }
}

impl LaneStatus {
    pub fn is_tool(&self) -> bool {
        self.provider == TOOLS
    }
}
