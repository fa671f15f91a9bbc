//! Measures the release binary against its targets. `docs/performance.md` explains each row.

mod bare;
mod console;
mod flows;
mod jobs;
mod load;
#[path = "../../tests/support/loopback.rs"]
mod loopback;
mod memory;
mod postgres;
mod report;
mod requests;
mod rig;
mod sizes;
mod talker;
#[path = "../../tests/support/tls.rs"]
mod tls;
mod traffic;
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
    /// Be the bare client, for the server with this URL and certificate.
    #[arg(long, hide = true)]
    errand: Option<traffic::Errand>,
    #[arg(long, hide = true, default_value = "")]
    url: String,
    #[arg(long, hide = true, default_value = "")]
    certificate: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    Conversations,
    FirstText,
    Streams,
    Prompts,
    Pictures,
    Journal,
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
            Self::Conversations => traffic::conversations(world).await,
            Self::FirstText => traffic::first_texts(world).await,
            Self::Streams => traffic::in_flight(world).await,
            Self::Prompts => traffic::prompts(world).await,
            Self::Pictures => traffic::pictures(world).await,
            Self::Journal => traffic::stored(world).await,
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
    let Args { mut measures, bench, errand, url, certificate } = Args::parse();
    if let Some(errand) = errand {
        return errand.run(&url, &certificate).await;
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
