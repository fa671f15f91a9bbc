//! What each key does. Nothing is sent to the daemon until its question has had a `y`.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rienda_actors::job::JobId;

use super::action::Verb;
use super::app::{App, Effect, Opened, Pane, TABS};

const PANES: [Pane; 3] = [Pane::Lanes, Pane::Jobs, Pane::Failures];

impl App {
    pub fn on_key(&mut self, key: KeyEvent) -> Option<Effect> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return (key.code == KeyCode::Char('c')).then_some(Effect::Quit);
        }
        self.notice = None;
        if let Some(action) = self.asking.take() {
            return (key.code == KeyCode::Char('y')).then_some(Effect::Act(action));
        }
        let (page, is_open) = (self.page().cast_signed(), self.opened.is_some());
        match key.code {
            KeyCode::Esc | KeyCode::Char('q') if is_open => self.opened = None,
            KeyCode::Char('q') => return Some(Effect::Quit),
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.move_by(page),
            KeyCode::Home | KeyCode::Char('g') => self.move_by(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.move_by(isize::MAX),
            KeyCode::Char(typed) if self.verb(typed).is_some() => self.ask(self.verb(typed)?),
            _ if is_open => {}
            KeyCode::Tab => self.focus = turn(&PANES, self.focus, 1),
            KeyCode::BackTab => self.focus = turn(&PANES, self.focus, -1),
            KeyCode::Left | KeyCode::Char('h') => self.turn_tab(-1),
            KeyCode::Right | KeyCode::Char('l') => self.turn_tab(1),
            KeyCode::Enter => self.open(None),
            _ => {}
        }
        None
    }

    /// The actions for whatever is open or chosen. There are none without a daemon, since the screen may be stale.
    pub fn verbs(&self) -> &'static [Verb] {
        let verbs = match (&self.opened, self.focus) {
            _ if self.lost.is_some() => None,
            (Some(opened), _) => opened.job.as_ref().map(Verb::for_job),
            (None, Pane::Lanes) => self.lane().map(Verb::for_lane),
            (None, Pane::Jobs) => self.job().map(Verb::for_job),
            (None, Pane::Failures) => None,
        };
        verbs.unwrap_or_default()
    }

    /// The job that Enter would open.
    pub fn chosen_id(&self) -> Option<&JobId> {
        match self.focus {
            Pane::Lanes => None,
            Pane::Jobs => self.job().map(|job| &job.id),
            Pane::Failures => self.failures.get(self.cursor(Pane::Failures)).map(|failure| &failure.job),
        }
    }

    fn verb(&self, typed: char) -> Option<Verb> {
        self.verbs().iter().copied().find(|verb| verb.binding().0 == typed)
    }

    fn ask(&mut self, verb: Verb) {
        match (&self.opened, self.focus) {
            (Some(opened), _) => self.asking = opened.job.as_ref().and_then(|job| verb.on_job(job)),
            (None, Pane::Lanes) => self.asking = self.lane().and_then(|lane| verb.on_lane(lane)),
            // A job in a list has no journal, and so no call id yet.
            (None, _) => self.open(Some(verb)),
        }
    }

    fn open(&mut self, pending: Option<Verb>) {
        self.opened =
            self.chosen_id().map(|id| Opened { id: id.clone(), job: None, pending, lines: Vec::new(), scroll: 0 });
    }

    fn move_by(&mut self, rows: isize) {
        match &self.opened {
            Some(opened) => self.scroll_to(opened.scroll.saturating_add_signed(rows)),
            None => self.point(self.focus, self.cursor(self.focus).saturating_add_signed(rows)),
        }
    }

    fn turn_tab(&mut self, by: isize) {
        (self.tab, self.jobs, self.focus) = (turn(&TABS, self.tab, by), None, Pane::Jobs);
        self.point(Pane::Jobs, 0);
    }
}

/// The item `by` places after `from`, wrapping around.
fn turn<T: Copy + PartialEq>(all: &[T], from: T, by: isize) -> T {
    let at = all.iter().position(|it| *it == from).unwrap_or(0);
    all[(at + all.len()).saturating_add_signed(by) % all.len()]
}
