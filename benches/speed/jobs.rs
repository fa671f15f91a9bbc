//! How fast jobs run, and how much they write.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::bare::Floor;
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Row, median, milliseconds};
use crate::rig::{ROWS, Rig};
use crate::world::{self, LONG_JOB_TURNS, World};

const JOBS: usize = 20_000;
const AT_ONCE: usize = 256;
const STORED: usize = 1_000_000;
/// The two sides of a ratio take turns, so that a slow spell of the machine falls on both.
const ROUNDS: usize = 3;

pub async fn throughput(world: &World) -> Result<Vec<Row>> {
    let (mut floor, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        floor.push(floor_rate(world).await?);
        ours.push(rate(&batch_rig(world, "")?).await?);
    }
    let row = Row::new("Throughput of `run --file`, 20,000 jobs", median(ours), "jobs/s", AtLeast(0.6));
    Ok(vec![row.against("floor", median(floor))])
}

pub async fn stored(world: &World) -> Result<Vec<Row>> {
    let full = rig_with_a_million(world).await?;
    let (mut empty, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        empty.push(rate(&batch_rig(world, "")?).await?);
        ours.push(rate(&full).await?);
    }
    let done = full.serve().await?.jobs("done").await?;
    ensure!(done == STORED + ROUNDS * JOBS, "{done} jobs are done, so some round ran none");
    let row = Row::new("Throughput with 1,000,000 finished jobs stored", median(ours), "jobs/s", AtLeast(0.8));
    Ok(vec![row.against("none stored", median(empty))])
}

pub async fn budgets(world: &World) -> Result<Vec<Row>> {
    let rate_with = async |of_provider: &str, of_agent: &str| {
        let tables = format!(
            "[providers.priced]
             api = 'openai'
             base_url = '{}/instant'
             ramp = false
             models.m.price = {{ input = 3.0, output = 15.0 }}
             {of_provider}
             [agents.priced]
             model = 'priced/m'
             system = 'You settle orders.'
             tools = ['charge']
             max_tokens = 100
             {of_agent}",
            world.url()
        );
        rate_of("priced", &batch_rig(world, "")?.with(&tables)?).await
    };
    let (mut without, mut with) = (Vec::new(), Vec::new());
    // The difference is small, and so it takes more rounds to see.
    for _ in 0..=2 * ROUNDS {
        without.push(rate_with("", "").await?);
        with.push(rate_with("budget = { month = 10000 }", "budget = { job = 1, day = 1000 }").await?);
    }
    let row = Row::new("Throughput under three budgets", median(with), "jobs/s", AtLeast(0.95));
    Ok(vec![row.against("no budget", median(without))])
}

pub fn batch_rig(world: &World, daemon: &str) -> Result<Rig> {
    let rig = Rig::new(world, &format!("max_running = {AT_ONCE}\n{daemon}"))?;
    rig.write_rows(JOBS)?;
    Ok(rig)
}

pub async fn rig_with_a_million(world: &World) -> Result<Rig> {
    let rig = batch_rig(world, "")?;
    rate(&rig).await?;
    multiply_jobs(&rig)?;
    Ok(rig)
}

fn jobs_a_second(milliseconds: f64) -> f64 {
    JOBS as f64 * 1000.0 / milliseconds
}

pub async fn rate(rig: &Rig) -> Result<f64> {
    rate_of("instant", rig).await
}

async fn rate_of(task: &str, rig: &Rig) -> Result<f64> {
    milliseconds(rig.run(&["run", task, "--file", ROWS, "--json"])).await.map(jobs_a_second)
}

async fn floor_rate(world: &World) -> Result<f64> {
    let floor = Floor::new(world)?;
    let worker = |first| {
        let floor = floor.clone();
        async move {
            for order in (first..JOBS).step_by(AT_ONCE) {
                floor.job(order).await?;
            }
            Ok(())
        }
    };
    let all =
        async { JoinSet::from_iter((0..AT_ONCE).map(worker)).join_all().await.into_iter().collect::<Result<()>>() };
    milliseconds(all).await.map(jobs_a_second)
}

/// Copies one run's jobs, with their inputs and journals, until `STORED` are there.
fn multiply_jobs(rig: &Rig) -> Result<()> {
    let db = rig.database()?;
    db.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY; BEGIN;
         CREATE TEMP TABLE copies AS SELECT * FROM jobs;",
    )?;
    for offset in (JOBS..STORED).step_by(JOBS) {
        db.execute_batch(&format!(
            "UPDATE copies SET n = n + {JOBS}, id = printf('%020d', n);
             INSERT INTO jobs SELECT * FROM copies;
             INSERT INTO inputs SELECT job + {offset}, body FROM inputs WHERE job <= {JOBS};
             INSERT INTO journal SELECT job + {offset}, seq, entry FROM journal WHERE job <= {JOBS};"
        ))?;
    }
    Ok(db.execute_batch(&format!("UPDATE counts SET jobs = {STORED} WHERE state = 'done'; COMMIT"))?)
}

pub async fn latency(world: &World) -> Result<Vec<Row>> {
    let (rig, floor) = (Rig::new(world, "")?, Floor::new(world)?);
    let daemon = rig.serve().await?;
    let (mut bare, mut ours) = (Vec::new(), Vec::new());
    let rest = || tokio::time::sleep(Duration::from_millis(10));
    for order in 0..200 {
        rest().await;
        bare.push(milliseconds(floor.job(order)).await?);
        rest().await;
        ours.push(milliseconds(daemon.job("instant", order)).await?);
    }
    Ok(vec![
        Row::new("One job on an idle daemon, median", median(ours), "ms", AtMost(2.5)).against("floor", median(bare)),
    ])
}

pub async fn turns(world: &World) -> Result<Vec<Row>> {
    let rig = Rig::new(world, "")?;
    rig.run(&["run", "long", "--input", "{}"]).await?;
    let db = rig.database()?;
    let sql =
        "SELECT count(*) FROM (SELECT entry FROM journal UNION ALL SELECT detail FROM jobs) WHERE instr(entry, ?)";
    let rows_with = |turn| db.query_row(sql, [world::mark(turn)], |row| row.get(0));
    // The last turn is left out, since its text is the job's output too.
    let writes: Vec<u32> = (1..LONG_JOB_TURNS).map(rows_with).collect::<Result<_, _>>()?;
    ensure!(!writes.contains(&0), "a turn is missing from the journal");
    let most = writes.into_iter().max().unwrap_or_default();
    Ok(vec![Row::new("Records that hold any one turn, in a job of 100 turns", most.into(), "record", AtMost(1.0))])
}
