//! Enums that name their variant in a field, as `{"kind": "sent", "step": ...}`, and hold [`Json`](super::Json).
//!
//! serde's own `tag` first reads the whole object into a tree, which rounds long numbers. An enum that derives with
//! `#[serde(remote = "Self")]` has serde's plain form, `{"sent": {"step": ...}}`, and these turn one into the other.

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde::ser::{self, SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::text::Fields;

/// Implements `Serialize` and `Deserialize` for such an enum.
macro_rules! tagged {
    ($type:ty, $tag:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::json::tagged::write($tag, |plain| Self::serialize(self, plain), serializer)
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

pub fn write<S: Serializer>(
    tag: &str,
    write_plain: impl FnOnce(&mut serde_json::Serializer<&mut Vec<u8>>) -> serde_json::Result<()>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let (mut plain, mut map) = (Vec::new(), serializer.serialize_map(None)?);
    write_plain(&mut serde_json::Serializer::new(&mut plain)).map_err(ser::Error::custom)?;
    if plain.starts_with(b"\"") {
        map.serialize_entry(tag, serde_json::from_slice::<&RawValue>(&plain).map_err(ser::Error::custom)?)?;
        return map.end();
    }
    for (name, body) in serde_json::from_slice::<Fields>(&plain).map_err(ser::Error::custom)?.0 {
        map.serialize_entry(tag, &name)?;
        let Fields(fields) = serde_json::from_str(body.get()).map_err(ser::Error::custom)?;
        fields.into_iter().try_for_each(|(name, field)| map.serialize_entry(&name, field))?;
    }
    map.end()
}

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

/// For two types that have their fields in one object.
pub fn read_twice<'de, D: Deserializer<'de>, A: DeserializeOwned, B: DeserializeOwned>(
    deserializer: D,
) -> Result<(A, B), D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let both = || serde_json::Result::Ok((serde_json::from_str(raw.get())?, serde_json::from_str(raw.get())?));
    both().map_err(de::Error::custom)
}
