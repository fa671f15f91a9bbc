//! Reads JSON from outside, and measures and digests values.

mod fields;
mod files;
mod rewrite;
pub(crate) mod tagged;
mod text;
mod tokens;

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::rewrite::has_long_number;
pub use self::text::Json;

/// The deepest value that is stored. The parser stops at 128, and a record wraps what it holds, so
/// a deeper value could be written and then never read.
pub const MAX_DEPTH: usize = 64;

pub fn too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    depth(value) > MAX_DEPTH
}

/// Parses JSON that another program wrote. See [`mend`].
pub fn read<T: DeserializeOwned>(bytes: impl AsRef<[u8]>) -> serde_json::Result<T> {
    serde_json::from_slice(&mend(bytes.as_ref()))
}

/// Puts U+FFFD in place of each escaped surrogate that lacks its other half, and moves nothing.
///
/// JavaScript writes one wherever it has cut text inside an emoji. JSON allows that, and a Rust string does not.
pub fn mend(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(plain) = json.get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += plain;
        at += match unit_at(at) {
            Some(0xD800..0xDC00) if matches!(unit_at(at + 6), Some(0xDC00..0xE000)) => 12,
            Some(0xD800..0xE000) => {
                mended.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// [`mend`] for a parser that reads as it goes.
pub struct Mended<R> {
    source: R,
    piece: io::Cursor<Vec<u8>>,
}

impl<R> Mended<R> {
    /// Longer than any string that an input may hold.
    const LONGEST_PIECE: u64 = 16 << 20;

    pub fn new(source: R) -> Self {
        Self { source, piece: io::Cursor::default() }
    }
}

impl<R: BufRead> Read for Mended<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() {
            // No escape goes on past a quotation mark, so a piece that ends in one can be mended alone.
            let mut piece = Vec::new();
            self.source.by_ref().take(Self::LONGEST_PIECE).read_until(b'"', &mut piece)?;
            if let Cow::Owned(mended) = mend(&piece) {
                piece = mended;
            }
            self.piece = io::Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}

/// Parses text that may be JSON, and keeps it as a string if it is not.
pub fn parse_or_text(text: &str) -> Value {
    read(text).ok().filter(|value| !too_deep(value)).unwrap_or_else(|| text.into())
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Equal for values that differ only in the order of their keys.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hash(sorted.to_string())
}

pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// Serializes one of this project's own types.
pub fn encode(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys and no fallible serializers")
}

/// At most `limit` characters of `text`, marked if cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_that_javascript_can_write_is_read_whole_or_as_a_stream(
            units in prop::collection::vec(prop::sample::select(&[0xD83D_u16, 0xDE00, 0xDBFF, 0x5C, 0x22, 0x75, 0xE9]), 0..12),
        ) {
            let escape = |unit: &u16| match unit {
                0x5C => r"\\".to_owned(),
                0x22 => r#"\""#.to_owned(),
                0x75 => "ud83d".to_owned(),
                _ => format!(r"\u{unit:04X}"),
            };
            let json = format!(r#""{}""#, units.iter().map(escape).collect::<String>());
            let meant = String::from_utf16_lossy(&units).replace('u', "ud83d");
            prop_assert_eq!(&read::<String>(&json).unwrap(), &meant);
            prop_assert_eq!(&serde_json::from_reader::<_, String>(Mended::new(json.as_bytes())).unwrap(), &meant);
        }
    }

    #[test]
    fn what_is_not_json_stays_as_it_was() {
        for text in [r"C:\ud83d", r#""\ud83"#, r#""\"#, r#""\ué83d""#] {
            assert_eq!(parse_or_text(text), text);
        }
    }
}
