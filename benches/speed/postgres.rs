//! How fast jobs run on PostgreSQL, with one daemon and with several.

use anyhow::{Context, Result};
use tokio_postgres::NoTls;

use crate::jobs::{batch_rig, rate};
use crate::report::Row;
use crate::report::Target::AtLeast;
use crate::world::World;

const VARIABLE: &str = "BENCH_DATABASE_URL";

pub async fn throughput(world: &World) -> Result<Vec<Row>> {
    let Ok(url) = std::env::var(VARIABLE) else {
        eprintln!("`postgres` was left out. To measure it, set {VARIABLE} to the URL of an empty scratch database.");
        return Ok(Vec::new());
    };
    let (db, connection) =
        tokio_postgres::connect(&url, NoTls).await.with_context(|| format!("cannot connect to {VARIABLE}"))?;
    tokio::spawn(connection);
    let (mut rows, on_sqlite) = (Vec::new(), rate(&batch_rig(world, "")?).await?);
    for (measure, daemons) in
        [("Throughput on PostgreSQL, one daemon", 1), ("Throughput on PostgreSQL, three daemons", 3)]
    {
        let schema = format!("bench_{:x}", rand::random::<u64>());
        db.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
        let joint = if url.contains('?') { '&' } else { '?' };
        let rate = fleet_rate(world, &format!("{url}{joint}options=-csearch_path%3D{schema}"), daemons).await;
        db.batch_execute(&format!("DROP SCHEMA {schema} CASCADE")).await?;
        let target = (daemons == 1).then_some(AtLeast(0.5));
        rows.push(Row { target, ..Row::stated(measure, rate?, "jobs/s").against("SQLite", on_sqlite) });
    }
    Ok(rows)
}

async fn fleet_rate(world: &World, url: &str, daemons: usize) -> Result<f64> {
    let mut fleet = Vec::new();
    for _ in 0..daemons {
        let rig = batch_rig(world, &format!("database = {}", toml::Value::from(url)))?;
        fleet.push((rig.serve().await?, rig));
    }
    let rate = rate(&fleet[0].1).await?;
    for (daemon, _rig) in fleet {
        daemon.stop().await?;
    }
    Ok(rate)
}
