//! Refuses a pooler that lends one session to several clients.
//!
//! Prepared statements are named `s1`, `s2` and so on by every host, so there one host would run
//! another's statement in place of its own.

use anyhow::{Context, ensure};
use tokio_postgres::SimpleQueryMessage;

use super::link::{Connection, Connections};

/// Such a pooler shows itself by giving two clients the same session, or one client two sessions.
pub async fn check(link: &Connections) -> anyhow::Result<()> {
    let (mut one, mut other) = (link.connect().await?, link.connect().await?);
    let (first, second, again) = (session(&mut one).await?, session(&mut other).await?, session(&mut one).await?);
    ensure!(
        first == again && first != second,
        "it is behind a pooler in transaction or statement mode. Connect directly, or use session mode"
    );
    one.give_back();
    other.give_back();
    Ok(())
}

async fn session(connection: &mut Connection) -> anyhow::Result<String> {
    let answer = connection.client()?.simple_query("SELECT pg_backend_pid()").await?;
    let pid =
        answer.iter().find_map(|it| if let SimpleQueryMessage::Row(row) = it { row.try_get(0).ok()? } else { None });
    pid.map(str::to_owned).context("the server does not name its session")
}
