use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode::{self, Char, Down, End, Enter, Esc, Right, Tab};
use ratatui::style::Color;
use rienda_actors::job::State;
use rienda_actors::time::Timestamp;
use serde_json::{Value, from_value, json};

use super::action::{Action, Request};
use super::app::{App, Effect, Message, Snapshot};
use super::{draw, words};
use crate::desk::view::Job;
use crate::server::view::Status;

const START: &str = "2026-01-01T00:00:00Z";

fn at(second: i64) -> Timestamp {
    START.parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_secs(second)
}

fn lane(provider: &str, state: &str, message: Option<&str>) -> Value {
    json!({
        "provider": provider, "model": "m", "state": state, "message": message, "in_flight": 3, "waiting": 0,
        "rpm": 250.0, "ramp_rpm": 300.0, "limits": [{"name": "rpm", "limit": 500.0, "source": "config"}],
    })
}

fn status(backlog: u64, done: u64) -> Status {
    let lanes = [lane("fine", "ready", None), lane("broke", "halted", Some("Add credit, then resume it."))];
    let jobs = json!({"queued": backlog - 5, "running": 5, "held": 2, "done": done, "dead": 1, "cancelled": 0});
    let status = json!({"version": "1", "pid": 1, "draining": false, "started_at": START, "jobs": jobs, "lanes": lanes, "tools": [], "schedules": [], "hosts": []});
    from_value(status).unwrap()
}

fn job(id: &str, state: &str, reason: &str, call_id: &str) -> Job {
    let journal = json!([
        {"at": START, "kind": "planned", "step": "s", "tool": "charge", "args": {"order": 7}, "call_id": call_id, "by_model": true},
        {"at": START, "kind": "held", "step": if reason == "restored" { "" } else { "s" }, "reason": reason, "message": ""},
    ]);
    let job = json!({
        "id": id, "task": "support", "priority": 0, "state": state, "reason": reason, "message": "it waits",
        "input": {}, "output": null, "usage": {"input_tokens": 0, "output_tokens": 0}, "created_at": START,
        "failures": [], "journal": journal,
    });
    from_value(job).unwrap()
}

fn held(id: &str) -> Job {
    job(id, "held", "approval", "call-1")
}

fn failure(job: &str, message: &str) -> Message {
    let fault = json!({"class": "overloaded", "status": 529, "message": message});
    Message::Failed(
        from_value(json!({"at": START, "job": job, "task": "support", "step": "turn-1", "fault": fault})).unwrap(),
    )
}

fn snapshot(app: &App, jobs: Vec<Job>, opened: Option<Job>) -> Snapshot {
    Snapshot { want: app.want(), at: app.at, status: status(100, 0), jobs, opened: opened.map(Ok) }
}

fn refresh(app: &mut App, jobs: Vec<Job>, opened: Option<Job>) {
    app.update(Message::Snapshot(Box::new(snapshot(app, jobs, opened))));
}

fn app(jobs: Vec<Job>) -> App {
    let mut app = App::new(status(100, 0), at(0));
    app.update(Message::Resized((80, 24).into()));
    refresh(&mut app, jobs, None);
    app
}

/// Returns what the last key brought about.
fn press(app: &mut App, keys: &[KeyCode]) -> Option<Effect> {
    keys.iter().fold(None, |_, key| app.update(Message::Key((*key).into())))
}

fn sent(effect: Option<Effect>) -> Value {
    match effect {
        Some(Effect::Act(Action { request: Request::Job(id, command), .. })) => json!([id, command]),
        Some(Effect::Act(action)) => format!("{:?}", action.request).into(),
        _ => Value::Null,
    }
}

fn buffer(app: &App, has_colour: bool) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(app.size.width, app.size.height)).unwrap();
    terminal.draw(|frame| draw::draw(frame, app, has_colour)).unwrap().buffer.clone()
}

/// Its lines, with each run of spaces as one.
fn screen(app: &App) -> String {
    let buffer = buffer(app, false);
    let lines = buffer.content.chunks(80).map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_shows(app: &App, texts: &[&str]) {
    let screen = screen(app);
    texts.iter().for_each(|text| assert!(screen.contains(text), "no `{text}` in\n{screen}"));
}

#[test]
fn everything_fits_80_by_24_with_the_stalled_lane_first() {
    let mut app = app(vec![job("a", "held", "in_doubt", "call-1")]);
    let later = Snapshot { at: at(10), status: status(80, 20), ..snapshot(&app, vec![], None) };
    app.update(Message::Snapshot(Box::new(Snapshot { jobs: vec![job("a", "held", "in_doubt", "call-1")], ..later })));
    app.update(failure("b", "busy"));
    assert_shows(
        &app,
        &[
            "75 queued, 5 running drains in 40s at 120/min █▇",
            "broke/m halted 250 500 300 3 ▄▄\nfine/m ready 250 500 300 3 ▄▄\nAdd credit, then resume it.",
            "[held 2] dead 1 running 5 queued 75",
            ">a support 10s in_doubt it waits",
            "00:00:00 support turn-1 overloaded 529: busy",
            "1 it ran 2 did not run 3 fail it Enter open ←→ list Tab pane q quit",
        ],
    );
}

#[test]
fn a_draining_daemon_says_why_nothing_starts() {
    let mut app = app(vec![]);
    app.status.draining = true;
    assert_shows(&app, &["draining, until `rienda drain --resume`"]);
}

#[test]
fn without_colour_no_cell_has_any() {
    let is_plain = |buffer: Buffer| buffer.content.iter().all(|it| (it.fg, it.bg) == (Color::Reset, Color::Reset));
    let app = app(vec![held("a")]);
    assert_eq!([true, false].map(|has_colour| is_plain(buffer(&app, has_colour))), [false, true]);
}

#[test]
fn no_size_of_screen_is_too_small() {
    let mut app = app(vec![held("a")]);
    app.update(failure("b", "busy"));
    for keys in [&[][..], &[Char('a')]] {
        press(&mut app, keys);
        refresh(&mut app, vec![held("a")], Some(held("a")));
        for size in [(0, 0), (1, 1), (3, 30), (20, 5), (300, 2)] {
            app.update(Message::Resized(size.into()));
            assert_eq!(buffer(&app, true).area.as_size(), size.into());
        }
    }
}

#[test]
fn other_peoples_text_cannot_command_the_terminal() {
    let loud = || Job { message: Some("\u{1b}[2J\u{202e}".into()), ..held("a") };
    let mut app = app(vec![loud()]);
    app.update(failure("b", "\u{1b}]0;x\u{7}"));
    assert_shows(&app, &[r"\u{1b}[2J\u{202e}", r"\u{1b}]0;x\u{7}"]);
    press(&mut app, &[Enter]);
    refresh(&mut app, vec![], Some(loud()));
    assert_shows(&app, &[r"why \u{1b}[2J\u{202e}"]);
}

#[test]
fn each_action_on_a_job_asks_first_and_names_the_call() {
    for (state, reason, key, command) in [
        ("held", "approval", 'a', json!({"do": "approve", "call": "call-1"})),
        ("held", "approval", 'x', json!({"do": "reject", "call": "call-1", "why": null})),
        ("held", "in_doubt", '1', json!({"do": "ran", "call": "call-1", "result": null})),
        ("held", "in_doubt", '2', json!({"do": "not_run", "call": "call-1"})),
        ("held", "in_doubt", '3', json!({"do": "fail", "call": "call-1"})),
        ("held", "restored", 'r', json!({"do": "release", "call": null})),
        ("dead", "tool", 'r', json!({"do": "retry", "model": null})),
    ] {
        let job = || job("a", state, reason, "call-1");
        let mut app = app(vec![job()]);
        assert!(press(&mut app, &[Char(key), Char('y')]).is_none(), "a yes that comes before its question is none");
        refresh(&mut app, vec![job()], Some(job()));
        assert_shows(&app, &["Confirm", if key != 'r' { "│ call id call-1" } else { "│ job a (support)" }]);
        assert_eq!(sent(press(&mut app, &[Char('y')])), json!(["a", command]));
        assert!(press(&mut app, &[Char('y')]).is_none());
        assert!(press(&mut app, &[Char(key), Enter, Char('y')]).is_none(), "any other key is a no");
    }
}

#[test]
fn a_yes_is_for_the_call_that_was_shown_though_the_job_moves_on() {
    let mut app = app(vec![held("a")]);
    press(&mut app, &[Char('a')]);
    refresh(&mut app, vec![], Some(held("a")));
    refresh(&mut app, vec![], Some(job("a", "held", "approval", "call-2")));
    assert_eq!(sent(press(&mut app, &[Char('y')]))[1]["call"], "call-1");
}

#[test]
fn a_job_that_is_no_longer_held_gets_no_question() {
    let mut app = app(vec![held("a")]);
    press(&mut app, &[Char('a')]);
    refresh(&mut app, vec![], Some(job("a", "dead", "tool", "call-1")));
    assert_shows(&app, &["The job has moved on: it is dead."]);
    assert!(press(&mut app, &[Char('y')]).is_none());
}

#[test]
fn a_provider_is_paused_or_resumed_from_its_lane() {
    let mut app = app(vec![]);
    assert_eq!(sent(press(&mut app, &[Tab, Tab, Char('r'), Char('y')])), r#"Resume("broke")"#);
    assert_eq!(sent(press(&mut app, &[Down, Char('p'), Char('y')])), r#"Pause("fine")"#);
}

#[test]
fn the_cursor_stays_on_its_job_and_its_failure_as_lists_change() {
    let mut app = app(vec![held("a"), held("b"), held("c")]);
    press(&mut app, &[Down]);
    refresh(&mut app, vec![held("b"), held("c")], None);
    assert_eq!(app.chosen_id().unwrap().as_str(), "b");
    app.update(failure("old", ""));
    press(&mut app, &[Tab]);
    app.update(failure("new", ""));
    press(&mut app, &[Enter]);
    assert_eq!(app.want().opened.unwrap().as_str(), "old");
}

#[test]
fn jobs_that_come_late_for_another_list_are_dropped() {
    let mut app = app(vec![]);
    let late = snapshot(&app, vec![held("a")], None);
    press(&mut app, &[Right]);
    app.update(Message::Snapshot(Box::new(late)));
    assert_eq!((app.want().tab, app.chosen_id()), (State::Dead, None));
}

#[test]
fn with_no_daemon_the_screen_says_that_it_is_old_and_offers_no_action() {
    let mut app = app(vec![held("a")]);
    app.update(Message::Lost("no daemon answers".into()));
    assert_shows(&app, &["OUT OF DATE since 00:00:00: no daemon answers\nEnter open", ">a support"]);
    let restarted =
        Snapshot { status: Status { started_at: at(5), ..status(100, 0) }, ..snapshot(&app, vec![held("a")], None) };
    app.update(Message::Snapshot(Box::new(restarted)));
    assert_shows(&app, &["The daemon restarted at 00:00:05 UTC.\na approve"]);
}

#[test]
fn a_long_story_scrolls_to_its_end_and_no_further() {
    let mut app = app(vec![held("a")]);
    press(&mut app, &[Enter]);
    refresh(&mut app, vec![], Some(Job { input: json!("line\n".repeat(50)).into(), ..held("a") }));
    press(&mut app, &[End, Down]);
    assert_shows(&app, &["rienda approve a", "--call call-1\na approve"]);
    assert!(press(&mut app, &[Esc]).is_none());
    assert!(matches!(press(&mut app, &[Char('q')]), Some(Effect::Quit)));
}

#[test]
fn wrapping_counts_columns_and_loses_nothing() {
    assert_eq!(words::wrap("one two three\n\n日本語日本語", 8, 2), ["one two", "  three", "", "日本語日", "  本語"]);
}
