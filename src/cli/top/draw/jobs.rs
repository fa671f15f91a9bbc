//! The jobs in one state, and failures as they happen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table};
use rienda_actors::job::State;
use rienda_actors::time::between;

use super::{cell, fitted, name, rows, rule};
use crate::cli::top::app::{App, LISTED_JOBS, Pane, TABS};
use crate::cli::top::words::{brief, compact};
use crate::text::count;

pub fn list(frame: &mut Frame, app: &App, area: Rect) {
    let tabs = TABS.into_iter().map(|state| {
        let (jobs, shown) = (app.jobs_in(state), format!("{state} {}", compact(app.jobs_in(state) as f64)));
        let tab = if state == app.tab { format!("[{shown}]").bold() } else { format!(" {shown} ").into() };
        if jobs > 0 { tab.fg(colour(state)) } else { tab }
    });
    let title = [name(app, Pane::Jobs), " ".into()].into_iter().chain(tabs).chain([" ".into()]);
    let mut block = rule(Line::from_iter(title));
    let Some(jobs) = app.jobs.as_ref().filter(|jobs| !jobs.is_empty()) else {
        let said = if app.jobs.is_some() { format!(" No job is {}.", app.tab) } else { String::new() };
        return frame.render_widget(Paragraph::new(said.dim()).block(block), area);
    };
    if jobs.len() == LISTED_JOBS {
        block = block.title(Line::from(format!(" oldest {LISTED_JOBS} ")).right_aligned());
    }
    let reasons: Vec<_> =
        jobs.iter().map(|job| job.reason.map(|reason| reason.to_string()).unwrap_or_default()).collect();
    let costs: Vec<_> =
        jobs.iter().map(|job| job.notable_cost().map(|it| format!(" {it}")).unwrap_or_default()).collect();
    let cost_width = costs.iter().map(String::len).max().unwrap_or(0);
    let lines = jobs.iter().zip(&reasons).zip(&costs).map(|((job, reason), cost)| {
        // A queued job's message is its lane's, which is already on the screen.
        let message = job.message.as_deref().filter(|_| job.state != State::Queued);
        Row::new([
            Line::from(cell(job.id.as_str())),
            cell(&job.task).into(),
            Line::from(format!("{}{cost:>cost_width$}", brief(between(job.created_at, app.at)))).right_aligned(),
            reason.as_str().fg(colour(job.state)).into(),
            message.map_or_else(|| cell(&job.input.text()), cell).into(),
        ])
    });
    let widths = [
        Length(20),
        fitted(jobs.iter().map(|job| job.task.len()), 4, area.width / 6),
        Length(6 + cost_width as u16),
        fitted(reasons.iter().map(String::len), 0, 12),
        Fill(1),
    ];
    rows(frame, app, Pane::Jobs, Table::new(lines, widths).block(block), area);
}

fn colour(state: State) -> Color {
    match state {
        State::Dead => Color::Red,
        State::Held => Color::Yellow,
        _ => Color::Reset,
    }
}

pub fn failures(frame: &mut Frame, app: &App, area: Rect) {
    let mut block = rule(name(app, Pane::Failures));
    if app.missed > 0 {
        block = block.title(Line::from(format!(" {} missed ", count(app.missed, "event"))).right_aligned());
    }
    if app.failures.is_empty() {
        return frame.render_widget(Paragraph::new(" None since top started.".dim()).block(block), area);
    }
    let places: Vec<_> = app.failures.iter().map(|it| cell(&format!("{} {}", it.task, it.step))).collect();
    let lines = app.failures.iter().zip(&places).map(|(failure, place)| {
        let class = failure.fault.shown_class().map_or("process", <&str>::from);
        Row::new([
            failure.at.strftime("%T").to_string().dim(),
            Span::from(place),
            if failure.fault.class.is_permanent() { class.red() } else { class.yellow() },
            cell(&failure.fault.to_string()).into(),
        ])
    });
    let widths = [Length(8), fitted(places.iter().map(String::len), 0, area.width / 3), Length(11), Fill(1)];
    rows(frame, app, Pane::Failures, Table::new(lines, widths).block(block), area);
}
