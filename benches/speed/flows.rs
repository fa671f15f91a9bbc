//! What wide and patient workflows cost: a step over many items, and many jobs that sleep.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use crate::report::Target::AtMost;
use crate::report::{Row, median, milliseconds};
use crate::requests::waits;
use crate::rig::{ROWS, Rig, SETTLE};
use crate::world::World;

const FAN_OUT: &str = "[[workflows.all.steps]]
                       name = 'charges'
                       each = '{{ input.orders }}'
                       tool = 'charge'
                       args = { order = '{{ item }}' }";

const NAP: &str = "[[workflows.nap.steps]]
                   name = 'nap'
                   until = '{{ input.at }}'
                   [[workflows.nap.steps]]
                   name = 'charge'
                   tool = 'charge'
                   args = { order = '{{ input.order }}' }";

pub async fn each(world: &World) -> Result<Vec<Row>> {
    let rig = Rig::new(world, "")?.with(FAN_OUT)?;
    let daemon = rig.serve().await?;
    let time_of = async |items: usize| {
        let orders: Vec<_> = (0..items).map(|order| format!("A-{order}")).collect();
        milliseconds(daemon.finish(daemon.post(&json!({"task": "all", "input": {"orders": orders}})))).await
    };
    let (mut few, mut many) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        few.push(time_of(1000).await?);
        many.push(time_of(10_000).await?);
    }
    let row = Row::new("A step with `each` over 10,000 items", median(many), "ms", AtMost(12.0));
    Ok(vec![row.against("1,000 items", median(few))])
}

pub async fn sleepers(world: &World) -> Result<Vec<Row>> {
    const JOBS: usize = 100_000;
    const WARM_UP: usize = JOBS / 10;
    let rig = Rig::new(world, "")?.with(NAP)?;
    let daemon = rig.serve().await?;
    let write_rows = |rows, at| rig.write_inputs((0..rows).map(|row| json!({"order": format!("A-{row}"), "at": at})));

    // These fill the caches that any work fills, and show how long it will take to put the rest to sleep.
    let began = Instant::now();
    write_rows(WARM_UP, Timestamp::now())?;
    rig.run(&["run", "nap", "--file", ROWS, "--json"]).await?;
    let enough = began.elapsed() * (JOBS / WARM_UP) as u32 + Duration::from_secs(15);
    sleep(SETTLE).await;
    let (before, wake_at) = (daemon.megabytes()?, Timestamp::now() + enough);

    write_rows(JOBS, wake_at)?;
    rig.run(&["submit", "nap", "--file", ROWS, "--json"]).await?;
    let (db, asleep) = (rig.database()?, "SELECT count(*) FROM jobs WHERE reason = 'sleep'");
    while db.query_row(asleep, [], |row| row.get::<_, u32>(0))? < JOBS as u32 && Timestamp::now() < wake_at {
        sleep(Duration::from_secs(1)).await;
    }
    let (cpu, added) = (daemon.idle_cpu_milliseconds().await?, daemon.megabytes()? - before);
    // The webhook's own jobs then never count as done.
    rig.run(&["provider", "pause", "instant"]).await?;
    let left = wake_at.duration_since(Timestamp::now());
    ensure!(left.as_secs() > 0, "the jobs woke before they were measured; the machine is not quiet enough");

    sleep(left.unsigned_abs() - Duration::from_secs(1)).await;
    let are_done = async || {
        ensure!(Timestamp::now() < wake_at + 3 * enough, "gave up waiting for the jobs that slept");
        Ok(daemon.jobs("done").await? == WARM_UP + JOBS)
    };
    let longest = waits(&daemon, are_done).await?.into_iter().fold(0.0, f64::max);
    Ok(vec![
        Row::new("Memory that 100,000 sleeping jobs add", added, "MB", AtMost(10.0)),
        Row::new("CPU time in 5 s while they sleep", cpu, "ms", AtMost(10.0)),
        Row::new("A webhook's longest wait while they all wake and finish", longest, "ms", AtMost(250.0)),
    ])
}
