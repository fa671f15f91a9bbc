//! An agent's `model`: one, or several that are equally good.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::lane::LaneId;

/// Bounds the list, since all of its models are in the name of a queue, which a database has to index.
const MOST_EQUALS: usize = 16;

/// Never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice(Arc<[LaneId]>);

impl Choice {
    /// The one that `params` were written for.
    pub fn first(&self) -> &LaneId {
        &self.0[0]
    }

    pub fn all(&self) -> &[LaneId] {
        &self.0
    }

    /// If `model` is only a fallback, the model that it stands in for.
    pub fn replaced_by(&self, model: &LaneId) -> Option<&LaneId> {
        (!self.0.contains(model)).then(|| self.first())
    }
}

impl From<LaneId> for Choice {
    fn from(model: LaneId) -> Self {
        Self([model].into())
    }
}

impl Serialize for Choice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let [only] = self.all() { only.serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

/// By hand, since an untagged enum would lose the place and the cause of an error.
impl<'de> Deserialize<'de> for Choice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrList;

        impl<'de> Visitor<'de> for OneOrList {
            type Value = Choice;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("\"PROVIDER/MODEL\", or a list of those")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Choice, E> {
                text.parse::<LaneId>().map(Choice::from).map_err(E::custom)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Choice, A::Error> {
                let models = Vec::<LaneId>::deserialize(SeqAccessDeserializer::new(list))?;
                match models.len() {
                    1..=MOST_EQUALS => Ok(Choice(models.into())),
                    _ => Err(Error::custom(format!("a list of equal models has 1 to {MOST_EQUALS}"))),
                }
            }
        }

        deserializer.deserialize_any(OneOrList)
    }
}

impl JsonSchema for Choice {
    fn schema_name() -> Cow<'static, str> {
        "Choice".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1, "maxItems": MOST_EQUALS})
    }
}
