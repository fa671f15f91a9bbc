//! Slows down whoever guesses at tokens.

use std::time::Duration;

use rienda_actors::time::MINUTE;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

/// Wrong tokens that cost nothing, since people mistype.
const FREE: u32 = 5;
const STEP: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(2);

/// It counts all callers together, since behind a proxy they have one address.
#[derive(Default)]
pub struct Brake {
    /// The number of wrong tokens since the last quiet minute, and when the latest came.
    wrong: Mutex<Option<(u32, Instant)>>,
    line: Mutex<()>,
}

impl Brake {
    /// Counts a wrong token, and holds its answer back.
    pub async fn note_wrong(&self) {
        let mut wrong = self.wrong.lock().await;
        *wrong = Some((recent(*wrong).saturating_add(1), Instant::now()));
        drop(wrong);
        self.wait().await;
    }

    /// Sign-ins queue here before their token is checked, so guessing in parallel or hanging up early gains nothing.
    pub async fn turn(&self) -> MutexGuard<'_, ()> {
        let turn = self.line.lock().await;
        self.wait().await;
        turn
    }

    async fn wait(&self) {
        let wrong = recent(*self.wrong.lock().await);
        sleep((STEP * wrong.saturating_sub(FREE)).min(LONGEST)).await;
    }
}

fn recent(wrong: Option<(u32, Instant)>) -> u32 {
    wrong.filter(|(_, last)| last.elapsed() < MINUTE).map_or(0, |(wrong, _)| wrong)
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    async fn time(work: impl Future) -> Duration {
        let began = Instant::now();
        work.await;
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn slips_are_free_a_flood_is_slow_and_a_quiet_minute_forgets_it() {
        let brake = Brake::default();
        assert_eq!(time(join_all((0..FREE).map(|_| brake.note_wrong()))).await, Duration::ZERO);
        join_all((0..1000).map(|_| brake.note_wrong())).await;
        assert_eq!(time(brake.note_wrong()).await, LONGEST);
        assert_eq!(time(join_all((0..10).map(async |_| drop(brake.turn().await)))).await, LONGEST * 10);
        sleep(MINUTE).await;
        assert_eq!(time(brake.turn()).await, Duration::ZERO);
    }
}
