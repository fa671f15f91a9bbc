//! Finds the JSON that a model meant, among what it wrote.
//!
//! Only what has one reading is mended. Nothing that was cut off is completed, and no part is taken for the whole.

use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::json::Json;
use rienda_actors::schema::Schema;

use crate::text::pattern;

/// Where a server does not take a model's thinking out, it comes ahead of the answer.
pub const THINK: (&str, &str) = ("<think>", "</think>");
/// A prompt may have asked for these tags, so they are removed only where JSON is wanted.
const OTHER_THINKING: [(&str, &str); 4] = [
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
];

pub fn without_thinking(text: &str) -> &str {
    after(THINK, text)
}

fn after<'a>((open, close): (&str, &str), text: &'a str) -> &'a str {
    let is_opened = text.trim_start().starts_with(open);
    // Some chat templates write the opening tag themselves.
    let ends_thinking = |before: &str, rest: &str| {
        !before.contains(open) && rest.starts_with(['\n', '\r', '{', '[']) && parse(text).is_none()
    };
    match text.split_once(close) {
        Some((before, rest)) if is_opened || ends_thinking(before, rest) => rest.trim_start(),
        None if is_opened => "",
        _ => text,
    }
}

/// The one value that `text` gives as its answer. It may not fit the schema, and the model is then told why.
pub fn answer(text: &str, schema: &Schema) -> Option<Json> {
    let text = OTHER_THINKING.into_iter().fold(text, |text, tags| after(tags, text));
    if let Some(whole) = parse(text) {
        return Some(whole);
    }
    let mut found = Pieces::of(text)?.values;
    found.dedup_by_key(|value| value.digest());
    let fits = |value: &Json| schema.check(&value.to_value()).is_ok();
    let Some(first) = found.iter().position(fits) else {
        return found.pop().filter(|_| found.is_empty());
    };
    let (chosen, later) = found[first..].split_first()?;
    // A model that answers twice may be correcting itself, or listing choices.
    let (digest, tree) = (chosen.digest(), chosen.to_value());
    let is_rival = |other: &Json| {
        other.digest() != digest && (other.fields().iter().any(|(name, _)| tree.get(&**name).is_some()) || fits(other))
    };
    (!later.iter().any(is_rival)).then(|| chosen.clone())
}

/// The object that `text` holds, if it holds nothing else that could be meant for the tool.
pub fn arguments(text: &str) -> Option<Json> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(?:\s|\}|```(?:json)?|</?[\w|]+>)*$"));
    match parse(text) {
        Some(value) if value.is_object() => return Some(value),
        Some(value) if value.is_null() => return arguments(""),
        Some(quoted_twice) => return arguments(&quoted_twice.string()?),
        None if text.trim().is_empty() => return arguments("{}"),
        None => {}
    }
    let Pieces { mut values, prose } = Pieces::of(text)?;
    // Servers that join a stream's pieces repeat the object, or put an empty one ahead of it.
    values.dedup_by_key(|value| value.digest());
    let ([only] | [_, only]) = &values[..] else { return None };
    let is_alone = values.len() == 1 || values[0].as_str() == "{}";
    (is_alone && only.is_object() && MARKUP.is_match(&prose)).then(|| only.clone())
}

fn parse(text: &str) -> Option<Json> {
    Json::read(text).ok().filter(|value| !value.is_too_deep())
}

/// A text's outermost objects and arrays, and all that is around them.
#[derive(Default)]
struct Pieces {
    values: Vec<Json>,
    prose: String,
}

impl Pieces {
    /// `None` if any of the values is broken, since that may be the one that was meant.
    fn of(mut text: &str) -> Option<Self> {
        let mut pieces = Self::default();
        while let Some(start) = text.find(['{', '[']) {
            pieces.prose += &text[..start];
            let (mended, rest) = bracketed(&text[start..])?;
            let has_strings = mended.contains('"');
            // Such as a footnote's [1], or a checklist's [ ].
            let is_in_a_sentence = !has_strings && !sets_off(&text[..start]);
            let closed_early = rest.strip_prefix(',').is_some_and(|more| more.trim_start().starts_with('"'));
            match parse(&mended) {
                _ if closed_early => return None,
                Some(value) if !is_in_a_sentence => pieces.values.push(value),
                None if mended.contains('{') && mended.contains("\":") => return None,
                _ => pieces.prose += &mended,
            }
            text = rest;
        }
        pieces.prose += text;
        Some(pieces)
    }
}

fn sets_off(before: &str) -> bool {
    let before = before.trim_end_matches(' ');
    before.is_empty() || before.ends_with(['\n', ':', '`', '>']) || before.ends_with("```json")
}

/// From the bracket that opens `text` to the one that closes it, and what follows. The habits of Python and
/// JavaScript are rewritten as JSON.
fn bracketed(mut text: &str) -> Option<(String, &str)> {
    let (mut mended, mut depth) = (String::new(), 0_usize);
    loop {
        let next = text.chars().next()?;
        let mut length = next.len_utf8();
        match next {
            '"' => length = string(text, &mut mended)?,
            '\'' if mended.trim_end().ends_with(['{', '[', ',', ':']) => length = string(text, &mut mended)?,
            ',' if text[1..].trim_start().starts_with(['}', ']']) => {}
            _ if next.is_alphabetic() || next == '_' => {
                length = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
                match &text[..length] {
                    name if text[length..].trim_start().starts_with(':') => mended.extend(["\"", name, "\""]),
                    "True" => mended += "true",
                    "False" => mended += "false",
                    "None" => mended += "null",
                    word => mended += word,
                }
            }
            _ => mended.push(next),
        }
        text = &text[length..];
        depth = depth + usize::from(matches!(next, '{' | '[')) - usize::from(matches!(next, '}' | ']'));
        if depth == 0 {
            return Some((mended, text));
        }
    }
}

/// Copies the string that opens `text`, and returns its length. An escape that JSON lacks is kept, so that parsing
/// fails: in `C:\new\dir`, mending `\d` would leave `\n` as a newline that nobody meant.
fn string(text: &str, mended: &mut String) -> Option<usize> {
    let mut chars = text.char_indices();
    let (_, quote) = chars.next()?;
    mended.push('"');
    loop {
        match chars.next()? {
            (at, end) if end == quote => {
                mended.push('"');
                return Some(at + 1);
            }
            (_, '\\') => match chars.next()? {
                (_, '\'') => mended.push('\''),
                (_, escaped) => mended.extend(['\\', escaped]),
            },
            (_, special @ ('"' | '\n' | '\r' | '\t')) => mended.extend(special.escape_default()),
            (_, other) => mended.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn mood(text: &str) -> Option<Value> {
        let schema = json!({"type": "object", "properties": {"mood": {"enum": ["good", "bad"]}}, "required": ["mood"]});
        answer(without_thinking(text), &schema.try_into().unwrap()).map(|it| it.to_value())
    }

    #[test]
    fn an_answer_is_found_inside_its_wrappings() {
        for text in [
            r#"<think></think>{"mood":"good"}"#,
            "\n<think>Perhaps {\"mood\":\"bad\"}? No {</think>\n\n```json\n{\"mood\":\"good\"}\n```",
            "Perhaps {\"mood\":\"bad\"}.\n</think>\n{\"mood\":\"good\"}",
            r#"<thinking>{"mood":"bad"}</thinking><answer>{"mood":"good"}</answer>"#,
            r#"[THINK]{"mood":"bad"}[/THINK]{"mood":"good"}"#,
            "Here's the JSON [note: it's short]:\n```JSON\n{\"mood\": \"good\"}\n```\nSee [1], and {this}.",
            r#"For {"type": "object"}, I say {"mood":"good"}. Again: {"mood": "good"}"#,
            "\u{feff}{'mood': 'good',}<|im_end|>",
            "{mood: \"good\"}",
        ] {
            assert_eq!(mood(text), Some(json!({"mood": "good"})), "{text}");
        }
        assert_eq!(mood(r#"Sure: {"mood":"so-so"}"#), Some(json!({"mood": "so-so"})));
    }

    #[test]
    fn no_draft_part_or_one_of_two_is_taken_for_the_answer() {
        for text in [
            r#"<think>{"mood":"good"}</think>I cannot tell."#,
            r#"<think>So far {"mood":"good"}"#,
            r#"Either {"mood":"good"} or {"mood":"bad"}"#,
            r#"{"mood":"good"} No, wait: {"mood":"awful"}"#,
            r#"{"mood":"good"} No, wait: {"mood": bad}"#,
            r#"{"mood":"good"} No, wait: {"mood":"b"#,
            r#"[{"mood":"good"}, {"mo"#,
            r#"{"mood":"good"}, "why": "none"}"#,
        ] {
            assert_eq!(mood(text), None, "{text}");
        }
        let numbers = json!({"type": "array"}).try_into().unwrap();
        assert_eq!(answer("As in [1], I cannot say.", &numbers), None);
        assert_eq!(answer("As in [1], they are: [2, 3]", &numbers), Some(json!([2, 3]).into()));
    }

    #[test]
    fn a_tag_that_is_only_spoken_of_stays() {
        for text in ["End it with </think> then.", "Write\n<think>\n</think>\nfirst.", r#"{"a":"</think>[1]"}"#] {
            assert_eq!(without_thinking(text), text);
        }
    }

    #[test]
    fn arguments_are_read_where_their_meaning_is_plain() {
        let meant = json!({"to": "O'Neil, \"None\"\n}", "all": true, "n": [1e3, null]});
        let strict = meant.to_string();
        for text in [
            json!(strict).to_string(),
            format!("```json\n{strict}\n```"),
            format!("{strict}}}</tool_call><|call|>"),
            format!("{strict}{strict}"),
            format!("{{}}{strict}"),
            "{'to': 'O\\'Neil, \"None\"\n}', all: True, 'n': [1e3, None,],\n}".into(),
        ] {
            assert_eq!(arguments(&text), Some(meant.clone().into()), "{text}");
        }
        assert_eq!(["", " ", "null", "\"\""].map(arguments), [(); 4].map(|()| Some(json!({}).into())));
    }

    #[test]
    fn arguments_that_could_mean_two_things_are_not_guessed_at() {
        let deep = format!("{{a:{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
        for text in [
            r#"{"amount": 10"#,
            r#"{"amount": 1}{"amount": 2}"#,
            r#"{"amount": 1}, "dry_run": true}"#,
            r#"{"amount": 1,000}"#,
            r#"{"amount": NaN}"#,
            r#"filter={"amount": 1}"#,
            r#"{"path": "C:\new\dir"}"#,
            r#"[{"amount": 1}]"#,
            &deep,
        ] {
            assert_eq!(arguments(text), None, "{text:.50}");
        }
    }
}
