//! The lanes, and under them what the chosen one has to say.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Row, Table};
use rienda_actors::lane::{LaneState, LaneStatus};
use rienda_actors::time::between;

use super::{cell, name, rows, rule};
use crate::cli::top::app::{App, Pane};
use crate::cli::top::history::lane_name;
use crate::cli::top::words::{brief, compact, sparkline, wrap};

const LONGEST_NOTE: usize = 4;

pub fn height(app: &App, area: Rect) -> u16 {
    // A line is kept for the note, so that the panes below do not jump with every 429.
    u16::try_from(2 + app.lanes.len() + note(app, area).height().max(1)).unwrap_or(u16::MAX)
}

/// One column for each second.
pub fn chart_width(area: Rect) -> u16 {
    (area.width.saturating_sub(60) * 3 / 4).clamp(8, 60)
}

pub fn draw(frame: &mut Frame, app: &App, area: Rect) {
    let (mut block, note, chart) = (rule(name(app, Pane::Lanes)), note(app, area), chart_width(area));
    let [list, below] = Layout::vertical([Fill(1), Length(note.height() as u16)]).areas(block.inner(area));
    if app.lanes.len() >= list.height.into() {
        block = block.title(Line::from(format!(" {} in all ", app.lanes.len())).right_aligned());
    }
    let right = |text: String| Line::from(text).right_aligned();
    let lanes = app.lanes.iter().map(|lane| {
        let limit = lane.limits.iter().filter(|it| it.name == "rpm").map(|it| it.limit).reduce(f64::min);
        let figure = |figure: Option<f64>| right(figure.map_or("-".into(), compact));
        Row::new([
            cell(&lane_name(lane)).into(),
            Line::styled(state(app, lane), colour(lane.state)),
            figure(Some(lane.rpm)),
            figure(limit),
            figure(lane.ramp_rpm),
            right(lane.in_flight.to_string()),
            sparkline(&app.history.rpm(lane), limit.unwrap_or(0.0), chart.into()).cyan().into(),
        ])
    });
    let figures = ["RPM", "LIMIT", "RAMP", "BUSY"].map(|name| right(name.into()));
    let header =
        ["LANE".into(), "STATE".into()].into_iter().chain(figures).chain([right(format!("RPM, LAST {chart}s"))]);
    let widths = [Fill(1), Length(16), Length(5), Length(5), Length(5), Length(4), Length(chart)];
    frame.render_widget(block, area);
    rows(frame, app, Pane::Lanes, Table::new(lanes, widths).header(Row::new(header).dim()), list);
    frame.render_widget(note, below);
}

/// The lane's state, with the time until it next changes, or else the limit that sets its pace.
fn state(app: &App, lane: &LaneStatus) -> String {
    match (lane.until.or(lane.probe_at).filter(|at| *at > app.at), &lane.waits_for) {
        (Some(at), _) => format!("{} {}", lane.state, brief(between(app.at, at))),
        (None, Some(limit)) if lane.state == LaneState::Ready => format!("paced: {}", cell(limit)),
        _ => lane.state.to_string(),
    }
}

fn colour(state: LaneState) -> Color {
    match state {
        LaneState::Ready => Color::Green,
        LaneState::Open | LaneState::Halted => Color::Red,
        LaneState::Disabled => Color::DarkGray,
        _ => Color::Yellow,
    }
}

/// Why the chosen lane is stalled, or else its limits. Until the user chooses, the lane is the one in the worst state.
fn note(app: &App, area: Rect) -> Text<'static> {
    let Some(lane) = app.lane() else { return " No lane has been used yet.".dim().into() };
    let limits = lane.limits.iter().map(|it| {
        let used = it.used.map(|used| format!("{} of ", compact(used))).unwrap_or_default();
        format!("{used}{} {} ({})", compact(it.limit), it.name, it.source)
    });
    let limits = limits.reduce(|all, next| format!("{all}, {next}")).map(|all| format!("{}: {all}", lane_name(lane)));
    let lines =
        wrap(lane.message.as_ref().or(limits.as_ref()).map_or("", String::as_str), area.width.max(2) as usize - 1, 0);
    // The advice is at the end of a message, so a long one is cut in the middle.
    let all = lines.len();
    let kept = lines.into_iter().enumerate().filter_map(|(index, line)| match index {
        _ if all <= LONGEST_NOTE || index == 0 || index >= all - 2 => Some(format!(" {line}")),
        1 => Some(" … (`rienda status` has it all)".into()),
        _ => None,
    });
    if lane.message.is_some() { Text::from_iter(kept).fg(colour(lane.state)) } else { Text::from_iter(kept).dim() }
}
