//! Numbers and text, made to fit a screen.

use std::time::Duration;

use ratatui::text::Span;

use crate::text::printable;

/// At most two units, such as `3m20s`.
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn compact(number: f64) -> String {
    match number {
        ..10_000.0 => format!("{number:.0}"),
        ..10_000_000.0 => format!("{:.0}k", number / 1e3),
        _ => format!("{:.0}M", number / 1e6),
    }
}

/// The last `width` values, with the newest at the right. A full bar is `top`, or the highest value.
pub fn sparkline(values: &[f64], top: f64, width: usize) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let values = &values[values.len().saturating_sub(width)..];
    let top = values.iter().fold(top.max(f64::MIN_POSITIVE), |top, value| top.max(*value));
    format!("{:>width$}", values.iter().map(|value| BARS[(value / top * 8.0).ceil() as usize]).collect::<String>())
}

/// Lines that are safe to show and at most `width` wide. A line that runs over goes on indented.
pub fn wrap(text: &str, width: usize, indent: usize) -> Vec<String> {
    let (indent, columns) = (indent.min(width / 2), |text: &str| Span::raw(text).width());
    let mut lines = Vec::new();
    for whole in printable(text).replace('\t', " ").lines() {
        let (mut line, mut used) = (String::new(), 0);
        for word in whole.split_inclusive(' ') {
            // A word that no line could hold is broken anywhere.
            let is_long = columns(word) + indent > width;
            for piece in word.split_inclusive(|_| is_long) {
                if used > indent && used + columns(piece.trim_end()) > width {
                    lines.push(std::mem::replace(&mut line, " ".repeat(indent)).trim_end().to_owned());
                    used = indent;
                }
                line.push_str(piece);
                used += columns(piece);
            }
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}
