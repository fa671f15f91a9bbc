//! `report`: past requests and failures, laid out for choosing a retry policy.

use std::time::Duration;

use rienda_actors::time::Period;

use super::Context;
use super::desk::DeskClient;
use super::exit::Result;
use super::render::table;
use crate::observe::costs::{By, Costs};
use crate::observe::report::{Chart, LAST_ATTEMPT, LaneFigures, TaskFigures, TrafficReport};
use crate::text::one_line;

const LONGEST_BAR: u64 = 40;
const NONE: &str = "-";

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look, such as 1h or 30d; it begins on the hour
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    since: Period,
    /// Add up what was spent instead, in whole days
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
}

pub async fn run(context: &Context, desk: &DeskClient<'_>, args: Args) -> Result {
    if let Some(by) = args.by {
        let costs = desk.costs(args.since, by).await?;
        return context.print(&costs, || render_costs(&costs));
    }
    let report = desk.report(args.since).await?;
    context.print(&report, || render(&report))
}

fn render_costs(Costs { by, since, total, rows }: &Costs) -> String {
    if rows.is_empty() {
        return format!("Nothing with a known price was spent since {since}.");
    }
    let nameless = if *by == By::Task { "(gateway)" } else { "(none)" };
    let rows = rows.iter().map(|row| [one_line(row.name.as_deref().unwrap_or(nameless)), row.cost.to_string()]);
    let rows = table([&by.to_string().to_uppercase(), "COST"], rows);
    format!("{rows}\n\n{total} in all since {since}. Requests with no known price are not counted.")
}

fn render(report: &TrafficReport) -> String {
    let sections = [
        ("Requests".into(), requests(&report.lanes)),
        ("Failures".into(), failures(&report.lanes)),
        ("Attempts, on lanes that had failures".into(), attempts(&report.lanes)),
        ("Tasks".into(), tasks(&report.tasks)),
        (format!("Every {} (= answered, x failed)", time(report.chart.period_s * 1000)), chart(&report.chart)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    let body: String = sections.map(|(title, body): &(String, _)| format!("\n\n{title}\n{body}")).collect();
    let [since, until] = [report.since, report.until].map(|at| at.strftime("%F %R"));
    format!("From {since} to {until} UTC{}", if body.is_empty() { ", no request was sent." } else { &body })
}

fn requests(lanes: &[LaneFigures]) -> String {
    let rows = lanes.iter().map(|it| {
        let latency = it.latency_ms.as_ref().map(|ms| [ms.p50, ms.p95, ms.p99].map(time).join(" "));
        [
            it.lane.to_string(),
            it.requests.to_string(),
            share(it.failed, it.requests),
            it.fallbacks.to_string(),
            time(it.waited_ms),
            or_none(latency),
        ]
    });
    table(["LANE", "SENT", "FAILED", "AS FALLBACK", "WAITED", "P50 P95 P99"], rows)
}

fn failures(lanes: &[LaneFigures]) -> String {
    let rows = lanes.iter().flat_map(|lane| {
        lane.failures.iter().map(|it| {
            [
                lane.lane.to_string(),
                it.failure.class.to_string(),
                or_none(it.failure.status),
                or_none(it.failure.code.as_ref()),
                it.requests.to_string(),
                or_none(it.mean_wait_asked_ms.map(time)),
            ]
        })
    });
    table(["LANE", "CLASS", "STATUS", "CODE", "COUNT", "WAIT ASKED"], rows)
}

fn attempts(lanes: &[LaneFigures]) -> String {
    let rows = lanes.iter().filter(|lane| lane.failed > 0).flat_map(|lane| {
        lane.attempts.iter().map(|it| {
            [
                lane.lane.to_string(),
                format!("{}{}", it.attempt, if it.attempt == LAST_ATTEMPT { "+" } else { "" }),
                it.requests.to_string(),
                share(it.answered, it.requests),
                or_none(it.waited_ms.checked_div(it.requests).map(time)),
            ]
        })
    });
    table(["LANE", "ATTEMPT", "SENT", "ANSWERED", "MEAN WAIT BEFORE"], rows)
}

fn tasks(tasks: &[TaskFigures]) -> String {
    let rows = tasks.iter().map(|it| {
        let dead: Vec<_> = it.dead.iter().map(|(reason, jobs)| format!("{jobs} {reason}")).collect();
        let jobs = it.done + it.cancelled + it.dead.values().sum::<u64>();
        [
            it.task.as_deref().unwrap_or("(gateway)").to_owned(),
            it.done.to_string(),
            if dead.is_empty() { "0".into() } else { dead.join("\n") },
            it.cancelled.to_string(),
            it.input_tokens.to_string(),
            it.output_tokens.to_string(),
            or_none((it.input_tokens + it.output_tokens).checked_div(jobs)),
        ]
    });
    table(["TASK", "DONE", "DEAD", "CANCELLED", "TOKENS IN", "OUT", "PER JOB"], rows)
}

fn chart(chart: &Chart) -> String {
    let tallest = chart.bars.iter().map(|bar| bar.requests).fold(LONGEST_BAR, u64::max);
    // Rounded up, so that a single failure shows.
    let marks = |mark: &str, requests: u64| mark.repeat((requests * LONGEST_BAR).div_ceil(tallest) as usize);
    let rows = chart.bars.iter().map(|bar| {
        let drawn = marks("=", bar.requests.saturating_sub(bar.failed)) + &marks("x", bar.failed);
        [bar.at.strftime("%m-%d %R").to_string(), bar.requests.to_string(), bar.failed.to_string(), drawn]
    });
    table(["FROM", "SENT", "FAILED", ""], rows)
}

fn share(part: u64, whole: u64) -> String {
    if part == 0 { "0".into() } else { format!("{part} ({:.1}%)", 100.0 * part as f64 / whole as f64) }
}

fn time(millis: u64) -> String {
    match millis {
        0..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}s", (millis / 100) as f64 / 10.0),
        _ => Period(Duration::from_secs(millis / 1000)).to_string(),
    }
}

fn or_none(value: Option<impl ToString>) -> String {
    value.map_or(NONE.into(), |it| it.to_string())
}
