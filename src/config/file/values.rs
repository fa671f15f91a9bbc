//! Values that are checked as they are read, so that a fault is shown at its place.

use std::borrow::Cow;
use std::marker::PhantomData;

use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use reqwest::Url;
use rienda_actors::time::{Period, Timestamp};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The error does not repeat the URL, which may be a secret.
pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("a URL begins with http:// or https://".into()),
        Err(error) => Err(format!("not a URL ({error}); write one like https://example.com/path")),
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct PublicUrl(pub Url);

impl TryFrom<String> for PublicUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_url(&text).map(Self)
    }
}

pub fn seconds<const N: u64>() -> Period {
    Period::secs(N)
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = |_| format!("`{name}` is not a time zone; write one like Europe/Madrid or UTC");
        TimeZone::get(&name).map(Self).map_err(unknown)
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Method(pub reqwest::Method);

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        use reqwest::Method as M;
        let known = [M::GET, M::POST, M::PUT, M::PATCH, M::DELETE]
            .into_iter()
            .find(|it| it.as_str().eq_ignore_ascii_case(&name));
        known.map(Self).ok_or_else(|| format!("`{name}` is not GET, POST, PUT, PATCH or DELETE"))
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Cron(pub Box<croner::Cron>);

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // As in classic cron, a list of fixed times runs once on both daylight-saving days.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser
            .parse(&text)
            .map_err(|error| format!("not a cron pattern ({error}); write one like \"30 2 * * *\""))?;
        let ever = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false);
        ever.map(|_| Self(Box::new(cron))).map_err(|_| "this cron pattern names a date that never comes".into())
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Pattern(pub regex_lite::Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        regex_lite::Regex::new(&source).map(Self).map_err(|error| format!("not a regular expression: {error}"))
    }
}

/// A table, `true` for its defaults, or `false`.
#[derive(Clone, Copy, Debug, Default)]
pub enum Switch<T> {
    #[default]
    Unset,
    Off,
    On(T),
}

impl<T: Default> Switch<T> {
    pub fn or_on(self) -> Option<T> {
        if let Self::Unset = self { Some(T::default()) } else { self.or_off() }
    }

    pub fn or_off(self) -> Option<T> {
        if let Self::On(value) = self { Some(value) } else { None }
    }
}

/// By hand, since an untagged enum would lose the place and the cause of an error in the table.
impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for Either<T> {
            type Value = Switch<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a table, true or false")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<Self::Value, E> {
                Ok(if on { Switch::On(T::default()) } else { Switch::Off })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(Switch::On)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for Switch<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Switch", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        let mut table = T::json_schema(generator);
        table.insert("type".into(), ["object", "boolean"].into());
        table
    }
}
