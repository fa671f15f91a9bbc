//! Gives JSON text the one spelling that a [`Json`](super::Json) has, in one pass and with no tree.

use std::ops::Range;

use serde::de::Error;
use serde_json::{Number, Result};

use super::fields::Fields;
use super::tokens::tokens;
use super::{MAX_DEPTH, encode};

/// `MAX_DEPTH` plus room for what wraps a value, and still within the parser's limit.
const DEEPEST: usize = MAX_DEPTH + 32;

/// How a value is written out again.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Sorted,
    Rounded,
}

/// `text` is known to be JSON.
pub fn rewritten(text: &str, form: Form) -> Result<String> {
    let mut out = String::with_capacity(text.len());
    // Places in `out`: of the brackets that are open, of the names within them, and of the token before.
    let (mut open, mut names, mut last) = (Vec::new(), Vec::<Range<usize>>::new(), 0);
    for token in tokens(text) {
        let here = out.len();
        match token.as_bytes() {
            [b'"', ..] if has_optional_escape(token) => out += &encode(&serde_json::from_str::<String>(token)?),
            _ if may_be_respelled(token) => {
                let usual = usual_spelling(token)?;
                out += if form != Form::Rounded && is_rounding(token, &usual) { token } else { &usual };
            }
            _ => out += token,
        }
        match token {
            "[" | "{" if open.len() == DEEPEST => {
                return Err(Error::custom(format!("it is nested more than {MAX_DEPTH} deep")));
            }
            "[" | "{" => open.push((here, names.len())),
            ":" => names.push(last..here),
            "]" | "}" => {
                let (start, first_name) = open.pop().unwrap_or_default();
                let own = &mut names[first_name..];
                if own.len() > 1 && (form == Form::Sorted || has_repeat(own, &out)) {
                    let object = rearranged(&out[start..], form)?;
                    out.replace_range(start.., &object);
                }
                names.truncate(first_name);
            }
            _ => {}
        }
        last = here;
    }
    Ok(out)
}

fn has_optional_escape(string: &str) -> bool {
    string.contains('\\') && (string.contains(r"\u") || string.contains(r"\/"))
}

fn has_repeat(names: &mut [Range<usize>], text: &str) -> bool {
    let name = |place: &Range<usize>| &text.as_bytes()[place.clone()];
    names.sort_unstable_by_key(name);
    names.windows(2).any(|pair| name(&pair[0]) == name(&pair[1]))
}

/// Writes an object again with each name once, and sorted if `form` asks for that.
fn rearranged(object: &str, form: Form) -> Result<String> {
    let Fields(mut fields) = serde_json::from_str(object)?;
    if form == Form::Sorted {
        fields.sort_by(|(a, _), (b, _)| a.cmp(b));
    }
    let mut out = Vec::with_capacity(object.len());
    serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut out), fields)?;
    String::from_utf8(out).map_err(Error::custom)
}

/// Whether parsing this JSON into a `Value` would lose digits. Asking is far cheaper than reading it a second time.
pub fn has_long_number(json: impl AsRef<[u8]>) -> bool {
    let is_long = |number| usual_spelling(number).is_ok_and(|usual| is_rounding(number, &usual));
    str::from_utf8(json.as_ref()).is_ok_and(|text| tokens(text).filter(|it| may_be_respelled(it)).any(is_long))
}

/// True of every number but the commonest: digits alone, and few enough for 64 bits.
fn may_be_respelled(token: &str) -> bool {
    matches!(token.as_bytes(), [b'-' | b'0'..=b'9', ..])
        && (token.len() > 19 || !token.bytes().all(|byte| byte.is_ascii_digit()))
}

fn usual_spelling(number: &str) -> Result<String> {
    serde_json::from_str::<Number>(number).map(|number| number.to_string())
}

/// Whether `usual` has lost digits of the number `sent`, or made a float of an integer other than `-0`.
fn is_rounding(sent: &str, usual: &str) -> bool {
    let digits = |number: &str| {
        let digits = number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit);
        digits.collect::<String>().trim_matches('0').to_owned()
    };
    sent != usual && sent != "-0" && (!sent.contains(['.', 'e', 'E']) || digits(sent) != digits(usual))
}
