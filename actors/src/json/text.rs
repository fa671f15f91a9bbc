//! JSON that stays as text until something reads it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::{Fields, Name};
use super::rewrite::{Form, has_long_number, rewritten};
use super::tokens::tokens;
use super::{MAX_DEPTH, encode, hash, mend};

/// A job's data: an input, arguments, a result or an output. As a tree it would take up to forty times the room,
/// and lose the digits of long numbers. Clones and parts share the text.
///
/// The text is what `serde_json` would write for the value, except that a number which a float cannot hold stays as
/// it was sent. Stored keys were made from that spelling, so `1.50` must go on becoming `1.5`.
#[derive(Clone)]
pub struct Json {
    whole: Arc<str>,
    part: Range<usize>,
}

impl Json {
    /// Reads what another program wrote. It may still be [too deep](Self::is_too_deep) to store.
    pub fn read(bytes: impl AsRef<[u8]>) -> serde_json::Result<Self> {
        Self::from_raw(serde_json::from_slice(&mend(bytes.as_ref()))?)
    }

    /// Keeps the text as a string if it is not JSON.
    pub fn read_or_text(text: &str) -> Self {
        Self::read(text).ok().filter(|json| !json.is_too_deep()).unwrap_or_else(|| Self::of(text))
    }

    /// Reads text that a [`Json`] wrote, as in the store, and so does not respell it.
    pub fn stored(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text).map(|raw: &RawValue| Self::new(raw.get()))
    }

    /// One of this project's own types. Any [`Json`] in it keeps its digits, which it would not in `json!`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::new(&encode(&value))
    }

    /// `value` with its exact digits, taken from whichever of `sources` it was parsed from.
    pub fn as_in<Text: AsRef<[u8]>>(sources: impl IntoIterator<Item = Text>, value: &Value) -> Self {
        let plain = Self::of(value);
        let mut exact =
            sources.into_iter().filter(|text| has_long_number(text)).filter_map(|text| Self::read(text).ok());
        exact.find(|it| it.rounded() == plain).unwrap_or(plain)
    }

    pub fn object<Name: AsRef<str>>(fields: impl IntoIterator<Item = (Name, Self)>) -> Self {
        Self::joined('{', fields.into_iter().map(|(name, field)| format!("{}:{field}", encode(&name.as_ref()))), '}')
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::joined('[', items, ']')
    }

    fn joined(open: char, parts: impl IntoIterator<Item = impl AsRef<str>>, close: char) -> Self {
        let mut text = String::from(open);
        for part in parts {
            text.extend([if text.len() > 1 { "," } else { "" }, part.as_ref()]);
        }
        text.push(close);
        Self::new(&text)
    }

    fn new(text: &str) -> Self {
        Self { whole: text.into(), part: 0..text.len() }
    }

    fn from_raw(raw: &RawValue) -> serde_json::Result<Self> {
        rewritten(raw.get(), Form::Plain).map(|text| Self::new(&text))
    }

    pub fn as_str(&self) -> &str {
        &self.whole[self.part.clone()]
    }

    /// A string as it is, and anything else as JSON.
    pub fn text(&self) -> Cow<'_, str> {
        self.string().unwrap_or(self.as_str().into())
    }

    pub fn string(&self) -> Option<Cow<'_, str>> {
        let quoted = Some(self.as_str()).filter(|text| text.starts_with('"'))?;
        serde_json::from_str(quoted).ok().map(|Name(text)| text)
    }

    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    pub fn is_list(&self) -> bool {
        self.as_str().starts_with('[')
    }

    /// The fields in their order. Empty unless this is an object.
    pub fn fields(&self) -> Vec<(Cow<'_, str>, Self)> {
        let fields = self.is_object().then(|| serde_json::from_str(self.as_str()).ok()).flatten();
        fields.into_iter().flat_map(|Fields(fields)| fields).map(|(name, raw)| (name, self.part_at(raw))).collect()
    }

    /// Empty unless this is a list.
    pub fn items(&self) -> impl ExactSizeIterator<Item = Self> {
        let items: Option<Vec<&RawValue>> = self.is_list().then(|| serde_json::from_str(self.as_str()).ok()).flatten();
        items.unwrap_or_default().into_iter().map(|raw| self.part_at(raw))
    }

    /// It reads all of the object, so to get many fields take [`fields`](Self::fields).
    pub fn get(&self, name: &str) -> Option<Self> {
        self.fields().into_iter().find_map(|(own, field)| (own == name).then_some(field))
    }

    /// What is at a path such as `/choices/0/message`. Its names have no escapes.
    pub fn pointer(&self, path: &str) -> Option<Self> {
        let step = |at: Self, key: &str| if at.is_list() { at.items().nth(key.parse().ok()?) } else { at.get(key) };
        path.split('/').skip(1).try_fold(self.clone(), step)
    }

    fn part_at(&self, raw: &RawValue) -> Self {
        let start = raw.get().as_ptr().addr() - self.whole.as_ptr().addr();
        Self { whole: self.whole.clone(), part: start..start + raw.get().len() }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// The whole tree, with long numbers rounded. It is for checking, and not for passing on.
    pub fn to_value(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    pub fn is_too_deep(&self) -> bool {
        let mut depth = 0;
        tokens(self.as_str()).any(|token| {
            match token {
                "[" | "{" => depth += 1,
                "]" | "}" => depth -= 1,
                _ => {}
            }
            depth > MAX_DEPTH
        })
    }

    /// Equal for values that differ only in the order of their keys.
    pub fn digest(&self) -> String {
        hash(rewritten(self.as_str(), Form::Sorted).as_deref().unwrap_or(self.as_str()))
    }

    /// The value with long numbers rounded, as an older release had it, for finding the keys that release stored.
    pub fn rounded(&self) -> Self {
        rewritten(self.as_str(), Form::Rounded).map_or_else(|_| self.clone(), |text| Self::new(&text))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.as_str()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// Under `flatten` or `tag`, serde has made a tree of the text before this sees it, and this fails. See
/// [`tagged`](super::tagged).
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_raw(&Box::<RawValue>::deserialize(deserializer)?).map_err(Error::custom)
    }
}

impl Default for Json {
    fn default() -> Self {
        static NULL: LazyLock<Json> = LazyLock::new(|| Json::new("null"));
        NULL.clone()
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl AsRef<str> for Json {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl std::fmt::Display for Json {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

impl std::fmt::Debug for Json {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// As people and other programs write it, with numbers that a float holds.
    fn untidy() -> impl Strategy<Value = String> {
        let numbers = ["1.50", "1e3", "-0", "0.0", "100", "1E-7", "18446744073709551615", "-2.5e+20", "0.1", "5e-324"];
        let others = ["null", "true", r#""a""#, r#""\u00e9\/\n""#, r#""[{\"é""#, r#""\\""#];
        let name = prop::sample::select(&[r#""a""#, r#""\u0061""#, r#""b""#, r#""B""#, r#""é\n""#]);
        let leaf = prop::sample::select([&numbers[..], &others].concat()).prop_map(str::to_owned);
        leaf.prop_recursive(4, 24, 4, move |inner| {
            let field = (name.clone(), inner.clone()).prop_map(|(name, field)| format!("{name} : {field}"));
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(|items| format!("[ {} ]", items.join(" ,\n"))),
                prop::collection::vec(field, 0..4).prop_map(|fields| format!("{{ {} }}", fields.join(", "))),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_and_digests_are_those_that_a_tree_gave(text in untidy()) {
            let (json, tree) = (Json::read(&text).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
            prop_assert_eq!(json.as_str(), tree.to_string());
            prop_assert!(!has_long_number(&text));
            prop_assert_eq!([json.digest(), json.rounded().digest()], [0; 2].map(|_| crate::json::digest(&tree)));
            let again = if json.is_list() { Json::list(json.items()) } else { Json::object(json.fields()) };
            prop_assert!(again == json || !(tree.is_array() || tree.is_object()));
        }
    }

    #[test]
    fn long_numbers_keep_their_digits_and_their_stored_digest() {
        for long in ["123456789012345678901234567890", "100000000000000000000", "-0.1000000000000000055511", "1e-400"] {
            let text = format!(r#"{{"n":[{long}]}}"#);
            let json = Json::read(&text).unwrap();
            assert_eq!(encode(&serde_json::from_str::<Json>(&text).unwrap()), text);
            assert_eq!(json.rounded().digest(), crate::json::digest(&json.to_value()));
            assert_ne!(json.digest(), json.rounded().digest());
            assert!(has_long_number(&text) && !has_long_number(encode(&text)));
        }
    }

    #[test]
    fn depth_is_counted_outside_strings_and_refused_quickly() {
        let nested = |depth| format!(r#"{}"[\"["{}"#, "[".repeat(depth), "]".repeat(depth));
        assert_eq!([64, 65].map(|depth| Json::read(nested(depth)).unwrap().is_too_deep()), [false, true]);
        assert!(Json::read(nested(100_000)).unwrap_err().to_string().contains("nested more than 64"));
    }
}
