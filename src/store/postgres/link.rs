//! Connections to the database, and what is said when they fail.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError, Runtime};
use rienda_actors::format::Format;
use rienda_actors::store::{Result, StoreError};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::address::{Address, SILENCE};
use super::health::Health;

/// One session may hang on a server that answers the others.
const LONGEST_STATEMENT: Duration = Duration::from_secs(120);

/// The server's own defaults may break a promise, or a plan:
/// - with `synchronous_commit` off, a crash loses commits that were acknowledged;
/// - the functions count on each statement seeing the latest commits;
/// - a host that freezes while it stores a batch, or reads a large answer, must not keep its locks;
/// - the sessions of a host that lost power, or gave up waiting, must not use up `max_connections`.
///   Not every server can check for the latter;
/// - a plan that was cached while a table was empty would go on reading all of it.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 2;
    DO $$ BEGIN
        SET client_connection_check_interval = '2s';
    EXCEPTION WHEN undefined_object OR invalid_parameter_value THEN
    END $$;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off";

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Statement(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("PostgreSQL does not answer")]
    Silent,
}

impl QueryError {
    /// The server's own answer, where it gave one.
    pub fn refusal(&self) -> Option<&tokio_postgres::error::DbError> {
        if let Self::Statement(error) = self { error.as_db_error() } else { None }
    }

    pub fn is(&self, code: &SqlState) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code() == code)
    }

    /// The statement was sent, and what became of it is not known.
    pub fn may_have_committed(&self) -> bool {
        !matches!(self, Self::Store(_)) && self.is_outage()
    }

    /// The connection is at fault, and not what was asked.
    pub fn is_outage(&self) -> bool {
        let is_passing = |code: &SqlState| ["08", "25", "53", "57", "58"].iter().any(|it| code.code().starts_with(it));
        self.refusal().is_none_or(|refusal| is_passing(refusal.code()))
    }
}

impl From<QueryError> for StoreError {
    fn from(failure: QueryError) -> Self {
        match failure {
            QueryError::Store(error) => error,
            QueryError::Statement(error) => explain(error),
            QueryError::Silent => Self(failure.to_string()),
        }
    }
}

/// Leaves out the server's `DETAIL`, which may quote a job's input.
pub fn explain(error: tokio_postgres::Error) -> StoreError {
    StoreError(match error.as_db_error() {
        Some(refusal) => format!("PostgreSQL refused: {}", refusal.message()),
        None => format!("PostgreSQL cannot be reached ({:#})", anyhow::Error::new(error)),
    })
}

#[derive(Clone)]
pub struct Connections {
    pool: Pool,
    /// Common to all links to one database.
    health: Arc<Health>,
}

/// A connection goes back to its pool only if told to, since one that was dropped in mid-statement may never answer.
pub struct Connection(Option<Object>);

impl Connection {
    pub fn client(&mut self) -> Result<&mut Object> {
        self.0.as_mut().ok_or_else(|| StoreError("the connection was given back".into()))
    }

    pub fn give_back(mut self) {
        self.0.take();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Connections {
    pub fn new(address: &Address, connections: usize, health: Arc<Health>) -> anyhow::Result<Self> {
        let prepare = Hook::async_fn(|client, _| {
            let settings = format!("{SETTINGS}; SET rienda.reads = {}", Format::NEWEST);
            Box::pin(async move { client.batch_execute(&settings).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(address.config.clone(), address.tls.clone()))
            .max_size(connections)
            .post_create(prepare)
            .create_timeout(Some(SILENCE))
            .wait_timeout(Some(SILENCE))
            .runtime(Runtime::Tokio1);
        Ok(Self { pool: pool.build()?, health })
    }

    pub async fn connect(&self) -> Result<Connection> {
        self.pool.get().await.map(|client| Connection(Some(client))).map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => explain(error),
            error => StoreError(format!("PostgreSQL cannot be reached ({error})")),
        })
    }

    /// One statement, in a transaction of its own.
    pub async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, QueryError> {
        let rows = self.query(sql, params).await;
        self.health.note(rows.as_ref().err());
        rows
    }

    /// For a statement that returns exactly one row.
    pub async fn row(&self, sql: &str, params: Params<'_>) -> Result<Row, QueryError> {
        self.rows(sql, params).await?.pop().ok_or_else(|| StoreError("PostgreSQL returned no row".into()).into())
    }

    /// For a look-up by a name from outside. PostgreSQL refuses text with a NUL, which here means no rows.
    pub async fn search(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, QueryError> {
        let nothing = |failure: QueryError| {
            if failure.is(&SqlState::CHARACTER_NOT_IN_REPERTOIRE) { Ok(Vec::new()) } else { Err(failure) }
        };
        let rows = self.query(sql, params).await.or_else(nothing);
        self.health.note(rows.as_ref().err());
        rows
    }

    async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, QueryError> {
        let mut connection = self.connect().await?;
        let client = connection.client()?;
        let rows = tokio::select! {
            biased;
            rows = async { client.query(&client.prepare_cached(sql).await?, params).await } => rows?,
            _ = tokio::time::timeout(LONGEST_STATEMENT, self.health.silence()) => return Err(QueryError::Silent),
        };
        connection.give_back();
        Ok(rows)
    }
}
