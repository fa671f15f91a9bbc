//! A fault in the config, shown at its line.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex_lite::Captures;
use toml::de::{DeTable, DeValue};

use crate::text::{did_you_mean, pattern};

/// The keys, and the indexes in arrays, that lead to a value.
#[derive(Clone, Debug, Default)]
pub struct Place(Vec<String>);

impl Place {
    pub fn of(table: &str) -> Self {
        Self::default().at(table)
    }

    pub fn at(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    /// The value's own span, or that of the nearest key above it that is written.
    fn span(&self, source: &str) -> Option<Range<usize>> {
        let document = DeValue::Table(DeTable::parse(source).ok()?.into_inner());
        let (mut value, mut span) = (&document, None);
        for key in &self.0 {
            let (key_span, found) = match value {
                DeValue::Table(table) => {
                    table.iter().find(|(name, _)| name.get_ref() == key).map(|(name, it)| (name.span(), it))
                }
                DeValue::Array(items) => {
                    key.parse::<usize>().ok().and_then(|index| items.get(index)).map(|it| (it.span(), it))
                }
                _ => None,
            }
            .unzip();
            let Some(found) = found else { break };
            value = found.get_ref();
            span = if value.is_table() { key_span } else { Some(found.span()) };
        }
        span
    }
}

#[derive(Debug)]
pub struct Problem {
    pub is_error: bool,
    message: String,
    location: Location,
}

#[derive(Debug)]
enum Location {
    Place(Place),
    Span(Option<Range<usize>>),
}

impl Problem {
    pub fn error(place: Place, message: impl Into<String>) -> Self {
        Self { is_error: true, message: message.into(), location: Location::Place(place) }
    }

    pub fn warning(place: Place, message: impl Into<String>) -> Self {
        Self { is_error: false, ..Self::error(place, message) }
    }

    pub fn at(span: Range<usize>, message: String) -> Self {
        Self { is_error: true, message, location: Location::Span(Some(span)) }
    }

    pub fn from_toml(error: &toml::de::Error) -> Self {
        Self { is_error: true, message: reword(error.message()), location: Location::Span(error.span()) }
    }

    pub fn render(&self, path: &Path, source: &str) -> String {
        let span = match &self.location {
            Location::Place(place) => place.span(source),
            Location::Span(span) => span.clone(),
        };
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let (path, source) = (path.display().to_string(), mask_secrets(source));
        let snippet =
            Snippet::source(&source).path(&path).annotations(span.map(|span| AnnotationKind::Primary.span(span)));
        Renderer::plain().render(&[level.primary_title(mask_secrets(&self.message)).element(snippet)])
    }
}

/// Hides API keys that are written in the config, even under a misspelt name or inside a URL. Lengths are kept, so the
/// caret still lines up.
fn mask_secrets(text: &str) -> String {
    let stars = |secret: &str| "*".repeat(secret.len());
    let by_place = pattern(
        r#"(?i)((?:(?:api|[-_])key|secret|token|authorization|password)["']?[ \t]*=[ \t]*["']?)([^"'\r\n]+)|(://[^/:@\s]*:)([^/@\s]+@)"#,
    );
    let text = by_place.replace_all(text, |found: &Captures| {
        let (front, value) = if found.get(1).is_some() { (&found[1], &found[2]) } else { (&found[3], &found[4]) };
        if value.contains("${") { found[0].to_owned() } else { front.to_owned() + &stars(value) }
    });
    // A long unbroken run with a digit in it is likely a key, and not a name.
    let by_looks = pattern(r"[\w-]*[A-Za-z0-9]{16}[\w-]*").replace_all(&text, |found: &Captures| {
        if found[0].contains(|c: char| c.is_ascii_digit()) { stars(&found[0]) } else { found[0].to_owned() }
    });
    by_looks.into_owned()
}

/// Puts serde's messages into the words of a config, and adds the nearest match.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what =
        [("unknown field", "key"), ("unknown variant", "value")].into_iter().find(|(its, _)| message.starts_with(its));
    match (what, quoted.next()) {
        (Some((_, what)), Some(written)) => format!("unknown {what} `{written}`; {}", did_you_mean(written, quoted)),
        _ => pattern(r"(a nonzero )?\b[ui](8|16|32|64|size)\b")
            .replace(message, |found: &Captures| {
                let least = if found.get(1).is_some() { 1 } else { 0 };
                match &found[2] {
                    "8" => format!("a whole number from {least} to 255"),
                    _ if least == 1 => "a whole number above 0".to_owned(),
                    _ => "a whole number".to_owned(),
                }
            })
            .replace("missing field", "missing key")
            .replace("expected a sequence", "expected a list in square brackets"),
    }
}
