//! What large jobs cost: many steps, large results, a large input and a long chat.

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use crate::load::send;
use crate::report::Row;
use crate::report::Target::AtMost;
use crate::rig::{Rig, SETTLE, until};
use crate::world::{World, prose};

fn provider(world: &World, name: &str) -> String {
    format!("[providers.{name}]\napi = 'openai'\nbase_url = '{}/{name}'\nramp = false\n", world.url())
}

pub async fn steps(world: &World) -> Result<Vec<Row>> {
    const JOBS: usize = 20;
    let cpu_of = async |steps: usize| {
        let step = |step: usize| {
            let id = step.checked_sub(1).map_or("input.order".into(), |last| format!("steps.s{last}[0].id"));
            format!("[[workflows.w.steps]]\nname = 's{step}'\ntool = 'rows'\nargs = {{ after = '{{{{ {id} }}}}' }}\n")
        };
        let tool = format!("[tools.rows]\nurl = '{}/rows/27000'\n", world.url());
        let rig = Rig::new(world, "")?.with(&(tool + &(0..steps).map(step).collect::<String>()))?;
        let daemon = rig.serve().await?;
        let before = daemon.cpu_milliseconds()?;
        for order in 0..JOBS {
            daemon.job("w", order).await?;
        }
        anyhow::Ok((daemon.cpu_milliseconds()? - before) / JOBS as f64)
    };
    let (short, long) = (cpu_of(12).await?, cpu_of(48).await?);
    let measure = "CPU time of a workflow of 48 steps with 27 kB results";
    Ok(vec![Row::new(measure, long, "ms", AtMost(5.0)).against("12 steps", short)])
}

pub async fn rows(world: &World) -> Result<Vec<Row>> {
    const AGENTS: usize = 30;
    let tables = format!(
        "{}[tools.rows]\nurl = '{}/rows/1000000'\n[agents.reader]\nmodel = 'reader/m'\ntools = ['rows']",
        provider(world, "reader"),
        world.url()
    );
    let rig = Rig::new(world, "")?.with(&tables)?;
    let (daemon, before) = (rig.serve().await?, world.unanswered());
    for order in 0..AGENTS {
        send(daemon.submission("reader", order)).await?;
    }
    until("every agent to send its rows", async || Ok(world.unanswered() >= before + AGENTS)).await?;
    sleep(SETTLE).await;
    let measure = "Peak memory of 30 agents that each hold a 1 MB list of rows";
    Ok(vec![Row::new(measure, daemon.peak_megabytes()?, "MB", AtMost(150.0))])
}

pub async fn large_input(world: &World) -> Result<Vec<Row>> {
    let agent = "[agents.glance]\nmodel = 'instant/m'\ntools = ['charge']\nprompt = 'Settle {{ input.order }}.'";
    let rig = Rig::new(world, "")?.with(agent)?;
    let (daemon, item) = (rig.serve().await?, json!({"a": 1}));
    let items = vec![&item; (7 << 20) / (item.to_string().len() + 1)];
    daemon.finish(daemon.post(&json!({"task": "glance", "input": {"order": "A-7", "items": items}}))).await?;
    let measure = "Peak memory for one 7 MiB input of tiny objects";
    Ok(vec![Row::new(measure, daemon.peak_megabytes()?, "MB", AtMost(150.0))])
}

pub async fn chat(world: &World) -> Result<Vec<Row>> {
    let disk_with = async |history: u8| {
        let tables = format!("{}[agents.chat]\nmodel = 'chatty/m'\nhistory = {history}", provider(world, "chatty"));
        let rig = Rig::new(world, "")?.with(&tables)?;
        let daemon = rig.serve().await?;
        for _ in 0..300 {
            daemon.finish(daemon.post(&json!({"task": "chat", "thread": "chat", "input": prose(100)}))).await?;
        }
        daemon.stop().await?;
        anyhow::Ok(std::fs::metadata(rig.path("state/rienda.db"))?.len() as f64 / 1024.0)
    };
    let (without, with) = (disk_with(0).await?, disk_with(50).await?);
    let measure = "Database after a chat of 300 exchanges with `history = 50`";
    Ok(vec![Row::new(measure, with, "kB", AtMost(1.5)).against("no history", without)])
}

pub async fn workbook(world: &World) -> Result<Vec<Row>> {
    let (rig, mut book) = (Rig::new(world, "max_running = 256")?, rust_xlsxwriter::Workbook::new());
    let sheet = book.add_worksheet().write_row(0, 0, ["order", "note", "a", "b", "c", "d", "e", "f"])?;
    for row in 1..=100_000 {
        let texts = [format!("A-{row}"), format!("{row} {}", "words ".repeat(30))];
        sheet.write_row(row, 0, texts)?.write_row(row, 2, [row; 6])?;
    }
    book.save(rig.path("in.xlsx"))?;
    let peak = rig.peak_megabytes(&["run", "instant", "--file", "in.xlsx", "--out", "out.xlsx"]).await?;
    Ok(vec![Row::new("Peak memory of `run` from a workbook of 100,000 rows to another", peak, "MB", AtMost(200.0))])
}
