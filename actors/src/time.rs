//! Durations as people write them, and arithmetic that cannot go negative.

use std::time::Duration;

pub use jiff::Timestamp;
pub use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Keeps every sum of a timestamp and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

/// Keeps a time that someone typed far from overflow too: it is the end of the year 8999.
const LAST: Timestamp = Timestamp::constant(221_845_392_000, 0);

/// The time from `earlier` to `later`, or zero if the clock went back.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

/// Converts any float: negatives and NaN become zero, and the absurd a century.
pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.max(0.0).min(LONGEST.as_secs_f64()))
}

/// Reads a date, or a date and a time. One that names no offset or zone is in `zone`.
pub fn read(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok();
    let zoned = || text.parse::<jiff::ZonedDateTime>().ok().or_else(local).map(|time| time.timestamp());
    let unreadable = || {
        format!(
            "`{}` is not a time; write one like 2030-01-31 09:00 or 2030-01-31T09:00:00+01:00",
            text.chars().take(60).collect::<String>()
        )
    };
    text.parse().ok().or_else(zoned).filter(|time| *time <= LAST).ok_or_else(unreadable)
}

/// To the second, with the name of its zone.
pub fn show(time: Timestamp, zone: &TimeZone) -> String {
    format!("{} {}", zone.to_datetime(time).strftime("%F %T"), zone.iana_name().unwrap_or("UTC"))
}

/// A duration written as `"250ms"`, `"1h30m"` or `"30d"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub struct Period(pub Duration);

impl Period {
    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl std::str::FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .and_then(|duration| Duration::try_from(duration).ok())
            .filter(|duration| *duration <= LONGEST)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration; write one like 250ms, 30s, 1h30m or 7d"))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl serde::de::Visitor<'_> for Text {
            type Value = Period;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a duration in quotes, such as \"30s\"")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Period, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let millis = i64::try_from(self.0.as_millis()).unwrap_or(i64::MAX);
        write!(f, "{:#}", SignedDuration::from_millis(millis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_as_typed_and_survive_a_round_trip() {
        for (text, millis) in [("250ms", 250), ("1h30m", 5_400_000), ("2 Days", 172_800_000), ("1.5s", 1500)] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.0.as_millis(), millis, "{text}");
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }

    #[test]
    fn a_time_is_in_the_configured_zone_unless_it_names_its_own() {
        let madrid = TimeZone::get("Europe/Madrid").unwrap();
        for text in
            ["2030-07-01 09:00", " 2030-07-01t07:00:00z", "2030-07-01T03:00-04:00", "2030-07-01 16:00[Asia/Tokyo]"]
        {
            assert_eq!(read(text, &madrid).map(|it| show(it, &madrid)).unwrap(), "2030-07-01 09:00:00 Europe/Madrid");
        }
        assert_eq!(read("2030-01-01", &madrid).unwrap().to_string(), "2029-12-31T23:00:00Z");
        for text in ["01/07/2030", "tomorrow", "09:00", "1900000000", "9999-12-01"] {
            assert!(read(text, &madrid).is_err(), "{text}");
        }
    }

    #[test]
    fn negative_endless_and_unitless_periods_are_refused() {
        for text in ["-1s", "30", "soon", "9999999d", "1 month"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }
}
