//! `drill`: expected against observed, and an exit status that a deploy can depend on.

use rienda_actors::json::Json;
use serde_json::json;

use super::exit::{Exit, Result};
use super::{Context, render};
use crate::config::Config;
use crate::drill::{self, Findings, Grade, Trial};
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Only this agent or workflow
    task: Option<String>,
    /// The job's input, in place of a made-up one
    #[arg(long, value_name = "JSON", requires = "task", allow_hyphen_values = true)]
    #[arg(value_parser = super::args::json)]
    input: Option<Json>,
}

pub async fn run(context: &Context, Args { task, input }: Args) -> Result {
    let config = Config::load(&context.config_path)?;
    let input = input.map(|input| input.to_value());
    let drilling = tokio::task::spawn_blocking(move || drill::run(&config, task.as_deref(), input.as_ref()));
    let report = drilling.await.map_err(anyhow::Error::from)?.map_err(|error| match error {
        drill::Error::Usage(why) => Exit::Usage(why),
        drill::Error::Broken(error) => error.into(),
    })?;
    let (Findings { trials, skipped, warnings }, passed) = (&report, report.count(Grade::Harm) == 0);
    let value = json!({"passed": passed, "trials": trials, "skipped": skipped, "warnings": warnings});
    context.print(&value, || told(&report))?;
    if passed { Ok(()) } else { Err(Exit::NotDone) }
}

fn told(report: &Findings) -> String {
    let mut parts: Vec<_> = report.trials.chunk_by(|a, b| (&a.task, &a.step) == (&b.task, &b.step)).map(step).collect();
    parts.extend(report.skipped.iter().map(|(task, why)| format!("skipped {task}: {why}")));
    parts.extend(report.warnings.iter().map(|warning| format!("warning: {warning}")));
    let [pass, warn, harm] = [Grade::Pass, Grade::Warn, Grade::Harm].map(|verdict| report.count(verdict));
    parts.push(match report.trials.len() as u64 {
        0 => "Nothing was drilled.".into(),
        all => format!("{} drilled: {pass} passed, {warn} warned, {harm} would do harm.", count(all, "failure")),
    });
    parts.join("\n\n")
}

/// The trials of one step, and then their advice.
fn step(trials: &[Trial]) -> String {
    let word = |trial: &Trial| match trial.verdict {
        Grade::Pass => "ok",
        Grade::Warn => "warn",
        Grade::Harm => "HARM",
    };
    let rows = trials.iter().map(|it| [word(it), it.failure, it.expected, &it.observed].map(String::from));
    let table = render::table(["RESULT", "FAILURE", "EXPECTED", "OBSERVED"], rows);
    let mut advice = Vec::new();
    for line in trials.iter().filter_map(|it| Some(format!("\n{}: {}", word(it), it.advice.as_ref()?))) {
        if !advice.contains(&line) {
            advice.push(line);
        }
    }
    let heading = trials.first().map(|it| format!("{}, step {}: {}", it.task, it.step, it.target));
    format!("{}\n{table}{}", heading.unwrap_or_default(), advice.concat())
}
