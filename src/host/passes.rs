//! The console's tickets and sessions. They are kept in the store, so they hold across restarts and on every host.
//!
//! Only a digest of each secret is stored. A session that began with a token has that token in its digest, and so ends
//! when the token is changed.

use std::time::Duration;

use rienda_actors::json::{encode, hash};
use rienda_actors::store::{Note, Result};
use rienda_actors::time::{DAY, Timestamp};

use super::{Caller, Host};

const NOTE: &str = "console";
pub const TICKET_LIFE: Duration = Duration::from_secs(600);
pub const SESSION_LIFE: Duration = Duration::from_secs(7 * DAY.as_secs());
/// The most tickets and sessions that are kept. Past this, the oldest go.
const MOST: usize = 200;
/// These go into a digest in place of a token's hash: for a ticket, and for a session that began with one.
const TICKET: &str = "ticket";
const BY_TICKET: &str = "socket";

/// Each digest with its expiry, oldest first.
type Passes = Vec<(String, Timestamp)>;

fn digest(secret: &str, basis: &str) -> String {
    hash(format!("{basis} {secret}"))
}

impl Host {
    pub async fn issue_ticket(&self) -> Result<String> {
        self.issue(TICKET, TICKET_LIFE).await
    }

    /// Uses the ticket up, and returns the secret of a session. `None` if it is not good.
    pub async fn redeem_ticket(&self, ticket: &str) -> Result<Option<String>> {
        if !self.withdraw(&[digest(ticket, TICKET)]).await? {
            return Ok(None);
        }
        self.issue(BY_TICKET, SESSION_LIFE).await.map(Some)
    }

    /// The caller has checked that the token is an operator's.
    pub async fn begin_session(&self, token: &str) -> Result<String> {
        self.issue(&hash(token), SESSION_LIFE).await
    }

    pub async fn end_session(&self, secret: &str) -> Result<()> {
        self.withdraw(&Vec::from_iter(self.holders(secret).into_iter().map(|(digest, _)| digest))).await.map(drop)
    }

    pub async fn session(&self, secret: &str) -> Result<Option<Caller>> {
        let (_, passes) = self.passes().await?;
        let is_good = |digest: &String| passes.iter().any(|(good, _)| good == digest);
        Ok(self.holders(secret).into_iter().find_map(|(digest, caller)| is_good(&digest).then_some(caller)))
    }

    /// Every caller who could own this session, each with the digest that it would then have.
    fn holders(&self, secret: &str) -> Vec<(String, Caller)> {
        let loaded = self.loaded();
        let holders = loaded.callers.operators().chain([(BY_TICKET, &Caller::Socket)]);
        holders.map(|(basis, caller)| (digest(secret, basis), caller.clone())).collect()
    }

    async fn issue(&self, basis: &str, life: Duration) -> Result<String> {
        let secret = hex::encode(rand::random::<[u8; 24]>());
        loop {
            let (was, mut passes) = self.passes().await?;
            passes.push((digest(&secret, basis), self.engine.now() + life));
            if self.store_passes(was, &passes[passes.len().saturating_sub(MOST)..]).await? {
                return Ok(secret);
            }
        }
    }

    /// Removes these passes, and returns whether any was valid. Of two callers who race, only one gets true.
    async fn withdraw(&self, digests: &[String]) -> Result<bool> {
        loop {
            let (was, mut passes) = self.passes().await?;
            if passes.extract_if(.., |(digest, _)| digests.contains(digest)).count() == 0 {
                return Ok(false);
            }
            if self.store_passes(was, &passes).await? {
                return Ok(true);
            }
        }
    }

    /// The stored note, and the passes in it that have not expired. An unreadable note signs everybody out.
    async fn passes(&self) -> Result<(Option<String>, Passes)> {
        let (note, now) = (self.engine.store().note(NOTE).await?, self.engine.now());
        let mut passes: Passes = note.as_deref().and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
        passes.retain(|(_, until)| *until > now);
        Ok((note, passes))
    }

    async fn store_passes(&self, was: Option<String>, passes: &[(String, Timestamp)]) -> Result<bool> {
        self.engine.swap_note(Note { name: NOTE.into(), was, value: encode(&passes), alerts: Vec::new() }).await
    }
}
