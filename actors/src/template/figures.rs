//! What a text may have been meant as.

use minijinja::Value;

/// The number that it spells in the plainest way, such as `007`, `-2.5` or `1E+3`.
pub fn number(text: &str) -> Option<Value> {
    let text = text.trim();
    let whole = text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<i128>().map(Value::from));
    whole.ok().or_else(|| text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from))
}

pub fn flag(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "yes" | "y" => Some(true),
        "false" | "no" | "n" => Some(false),
        _ => text.trim().parse::<f64>().ok().filter(|it| [0.0, 1.0].contains(it)).map(|it| it == 1.0),
    }
}

/// Whether the point may separate thousands, as in `1.234`, which is above a thousand in much of the world.
pub fn may_be_grouped(text: &str) -> bool {
    let (whole, rest) = text.trim().trim_start_matches('-').split_once('.').unwrap_or_default();
    matches!(whole.parse::<u16>(), Ok(1..1000)) && rest.len() == 3 && is_digits(rest)
}

/// A number with any of the usual signs and separators, such as `5`, `$1,200.50`, `12 %` or `9:30`.
pub fn is_amount(text: &str) -> bool {
    let is_dress = |c: char| "$€£¥₹%()+-".contains(c) || c.is_whitespace();
    let parts = text.trim_matches(is_dress).split([',', '.', ':', '\'', ' ', '\u{a0}', '\u{202f}']);
    parts.into_iter().all(is_digits)
}

/// An amount with or without a unit, as in `12 kg`.
pub fn is_measure(text: &str) -> bool {
    is_amount(text.trim_end().trim_end_matches(char::is_alphabetic))
}

/// As a person types a quantity, and not as a code such as `007` or `+34`, or a piece such as `5-`.
pub fn is_quantity(text: &str) -> bool {
    let is_code = text.starts_with('+') || (text.starts_with('0') && text.get(1..2).is_some_and(is_digits));
    is_amount(text) && !is_code && !text.ends_with(['-', '+', ' ', '(', ')'])
}

/// Whether its order as text is not that of time, as with `31/12/2025`.
pub fn is_date_with_year_last(text: &str) -> bool {
    let parts: Vec<_> = text.split_whitespace().next().unwrap_or_default().split(['/', '.', '-']).collect();
    parts.iter().copied().all(is_digits)
        && matches!(*parts.iter().map(|it| it.len()).collect::<Vec<_>>(), [1 | 2, 1 | 2, 2 | 4])
}

/// Whether both have their digits in the same places.
pub fn have_same_shape(a: &str, b: &str) -> bool {
    let shape = |c: char| if c.is_ascii_digit() { '0' } else { c };
    a.chars().map(shape).eq(b.chars().map(shape))
}

/// Whether both may be the same number, whatever their marks mean.
pub fn have_same_digits(a: &str, b: &str) -> bool {
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    digits(a).trim_matches('0') == digits(b).trim_matches('0')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
