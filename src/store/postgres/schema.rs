//! Brings the database's schema up to date, one host at a time.

use anyhow::{Context, ensure};
use tokio_postgres::{Client, GenericClient};

use crate::store::query::COLUMNS;

/// The schema's version is how many of these have run. Append to change it; never edit one that has
/// been released. Hosts of the release before go on running, so a migration only adds.
const MIGRATIONS: &[&str] = &[
    include_str!("001.sql"),
    concat!(
        include_str!("002.sql"),
        include_str!("002-batches.sql"),
        include_str!("002-files.sql"),
        include_str!("002-links.sql"),
        include_str!("002-money.sql"),
        include_str!("002-people.sql")
    ),
];

pub async fn migrate(client: &mut Client) -> anyhow::Result<()> {
    let transaction = client.transaction().await?;
    let server =
        transaction.query_one("SELECT current_schema()::text, current_setting('server_encoding')", &[]).await?;
    let schema: Option<String> = server.try_get(0)?;
    let schema = schema.context("no schema on its `search_path` exists, or this user may use none")?;
    ensure!(server.try_get::<_, &str>(1)? == "UTF8", "its encoding is not UTF8; create one with `createdb -E UTF8`");

    transaction.execute("SELECT pg_advisory_xact_lock(hashtext('rienda'), hashtext($1))", &[&schema]).await?;
    transaction.batch_execute("CREATE TABLE IF NOT EXISTS rienda_migrations (version integer PRIMARY KEY)").await?;
    let version = applied(&transaction).await?;
    for (applied, migration) in (1..).zip(MIGRATIONS).filter(|(applied, _)| *applied > version) {
        let failed =
            || format!("cannot move it to schema version {applied}; Rienda needs a database or schema of its own");
        transaction.batch_execute(migration).await.with_context(failed)?;
        transaction.execute("INSERT INTO rienda_migrations VALUES ($1)", &[&applied]).await?;
    }
    Ok(transaction.commit().await?)
}

/// The schema's version, which is 0 where no daemon has been. Reading it changes nothing.
pub async fn version(client: &Client) -> anyhow::Result<i32> {
    let exists = client.query_one("SELECT to_regclass('rienda_migrations') IS NOT NULL", &[]).await?.try_get(0)?;
    if exists { applied(client).await } else { Ok(0) }
}

async fn applied(client: &impl GenericClient) -> anyhow::Result<i32> {
    let version: i32 =
        client.query_one("SELECT coalesce(max(version), 0) FROM rienda_migrations", &[]).await?.try_get(0)?;
    let known = MIGRATIONS.len();
    ensure!(
        version <= known as i32,
        "a newer Rienda wrote it (schema version {version}; this one reads up to {known}). Upgrade Rienda"
    );
    Ok(version)
}

/// What stands for [`COLUMNS`] in a schema of this version.
pub fn columns(version: i32) -> String {
    let absent =
        "1 AS format, NULL::bigint AS run_at, NULL::text AS ancestors, NULL::text AS sponsors, NULL::text AS client";
    if version < 2 {
        COLUMNS.replace("j.format, j.run_at, j.ancestors, j.sponsors, j.client", absent)
    } else {
        COLUMNS.to_owned()
    }
}
