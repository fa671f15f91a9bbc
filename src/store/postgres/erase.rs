//! Erasure on PostgreSQL. What it does is in `002-people.sql`.

use async_trait::async_trait;
use rienda_actors::store::Result;

use super::Postgres;
use super::select::params;
use crate::store::erase::{Eraser, Scrub};
use crate::store::select::Values;

#[async_trait]
impl Eraser for Postgres {
    async fn change(&self, sql: &'static str, values: Values) -> Result<()> {
        self.run(sql, &params(&values)).await
    }

    async fn remove(&self, jobs: Vec<i64>) -> Result<u64> {
        Ok(self.value("SELECT erase_jobs($1)", &[&jobs]).await?.map_or(0, i64::unsigned_abs))
    }

    async fn drop_signals(&self, topics: Vec<String>) -> Result<()> {
        self.run("SELECT drop_signals($1)", &[&topics]).await
    }

    /// Does nothing: the server's files are its operator's, and rewriting them would stop every host.
    async fn scrub(&self, _: Scrub) -> Result<()> {
        Ok(())
    }
}
