//! Measures the release binary against its targets. `docs/performance.md` explains each row.

mod bare;
mod console;
mod flows;
mod jobs;
mod load;
mod memory;
mod postgres;
mod report;
mod requests;
mod rig;
mod sizes;
mod world;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::report::Row;
use crate::world::World;

#[derive(Parser)]
struct Args {
    /// What to measure. The default is everything but `soak`.
    measures: Vec<Measure>,
    /// `cargo bench` passes this. `cargo test --all-targets` does not, and its build is not worth measuring.
    #[arg(long, hide = true)]
    bench: bool,
    /// Be the process that `in-flight` compares the daemon with.
    #[arg(long, hide = true)]
    hold: Option<reqwest::Url>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    Latency,
    Gateway,
    Webhook,
    Batch,
    Throughput,
    Stored,
    Console,
    Budgets,
    Postgres,
    Idle,
    InFlight,
    Backlog,
    Turns,
    Steps,
    Rows,
    LargeInput,
    Workbook,
    Chat,
    Each,
    Sleepers,
    Soak,
}

impl Measure {
    async fn take(self, world: &World) -> Result<Vec<Row>> {
        match self {
            Self::Latency => jobs::latency(world).await,
            Self::Gateway => requests::gateway(world).await,
            Self::Webhook => requests::webhook(world).await,
            Self::Batch => requests::behind_batch(world).await,
            Self::Throughput => jobs::throughput(world).await,
            Self::Stored => jobs::stored(world).await,
            Self::Console => console::screens(world).await,
            Self::Budgets => jobs::budgets(world).await,
            Self::Postgres => postgres::throughput(world).await,
            Self::Idle => memory::idle(world).await,
            Self::InFlight => memory::in_flight(world).await,
            Self::Backlog => memory::backlog(world).await,
            Self::Turns => jobs::turns(world).await,
            Self::Steps => sizes::steps(world).await,
            Self::Rows => sizes::rows(world).await,
            Self::LargeInput => sizes::large_input(world).await,
            Self::Workbook => sizes::workbook(world).await,
            Self::Chat => sizes::chat(world).await,
            Self::Each => flows::each(world).await,
            Self::Sleepers => flows::sleepers(world).await,
            Self::Soak => memory::soak(world).await,
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { mut measures, bench, hold } = Args::parse();
    if let Some(model) = hold {
        return bare::hold(model, memory::IN_FLIGHT).await;
    }
    if !bench {
        return Ok(());
    }
    if measures.is_empty() {
        measures.extend(Measure::value_variants().iter().filter(|it| **it != Measure::Soak));
    }
    let world = World::start()?;
    println!("{}\n\n{}", report::machine()?, report::HEADING);
    for measure in measures {
        measure.take(&world).await?.iter().for_each(|row| println!("{row}"));
    }
    Ok(())
}
