//! Everything that goes to stderr: logs, notes and the progress bar, kept out of each other's way.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::{Global, LogFormat};

static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn init(global: &Global, default: LevelFilter) {
    let level = global.log.unwrap_or(default);
    // Libraries log URLs and headers, which may hold secrets.
    let targets = Targets::new().with_target("rienda", level).with_target("rienda_actors", level);
    // A command that hosts the daemon prints how its jobs ended anyway.
    let endings = if global.log.is_none() && default < LevelFilter::INFO { LevelFilter::OFF } else { level };
    let targets = targets.with_target("rienda_actors::endings", endings);
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Stderr);
    let layer = match global.log_format.unwrap_or(if global.json { LogFormat::Json } else { LogFormat::Text }) {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => {
            layer.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed()
        }
    };
    tracing_subscriber::registry().with(layer.with_filter(targets)).init();
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        above_progress(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn above_progress<T>(print: impl FnOnce() -> T) -> T {
    SCREEN.suspend(print)
}

/// Tells the person something that is not a result.
pub fn note(text: impl AsRef<str>) {
    // With stderr closed there is nobody to tell.
    drop(Stderr.write_all(format!("{}\n", crate::text::printable(text.as_ref())).as_bytes()));
}

/// A program that reads the text gets it as it is, and a terminal gets it escaped.
pub fn for_stdout(text: &str) -> String {
    if io::stdout().is_terminal() { crate::text::printable(text) } else { text.to_owned() }
}

/// It hides itself when stderr is not a terminal.
pub fn progress_bar(jobs: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}").expect("a constant template");
    SCREEN.add(ProgressBar::new(jobs).with_style(style).with_finish(indicatif::ProgressFinish::AndClear))
}
