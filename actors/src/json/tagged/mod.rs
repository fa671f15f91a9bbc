//! Enums that name their variant in a field, as `{"kind": "sent", "step": ...}`, and hold [`Json`](super::Json).
//!
//! serde's own `tag` first reads the whole object into a tree, which rounds long numbers. An enum that derives with
//! `#[serde(remote = "Self")]` has serde's plain form, `{"sent": {"step": ...}}`, and these turn one into the other.

mod write;

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_json::value::RawValue;

pub use self::write::Tagging;
use super::fields::Fields;

/// Implements `Serialize` and `Deserialize` for such an enum.
macro_rules! tagged {
    ($type:ty, $tag:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, $crate::json::tagged::Tagging::new($tag, serializer))
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (name, plain) = $crate::json::tagged::read($tag, deserializer)?;
                Self::deserialize($crate::json::tagged::unit(&name))
                    .or_else(|_| Self::deserialize(&mut serde_json::Deserializer::from_str(&plain)))
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use tagged;

/// The variant's name, and the plain form.
pub fn read<'de, D: Deserializer<'de>>(tag: &'static str, deserializer: D) -> Result<(String, String), D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let Fields(mut fields) = serde_json::from_str(raw.get()).map_err(de::Error::custom)?;
    let (_, name) =
        fields.extract_if(.., |(name, _)| name == tag).next().ok_or_else(|| de::Error::missing_field(tag))?;
    let fields: Vec<_> = fields.into_iter().map(|(name, field)| format!("{}:{field}", super::encode(&name))).collect();
    let plain = format!("{{{name}:{{{}}}}}", fields.join(","));
    Ok((serde_json::from_str(name.get()).map_err(de::Error::custom)?, plain))
}

pub fn unit(name: &str) -> StrDeserializer<'_, de::value::Error> {
    StrDeserializer::new(name)
}

/// Reads one object as two types, each of which takes its own fields from it.
pub fn read_twice<'de, D: Deserializer<'de>, A: DeserializeOwned, B: DeserializeOwned>(
    deserializer: D,
) -> Result<(A, B), D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let both = || serde_json::Result::Ok((serde_json::from_str(raw.get())?, serde_json::from_str(raw.get())?));
    both().map_err(de::Error::custom)
}
