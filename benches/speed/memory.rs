//! What the daemon costs when it is idle, when it is busy, and over time.

use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::load::paced;
use crate::report::Target::AtMost;
use crate::report::{Row, median};
use crate::rig::{ROWS, Rig, SETTLE};
use crate::world::World;

pub const IN_FLIGHT: usize = 5000;

pub async fn idle(world: &World) -> Result<Vec<Row>> {
    let rig = Rig::new(world, "")?;
    let daemon = rig.serve().await?;
    daemon.job("instant", 0).await?;
    sleep(SETTLE).await;
    Ok(vec![Row::new("Memory when idle, after one job", daemon.megabytes()?, "MB", AtMost(25.0))])
}

pub async fn in_flight(world: &World) -> Result<Vec<Row>> {
    let rig = Rig::new(world, &format!("max_running = {IN_FLIGHT}"))?;
    let (daemon, before) = (rig.serve().await?, world.unanswered());
    rig.write_rows(IN_FLIGHT)?;
    rig.run(&["submit", "silent", "--file", ROWS, "--json"]).await?;
    world.until_unanswered(before + IN_FLIGHT).await?;
    ensure!(daemon.jobs("running").await? == IN_FLIGHT, "some jobs are no longer in flight");
    let peak = daemon.peak_megabytes()?;
    Ok(vec![Row::new("Peak memory with 5,000 requests in flight over plain HTTP", peak, "MB", AtMost(150.0))])
}

pub async fn backlog(world: &World) -> Result<Vec<Row>> {
    const JOBS: usize = 1_000_000;
    let (full, empty) = (Rig::new(world, "")?, Rig::new(world, "")?);
    let daemon = full.serve().await?;
    full.write_rows(JOBS)?;
    full.run(&["provider", "pause", "instant"]).await?;
    full.run(&["submit", "instant", "--file", ROWS, "--json"]).await?;
    ensure!(daemon.jobs("queued").await? == JOBS, "some jobs are not queued");
    let (cpu, peak) = (daemon.idle_cpu_milliseconds().await?, daemon.peak_megabytes()?);
    daemon.stop().await?;

    let (mut with_none, mut with_backlog) = (Vec::new(), Vec::new());
    for _ in 0..11 {
        with_none.push(start_time(&empty).await?);
        with_backlog.push(start_time(&full).await?);
    }
    Ok(vec![
        Row::new("Peak memory while 1,000,000 jobs are submitted and wait", peak, "MB", AtMost(80.0)),
        // The least that the kernel can count.
        Row::new("CPU time in 5 s while they wait", cpu, "ms", AtMost(10.0)),
        Row::new("Start until `status` answers, with that backlog", median(with_backlog), "ms", AtMost(2.0))
            .against("no backlog", median(with_none)),
    ])
}

async fn start_time(rig: &Rig) -> Result<f64> {
    let began = Instant::now();
    let daemon = rig.serve().await?;
    let took = began.elapsed().as_secs_f64() * 1000.0;
    daemon.stop().await?;
    Ok(took)
}

pub async fn soak(world: &World) -> Result<Vec<Row>> {
    const PER_SECOND: u32 = 200;
    const PERIOD: u32 = 30;
    const PERIODS: u32 = 20;
    let rig = Rig::new(world, r#"keep = "30s""#)?;
    let daemon = rig.serve().await?;
    let (mut memory, mut disk) = (Vec::new(), Vec::new());
    for period in 1..=PERIODS {
        let orders = 0..(PER_SECOND * PERIOD) as usize;
        paced(PER_SECOND, orders.map(|order| daemon.submission("instant", order))).await?;
        ensure!(daemon.jobs("dead").await? == 0, "some jobs died");
        let sizes = std::fs::read_dir(rig.path("state"))?.map(|file| Ok(file?.metadata()?.len()));
        let (resident, stored) = (daemon.megabytes()?, sizes.sum::<Result<u64>>()? as f64 / f64::from(1 << 20));
        let (seconds, kept) = (period * PERIOD, daemon.jobs("done").await?);
        eprintln!("{seconds:>3} s: memory {resident:.1} MB, database {stored:.1} MB, {kept} finished jobs kept");
        memory.push(resident);
        disk.push(stored);
    }
    let levelled = |measure, samples: &[f64]| {
        let (first, second) = samples.split_at(samples.len() / 2);
        let highest = |half: &[f64]| half.iter().copied().fold(0.0, f64::max);
        Row::new(measure, highest(second), "MB", AtMost(1.1)).against("first half", highest(first))
    };
    Ok(vec![levelled("Memory in a soak's second half", &memory), levelled("Database in a soak's second half", &disk)])
}
