//! `status`, for a person.

use comfy_table::{ContentArrangement, Table, presets};
use rienda_actors::fleet::HostStatus;
use rienda_actors::job::State;
use rienda_actors::lane::{LaneState, LaneStatus, LimitStatus};
use rienda_actors::store::Counts;
use rienda_actors::time::{Period, Timestamp, between};

use crate::intake::schedule::ScheduleStatus;
use crate::observe::costs::BudgetStatus;
use crate::server::view::Status;

pub fn status(status: &Status) -> String {
    let mut parts = vec![counts(&status.jobs)];
    parts.extend(
        status.draining.then(|| "The daemon is draining, and starts no job. To go on: rienda drain --resume".into()),
    );
    // Idle tools are left out, since they would bury those that have something to report.
    let tools = status.tools.iter().filter(|it| it.state != LaneState::Ready || it.rpm > 0.0 || !it.limits.is_empty());
    parts.push(lanes(&status.lanes.iter().chain(tools).cloned().collect::<Vec<_>>()));
    parts.push(super::shipments(&status.vendor_batches));
    parts.extend([budgets(&status.budgets), schedules(&status.schedules), hosts(&status.hosts), withheld(status)]);
    parts.push(hints(&status.jobs));
    paragraphs(parts)
}

/// All that is known with no daemon.
pub fn stored_status(jobs: &Counts) -> String {
    paragraphs(vec![counts(jobs), hints(jobs)])
}

fn paragraphs(mut parts: Vec<String>) -> String {
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn counts(jobs: &Counts) -> String {
    let counts: Vec<_> = jobs.iter().map(|(state, jobs)| format!("{jobs} {state}")).collect();
    format!("Jobs: {}", counts.join(", "))
}

fn hints(jobs: &Counts) -> String {
    let hints = [
        (State::Held, "Held jobs wait for you: rienda jobs --state held"),
        (State::Dead, "To see why jobs died: rienda dead list"),
    ];
    hints.iter().filter(|(state, _)| jobs.get(state) > Some(&0)).map(|(_, hint)| *hint).collect::<Vec<_>>().join("\n")
}

pub fn lanes(lanes: &[LaneStatus]) -> String {
    let rows = lanes.iter().map(|lane| {
        let limits = lane.limits.iter().map(limit).chain(lane.ramp_rpm.map(|rpm| format!("ramp at {rpm} rpm")));
        [
            format!("{}/{}", lane.provider, lane.model),
            lane.waits_for
                .as_ref()
                .map_or(lane.state.to_string(), |limit| format!("{}, waits for {limit}", lane.state)),
            lane.rpm.to_string(),
            lane.in_flight.to_string(),
            limits.collect::<Vec<_>>().join("\n"),
        ]
    });
    let messages = lanes.iter().filter_map(|lane| {
        let probe = lane.probe_at.filter(|at| lane.until.is_none_or(|until| *at < until)).map(|at| {
            match between(Timestamp::now(), at).as_secs() {
                0 => "\nThe next job probes it, and it reopens if that works.".into(),
                wait => format!("\nIt is probed in {}, and reopens if that works.", Period::secs(wait)),
            }
        });
        let failing = lane
            .last_failure
            .as_ref()
            .map(|why| format!("The last request to {}/{} failed: {why}", lane.provider, lane.model));
        Some(format!("\n\n{}{}", lane.message.clone().or(failing)?, probe.unwrap_or_default()))
    });
    table(["LANE", "STATE", "RPM", "IN FLIGHT", "LIMITS"], rows) + &messages.collect::<String>()
}

fn limit(LimitStatus { name, limit, source, used }: &LimitStatus) -> String {
    format!("{}{limit} {name} ({source})", used.map(|used| format!("{used} of ")).unwrap_or_default())
}

fn budgets(budgets: &[BudgetStatus]) -> String {
    let rows = budgets.iter().map(|it| {
        let renews = it.renews_at.map(|at| format!("{at:.0}")).unwrap_or_default();
        [
            format!("{} {}", it.owner, it.name),
            format!("{} of {} a {}", it.spent, it.limit, it.period),
            it.reserved.to_string(),
            renews,
        ]
    });
    table(["BUDGET", "SPENT", "RESERVED", "RENEWS"], rows)
}

fn schedules(schedules: &[ScheduleStatus]) -> String {
    let rows = schedules.iter().map(|it| {
        let skipped =
            it.skips.last().map_or("0".into(), |last| format!("{}, last at {:.0}: {}", it.skipped, last.due, last.why));
        [it.name.clone(), it.task.clone(), it.next_run.map_or("never".into(), |at| format!("{at:.0}")), skipped]
    });
    table(["SCHEDULE", "TASK", "NEXT RUN", "SKIPPED"], rows)
}

fn withheld(Status { withheld, hosts, .. }: &Status) -> String {
    let newest = hosts.iter().map(|host| host.format).max();
    let older = hosts.iter().filter(|host| Some(host.format) < newest);
    let older: Vec<_> =
        older.map(|it| format!("{} (pid {})", crate::text::one_line(&it.about.name), it.about.pid)).collect();
    if withheld.is_empty() || older.is_empty() {
        return String::new();
    }
    format!(
        "These features wait until every host is upgraded: {}.\nStill to upgrade: {}.",
        withheld.join("; "),
        older.join(", ")
    )
}

fn hosts(hosts: &[HostStatus]) -> String {
    let rows = hosts.iter().map(|HostStatus { about, state, running, .. }| {
        let (name, started) = (crate::text::one_line(&about.name), format!("{:.0}", about.started_at));
        [name, about.pid.to_string(), state.to_string(), running.to_string(), about.version.clone(), started]
    });
    table(["HOST", "PID", "STATE", "RUNNING", "VERSION", "STARTED"], rows)
}

/// An empty string if there are no rows.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header)
        .add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}
