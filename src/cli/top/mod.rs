//! `top`: lanes, jobs and failures, live.
//!
//! [`app`] holds the state and [`keys`] changes it, both with no I/O. [`draw`] shows it, and [`feed`]
//! talks to the daemon. This file joins them to a terminal.

mod action;
mod app;
mod draw;
mod feed;
mod history;
mod keys;
#[cfg(test)]
mod tests;
mod words;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;

use futures_util::StreamExt;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::{cursor, execute};
use rienda_actors::time::Timestamp;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::app::{App, Effect, Message};
use super::client::Client;
use super::exit::{Exit, Result};
use super::{Context, log};

/// Messages that wait for the screen. Past this the feed waits, and the daemon drops events for it.
const BACKLOG: usize = 256;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, Args {}: Args) -> Result {
    if context.json || !io::stdout().is_terminal() {
        let why = if context.json { "has no JSON form" } else { "needs a terminal, and stdout is not one" };
        return Err(Exit::Usage(format!("`top` {why}; use `rienda status` or `rienda events`, or else `ssh -t`")));
    }
    let client = context.client()?;
    let app = App::new(feed::status(&client).await?, Timestamp::now());
    let unusable = |error| Exit::Refused(format!("cannot use the terminal: {error}"));
    let mut signals = signal_hook_tokio::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM]).map_err(unusable)?;

    // After a panic, the hook that `try_init` sets restores the terminal.
    let _restore = Restore;
    // Never dropped, since its `drop` panics if the terminal has hung up.
    let mut terminal = ManuallyDrop::new(ratatui::try_init().map_err(unusable)?);
    tokio::select! {
        outcome = show(&mut terminal, app, client) => outcome.map_err(unusable),
        _ = signals.next() => Ok(()),
    }
}

struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        if let Err(error) = ratatui::try_restore().and_then(|()| execute!(io::stdout(), cursor::Show)) {
            log::note(format!("cannot restore the terminal ({error}); run `reset`"));
        }
    }
}

async fn show(terminal: &mut DefaultTerminal, mut app: App, client: Client) -> io::Result<()> {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let (messages, mut inbox) = mpsc::channel(BACKLOG);
    let (want, wanted) = watch::channel(app.want());
    let mut tasks = JoinSet::new();
    tasks.spawn(feed::poll(client.clone(), wanted, messages.clone()));
    tasks.spawn(feed::failures(client.clone(), messages.clone()));
    let mut typed = keyboard();

    app.update(Message::Resized(terminal.size()?));
    loop {
        terminal.draw(|frame| draw::draw(frame, &app, has_colour))?;
        let mut batch = Vec::new();
        tokio::select! {
            biased;
            event = typed.recv() => match event.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))? {
                Event::Key(key) => batch.push(Message::Key(key)),
                Event::Resize(width, height) => batch.push(Message::Resized((width, height).into())),
                _ => {}
            },
            _ = inbox.recv_many(&mut batch, BACKLOG) => {}
        }
        for message in batch {
            match app.update(message) {
                Some(Effect::Quit) => return Ok(()),
                Some(Effect::Act(action)) => _ = tasks.spawn(feed::act(client.clone(), action, messages.clone())),
                Some(Effect::Refresh) => want.send_modify(|_| {}),
                None => {}
            }
        }
        if *want.borrow() != app.want() {
            want.send_replace(app.want());
        }
    }
}

/// Reads on a plain thread, since a runtime would wait at its end for one more key.
fn keyboard() -> mpsc::Receiver<io::Result<Event>> {
    let (events, typed) = mpsc::channel(1);
    std::thread::spawn(move || while events.blocking_send(event::read()).is_ok() {});
    typed
}
