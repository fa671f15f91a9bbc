//! A cell, alike from every format.

use std::borrow::Cow;
use std::collections::HashMap;

use calamine::{Data, Dimensions};
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use serde_json::{Number, Value};

/// Beyond this, a float cannot hold every whole number.
const LARGEST_WHOLE: f64 = (1u64 << 53) as f64;

#[derive(Clone, Default, PartialEq)]
pub enum Cell {
    #[default]
    Empty,
    Text(String),
    Number(Number),
    Flag(bool),
    /// Such as `#N/A`.
    Error(String),
    /// A formula that was saved without its result.
    Uncalculated,
}

/// Rows and columns count from 0.
#[derive(Clone)]
pub struct Placed {
    pub row: u32,
    pub column: u32,
    pub cell: Cell,
    pub span: Span,
}

/// How many rows and columns a cell covers, which is more than one for the first cell of a merge.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub rows: u32,
    pub columns: u32,
}

impl Span {
    pub const SINGLE: Self = Self { rows: 1, columns: 1 };
}

/// A sheet's merged ranges, which Excel lists apart from the cells.
pub struct Merges(HashMap<(u32, u32), Span>);

impl Merges {
    pub fn new(areas: Vec<Dimensions>) -> Self {
        let length = |first: u32, last: u32| last.saturating_sub(first).saturating_add(1);
        let span = |Dimensions { start, end }| Span { rows: length(start.0, end.0), columns: length(start.1, end.1) };
        Self(areas.into_iter().map(|area| (area.start, span(area))).collect())
    }

    pub fn place(&self, (row, column): (u32, u32), cell: Cell) -> Placed {
        Placed { row, column, cell, span: self.0.get(&(row, column)).copied().unwrap_or(Span::SINGLE) }
    }
}

impl Cell {
    pub fn from_excel(data: Data, counts_from_1904: bool) -> Self {
        match data {
            Data::Empty => Self::Empty,
            Data::String(text) | Data::DurationIso(text) => Self::Text(text),
            Data::Int(number) => Self::Number(number.into()),
            Data::Float(number) => Self::number(number),
            Data::Bool(flag) => Self::Flag(flag),
            Data::Error(error) => Self::Error(error.to_string()),
            Data::DateTimeIso(text) => Self::iso_date(&text),
            Data::DateTime(serial) => Self::serial_date(serial.as_f64(), serial.is_duration(), counts_from_1904)
                .unwrap_or_else(|| Self::number(serial.as_f64())),
        }
    }

    /// To the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3 whichever program saved it.
    pub fn number(exact: f64) -> Self {
        let is_whole = |number: f64| number.fract() == 0.0 && number.abs() <= LARGEST_WHOLE;
        let number = if is_whole(exact) { exact } else { format!("{exact:.14e}").parse().unwrap_or(exact) };
        let number = if is_whole(number) { Some((number as i64).into()) } else { Number::from_f64(number) };
        number.map_or_else(|| Self::Error("#NUM!".into()), Self::Number)
    }

    pub fn iso_date(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Text(text.into()), Self::date)
    }

    /// `None` for a number that is too large for a date.
    fn serial_date(days: f64, is_duration: bool, counts_from_1904: bool) -> Option<Self> {
        let elapsed = to_milliseconds(SignedDuration::try_from_secs_f64(days * 86_400.0).ok()?);
        if is_duration || (0.0..1.0).contains(&days) {
            return Some(Self::time(elapsed));
        }
        let epoch = match counts_from_1904 {
            true => date(1904, 1, 1),
            // Excel counts a 29 February 1900, which never was.
            false if (1.0..60.0).contains(&days) => date(1899, 12, 31),
            false => date(1899, 12, 30),
        };
        epoch.at(0, 0, 0, 0).checked_add(elapsed).ok().map(Self::date)
    }

    fn date(moment: DateTime) -> Self {
        let moment = moment.round(jiff::Unit::Millisecond).unwrap_or(moment);
        Self::Text(if moment.time() == Time::MIN { moment.date().to_string() } else { moment.to_string() })
    }

    /// A time of day, or a duration, whose hours go on past 24.
    pub fn time(elapsed: SignedDuration) -> Self {
        let (sign, all) = (if elapsed.is_negative() { "-" } else { "" }, to_milliseconds(elapsed).as_millis().abs());
        let (seconds, fraction) = (all / 1000, format!(".{:03}", all % 1000));
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        Self::Text(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Empty) || matches!(self, Self::Text(text) if text.trim().is_empty())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty | Self::Uncalculated => "".into(),
            Self::Text(text) | Self::Error(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
            Self::Flag(flag) => flag.to_string().into(),
        }
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Number(number) => number.clone().into(),
            Self::Flag(flag) => (*flag).into(),
            other => other.text().into(),
        }
    }
}

/// A time is kept as a fraction of a day, and so is a little off.
fn to_milliseconds(elapsed: SignedDuration) -> SignedDuration {
    elapsed.round(jiff::Unit::Millisecond).unwrap_or(elapsed)
}
