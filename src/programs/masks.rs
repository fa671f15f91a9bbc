//! Finds what differs between two starts of a program in one and the same model request.

use std::collections::HashSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex_lite::{Captures, Regex};
use rienda_actors::json::Json;
use rienda_actors::time::{DAY, Timestamp};

use crate::text::pattern;

/// A text with no space in this many bytes is a file, and is not searched.
const LONGEST_WORD: usize = 4096;
/// How much of an input or a result is searched.
const MOST_DATA: usize = 1 << 20;

static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let weekday = r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b";
    let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
    let (day, year) = (r"\d\d?(st|nd|rd|th)?\b", r",?\x20\d{4}");
    let any = format!(
        r"(?ix)
          [0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}
        | ({weekday},?\x20)?
          ( (?<date>\d{{4}}-\d\d-\d\d)([t\x20]\d\d:\d\d(:\d\d([.,]\d+)?)?(z|[+-]\d\d:?\d\d)?)?
          | \d\d?:\d\d(:\d\d([.,]\d+)?)?(\W{{0,3}}[ap]m\b|z|[+-]\d\d:?\d\d)?
          | \d\d?[/.-]\d\d?[/.-]\d{{4}} | \d{{4}}/\d\d?/\d\d? | \d\d?/\d\d?/\d\d\b
          | {day}\x20{month}{year} | {month}\x20+{day}({year})? )
          (,?\x20\(?{weekday})?"
    );
    pattern(any.leak())
});

pub struct Masks {
    /// The program's `replay_ignore`.
    own: Vec<Regex>,
    first_start: Timestamp,
    /// The times and ids in the job's input and its tools' results. Two requests that differ in one of those are
    /// about different things, and must not get each other's answers.
    data: Mutex<HashSet<String>>,
}

impl Masks {
    pub fn new(own: Vec<Regex>, first_start: Timestamp) -> Self {
        Self { own, first_start, data: Mutex::default() }
    }

    pub fn learn(&self, data: &Json) {
        let text = &data.as_str()[..data.as_str().floor_char_boundary(MOST_DATA)];
        self.data.lock().extend(VOLATILE.find_iter(text).map(|found| found.as_str().to_owned()));
    }

    /// `None` if there is nothing to mask.
    pub fn apply(&self, body: &str, now: Timestamp) -> Option<String> {
        let data = self.data.lock();
        let lifetime = (self.first_start - DAY * 2).to_string()..(now + DAY * 2).to_string();
        let mask = |found: &Captures| {
            let is_other_day = found.name("date").is_some_and(|date| !lifetime.contains(&date.as_str().to_owned()));
            if is_other_day || data.contains(&found[0]) { found[0].to_owned() } else { "*".into() }
        };
        let masked = body.split_inclusive('"').map(|text| match text.len() > LONGEST_WORD && !text.contains(' ') {
            true => text.to_owned(),
            false => VOLATILE.replace_all(text, mask).into_owned(),
        });
        let masked =
            self.own.iter().fold(masked.collect::<String>(), |text, own| own.replace_all(&text, "*").into_owned());
        (masked != body).then_some(masked)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn now() -> Timestamp {
        "2030-01-31T23:59:00Z".parse().unwrap()
    }

    #[test]
    fn the_clock_and_fresh_ids_are_masked_however_they_are_written() {
        let masks = Masks::new(vec![pattern(r"pid \d+")], now());
        for (first, later) in [
            ("2030-01-31T23:59:01.123456", "2030-02-01T00:03:09"),
            ("2030-01-31 23:59:01+01:00", "2030-02-01 00:03:09.5+01:00"),
            ("Thursday, January 31, 2030 at 11:59 PM", "Friday, February 1, 2030 at 12:03 AM"),
            ("Thu Jan 31 2030 23:59:01 GMT", "Fri Feb 01 2030 00:03:09 GMT"),
            ("Thu Jan 31 23:59:01 2030", "Fri Feb  1 00:03:09 2030"),
            ("Thu, 31 Jan 2030 23:59:01 GMT", "Fri, 01 Feb 2030 00:03:09 GMT"),
            ("Thursday, 2030-01-31 23:59", "Friday, 2030-02-01 00:03"),
            ("2030-01-31 (Thursday)", "2030-02-01 (Friday)"),
            ("Thursday 31st January 2030", "Friday 1st February 2030"),
            ("Thu 01/31/30, or 31-01-2030", "Fri 02/01/30, or 01-02-2030"),
            ("1/31/2030, 11:59:01 PM", "2/1/2030, 12:03:09 AM"),
            ("run 0b9c1a52-7c1e-4f0a-9d55-3a6f2f1c8e47, pid 7", "run 5E0D3B11-2222-4C3D-8E4F-AABBCCDDEEFF, pid 812"),
        ] {
            let [first, later] =
                [first, later].map(|time| masks.apply(&format!(r#"{{"system":"It is\n{time}."}}"#), now()));
            assert!(first.is_some() && first == later, "{first:?} {later:?}");
        }
    }

    #[test]
    fn what_the_job_is_about_is_not_masked() {
        let masks = Masks::new(Vec::new(), now());
        masks.learn(&json!({"order": "0b9c1a52-7c1e-4f0a-9d55-3a6f2f1c8e47", "due": "2030-02-01"}).into());
        for body in [
            "refund 0b9c1a52-7c1e-4f0a-9d55-3a6f2f1c8e47",
            "due 2030-02-01",
            "sales on 2029-06-01",
            "order 1234",
            "on Monday",
        ] {
            assert_eq!(masks.apply(body, now()), None, "{body}");
        }
    }
}
