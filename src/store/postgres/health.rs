//! How the server has been answering, on any of a host's connections.

use parking_lot::Mutex;
use rienda_actors::store::StoreError;
use rienda_actors::time::MINUTE;
use tokio::sync::watch;
use tokio::time::Instant;

use super::address::SILENCE;
use super::link::QueryError;

pub struct Health {
    state: Mutex<State>,
    pub failures: watch::Sender<Option<StoreError>>,
}

struct State {
    is_down: bool,
    answered_at: Instant,
    /// The last refusal that was logged. Whoever was refused may ask again every second.
    refusal: Option<(String, Instant)>,
}

impl Health {
    pub fn new() -> Self {
        let state = Mutex::new(State { is_down: false, answered_at: Instant::now(), refusal: None });
        Self { state, failures: watch::Sender::default() }
    }

    /// Returns once the server has answered nothing for [`SILENCE`], counted from now at the earliest.
    /// While beats are answered, a statement is only slow.
    pub async fn silence(&self) {
        let mut since = Instant::now();
        loop {
            tokio::time::sleep_until(since + SILENCE).await;
            let answered_at = self.state.lock().answered_at;
            if answered_at <= since {
                return;
            }
            since = answered_at;
        }
    }

    /// Logs an outage once as it begins, and once as it ends.
    pub fn note(&self, failure: Option<&QueryError>) {
        let mut state = self.state.lock();
        let Some(failure) = failure else {
            state.answered_at = Instant::now();
            if std::mem::take(&mut state.is_down) {
                tracing::warn!("PostgreSQL is back");
            }
            return;
        };
        let error = failure.refusal().map_or_else(|| failure.to_string(), |it| it.message().to_owned());
        if failure.is_outage() {
            self.failures.send_replace(Some(StoreError(format!("cannot use PostgreSQL: {error}"))));
            if !std::mem::replace(&mut state.is_down, true) {
                tracing::error!(
                    error,
                    "cannot use PostgreSQL; until it is back, no job is accepted and no effect starts"
                );
            }
        } else if !failure.is(&super::submit::key_clash())
            && state.refusal.as_ref().is_none_or(|(last, at)| *last != error || at.elapsed() >= MINUTE)
        {
            tracing::warn!(error, "PostgreSQL refused a statement; its own log says which");
            state.refusal = Some((error, Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silence_is_counted_from_the_last_answer_on_any_connection() {
        let (health, began) = (Health::new(), Instant::now());
        let beats = async {
            for _ in 0..6 {
                tokio::time::sleep(SILENCE / 2).await;
                health.note(None);
            }
        };
        tokio::join!(health.silence(), beats);
        assert_eq!(began.elapsed(), SILENCE * 4);
    }
}
