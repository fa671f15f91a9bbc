//! Shows the state. Colour only repeats what the words say, and others' text is escaped first.

mod jobs;
mod lanes;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Flex, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Clear, HighlightSpacing, Padding, Paragraph, Table, TableState};
use rienda_actors::fleet::HostState;
use rienda_actors::job::State;
use rienda_actors::time::between;

use super::app::{App, Opened, Pane};
use super::words::{brief, sparkline, wrap};
use crate::text::{count, one_line};

pub fn draw(frame: &mut Frame, app: &App, has_colour: bool) {
    let notice = notice(app, frame.area().width);
    let [head, body, said, foot] =
        Layout::vertical([Length(1), Fill(1), Length(notice.height() as u16), Length(1)]).areas(frame.area());
    header(frame, app, head);
    match &app.opened {
        Some(opened) => story(frame, opened, body),
        None => overview(frame, app, body),
    }
    if app.lost.is_some() {
        frame.buffer_mut().set_style(body, Style::new().dim());
    }
    if let Some(action) = &app.asking {
        question(frame, &action.question, body);
    }
    frame.render_widget(notice, said);
    frame.render_widget(keys(app), foot);
    if !has_colour {
        let screen = frame.area();
        frame.buffer_mut().set_style(screen, Color::Reset);
    }
}

fn header(frame: &mut Frame, app: &App, area: Rect) {
    let up = brief(between(app.status.started_at, app.at));
    let ended = format!("{} done, {} cancelled", app.jobs_in(State::Done), app.jobs_in(State::Cancelled));
    let title = Line::from(vec!["rienda".bold(), format!(" {}   up {up}   {ended}", app.status.version).into()]);
    frame.render_widget(title, area);
    frame.render_widget(Line::from(app.at.strftime(" %T UTC").to_string()).right_aligned(), area);
}

fn overview(frame: &mut Frame, app: &App, area: Rect) {
    let (hosts, lanes) = (hosts(app, area.width), lanes::height(app, area).min(area.height / 2));
    let [queue, fleet, lanes, rest] =
        Layout::vertical([Length(1), Length(hosts.height() as u16), Length(lanes), Fill(1)]).areas(area);
    frame.render_widget(hosts, fleet);
    let [jobs, failures] = Layout::vertical([Fill(3), Fill(2)]).areas(rest);
    backlog(frame, app, queue);
    lanes::draw(frame, app, lanes);
    jobs::list(frame, app, jobs);
    jobs::failures(frame, app, failures);
}

/// Hosts in trouble come first, since the list may be cut short.
fn hosts(app: &App, width: u16) -> Text<'static> {
    let mut hosts: Vec<_> = app.status.hosts.iter().collect();
    hosts.sort_by_key(|host| host.state == HostState::Up);
    let told = hosts.iter().map(|host| match host.state {
        HostState::Up => format!("{} runs {}", cell(&host.about.name), host.running),
        state => format!("{} is {state}", cell(&host.about.name)),
    });
    let said = format!("{}: {}", count(hosts.len() as u64, "host"), told.collect::<Vec<_>>().join(", "));
    wrap(&said, width.into(), 0).into_iter().take(if hosts.is_empty() { 0 } else { 2 }).collect()
}

fn backlog(frame: &mut Frame, app: &App, area: Rect) {
    let (queued, running) = (app.jobs_in(State::Queued), app.jobs_in(State::Running));
    let outlook = match (app.history.pace(), app.history.time_to_drain()) {
        _ if app.status.draining => "draining, until `rienda drain --resume`".yellow(),
        _ if queued + running == 0 => "idle".reset(),
        _ if running == 0 => "all are waiting".yellow(),
        (Some(pace), Some(time)) => format!("drains in {} at {:.0}/min", brief(time), pace * 60.0).into(),
        (Some(_), None) => "none is finishing".yellow(),
        (None, _) => Span::default(),
    };
    let said = Line::from(vec![format!("{queued} queued, {running} running   ").into(), outlook]);
    let [text, chart] = Layout::horizontal([Length(said.width() as u16), Length(lanes::chart_width(area))])
        .flex(Flex::SpaceBetween)
        .areas(area);
    frame.render_widget(said, text);
    frame.render_widget(sparkline(&app.history.backlog(), 0.0, chart.width.into()).cyan(), chart);
}

fn story(frame: &mut Frame, opened: &Opened, area: Rect) {
    let mut block = rule(" Job ".bold());
    let (page, all) = (usize::from(block.inner(area).height), opened.lines.len());
    if all > page {
        let place = format!(" lines {} to {} of {all} ", opened.scroll + 1, all.min(opened.scroll + page));
        block = block.title(Line::from(place).right_aligned());
    }
    let lines: Text = opened.lines.iter().skip(opened.scroll).take(page).map(String::as_str).collect();
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

fn question(frame: &mut Frame, question: &str, area: Rect) {
    let lines = wrap(question, area.width.saturating_sub(4).into(), 0);
    let [_, area] = Layout::vertical([Fill(1), Length(lines.len() as u16 + 2)]).areas(area);
    let block = Block::bordered().title(" Confirm ".bold()).border_style(Color::Yellow).padding(Padding::horizontal(1));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(Text::from_iter(lines)).block(block), area);
}

fn notice(app: &App, width: u16) -> Text<'static> {
    let lost = app.lost.as_ref().map(|why| Err(format!("OUT OF DATE since {}: {why}", app.at.strftime("%T"))));
    let lines = app.notice.iter().chain(&lost).flat_map(|notice| {
        let (Ok(said) | Err(said)) = notice;
        let style = Style::new().bold().fg(if notice.is_ok() { Color::Green } else { Color::Red });
        wrap(said, width.into(), 0).into_iter().take(3).map(move |line| Line::styled(line, style))
    });
    lines.collect()
}

fn keys(app: &App) -> Line<'static> {
    let verbs = app.verbs().iter().map(|verb| verb.binding()).map(|(key, what)| (key.to_string(), what));
    let fixed = |keys: &[(&str, &'static str)]| keys.iter().map(|(key, what)| (key.to_string(), *what)).collect();
    let keys: Vec<_> = match (&app.asking, &app.opened) {
        (Some(_), _) => fixed(&[("y", "yes"), ("any other key", "no")]),
        (None, Some(_)) => verbs.chain(fixed(&[("↑↓", "scroll"), ("Esc", "back")])).collect(),
        (None, None) => {
            let open = app.chosen_id().map(|_| ("Enter".to_owned(), "open"));
            verbs.chain(open).chain(fixed(&[("←→", "list"), ("Tab", "pane"), ("q", "quit")])).collect()
        }
    };
    keys.into_iter().flat_map(|(key, what)| [key.bold().cyan(), format!(" {what}  ").into()]).collect()
}

fn rule<'a>(title: impl Into<Line<'a>>) -> Block<'a> {
    let mut title = title.into();
    title.spans.insert(0, "──".dark_gray());
    Block::new().borders(Borders::TOP).border_style(Color::DarkGray).title_style(Color::Reset).title(title)
}

/// A pane's name, which stands out while the keys go to it.
fn name(app: &App, pane: Pane) -> Span<'static> {
    let name = format!(" {pane:?} ");
    if app.focus == pane { name.bold().reversed() } else { name.bold() }
}

/// Shows a pane's rows, scrolled to the chosen one.
fn rows(frame: &mut Frame, app: &App, pane: Pane, table: Table, area: Rect) {
    let mut state = TableState::new().with_selected((app.focus == pane).then(|| app.cursor(pane)));
    let table = table.highlight_symbol(">").highlight_spacing(HighlightSpacing::Always);
    frame.render_stateful_widget(table.row_highlight_style(Style::new().bold()), area, &mut state);
}

/// As much of someone else's text as any row can hold.
fn cell(text: &str) -> String {
    one_line(&rienda_actors::json::clip(text, 400))
}

/// The width of a column that fits its texts, within limits.
fn fitted(texts: impl Iterator<Item = usize>, least: usize, most: u16) -> Constraint {
    Length(texts.fold(least, usize::max).min(most.into()) as u16)
}
