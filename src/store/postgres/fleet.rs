//! Leases in the `hosts` table, and messages over LISTEN and NOTIFY.

use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::fleet::{Fleet, Lease, Roll};
use rienda_actors::store::Result;
use tokio::sync::mpsc;
use tokio_postgres::AsyncMessage;

use super::Postgres;
use super::address::{Address, SILENCE};
use super::link::{Connections, QueryError};
use super::read::time;

/// A channel belongs to the whole database, and each schema may have a fleet of its own.
const CHANNEL: &str = "'rienda_' || 'hosts'::regclass::oid";
/// A notification holds under 8,000 bytes.
const PIECE: usize = 7900;
const RECONNECT: Duration = Duration::from_secs(1);
/// How many notifications may wait unread here. Further ones wait on the server.
const UNHEARD: usize = 256;

#[async_trait]
impl Fleet for Postgres {
    async fn beat(&self, host: &str, lasts: Duration, report: String) -> Result<Roll> {
        Ok(beat(&self.heartbeat, host, lasts, &report).await?)
    }

    /// The notifications of one transaction arrive together and in order. Each piece begins with how
    /// many follow, which also keeps the server from dropping one that equals another.
    async fn say(&self, message: String) -> Result<()> {
        let (mut pieces, mut rest) = (Vec::new(), &*message);
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE));
            pieces.push(piece);
        }
        let sql = format!(
            "SELECT count(pg_notify({CHANNEL}, cardinality($1::text[]) - place || ' ' || piece))
             FROM unnest($1::text[]) WITH ORDINALITY AS pieces (piece, place)"
        );
        Ok(self.link.rows(&sql, &[&pieces]).await.map(drop)?)
    }

    async fn hear(&self) -> Option<String> {
        let mut heard = self.heard.lock().await;
        let start = || {
            let (messages, heard) = mpsc::channel(UNHEARD);
            tokio::spawn(keep_listening(self.address.clone(), messages));
            heard
        };
        heard.get_or_insert_with(start).recv().await.flatten()
    }
}

/// Two statements, so that the second's snapshot is taken after the first has committed.
async fn beat(link: &Connections, host: &str, lasts: Duration, report: &str) -> Result<Roll, QueryError> {
    let renew = "INSERT INTO hosts VALUES ($1, now() + make_interval(secs => $2), $3)
                 ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until, report = excluded.report";
    link.rows(renew, &[&host, &lasts.as_secs_f64(), &report]).await?;
    let roll = "SELECT (extract(epoch FROM now()) * 1e6)::bigint,
                    array_agg(id ORDER BY id), array_agg(report ORDER BY id),
                    array_agg((extract(epoch FROM lease_until) * 1e6)::bigint ORDER BY id),
                    ARRAY(SELECT host FROM jobs WHERE state = 'running' EXCEPT SELECT id FROM hosts WHERE lease_until > now())
                FROM hosts WHERE lease_until > now() - interval '10 minutes'";
    let roll = link.row(roll, &[]).await?;
    let (ids, reports, ends): (Vec<_>, Vec<_>, Vec<_>) = (roll.try_get(1)?, roll.try_get(2)?, roll.try_get(3)?);
    let hosts = ids.into_iter().zip(reports).zip(ends);
    let hosts = hosts.map(|((host, report), until)| Lease { host, report, until: time(until) });
    Ok(Roll { at: time(roll.try_get(0)?), hosts: hosts.collect(), lapsed: roll.try_get(4)? })
}

async fn keep_listening(address: Address, messages: mpsc::Sender<Option<String>>) {
    loop {
        tokio::select! {
            () = messages.closed() => return,
            // Only a debug line, since the heartbeats go on meanwhile and report any outage.
            ended = listen(&address, &messages) => tracing::debug!(?ended, "listening again"),
        }
        tokio::time::sleep(RECONNECT).await;
    }
}

/// On a connection of its own, since a pool's may be closed or lent at any time.
async fn listen(address: &Address, messages: &mpsc::Sender<Option<String>>) -> anyhow::Result<()> {
    let (client, mut connection) = tokio::time::timeout(SILENCE, address.config.connect(address.tls.clone())).await??;
    let subscribing = async {
        let channel: String = client.query_one(&format!("SELECT {CHANNEL}"), &[]).await?.try_get(0)?;
        // Until the server drops a listener that has frozen, it keeps every notification for it.
        client.batch_execute(&format!("SET tcp_user_timeout = '60s'; LISTEN {channel}")).await?;
        // `None` says that messages before this point may have been missed.
        messages.send(None).await?;
        anyhow::Ok(())
    };
    let relaying = async {
        let mut message = String::new();
        while let Some(heard) = std::future::poll_fn(|context| connection.poll_message(context)).await.transpose()? {
            let AsyncMessage::Notification(notification) = heard else { continue };
            let Some((to_come, piece)) = notification.payload().split_once(' ') else { continue };
            message += piece;
            if to_come == "0" {
                messages.send(Some(std::mem::take(&mut message))).await?;
            }
        }
        anyhow::Result::<()>::Err(anyhow::anyhow!("the server closed the connection"))
    };
    tokio::try_join!(subscribing, relaying).map(drop)
}
