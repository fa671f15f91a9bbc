//! Text where a number or a flag may be meant. Left to itself, MiniJinja finds every text greater than
//! every number and equal to none, and makes `"55"` of `"5" * 2`.
//!
//! Beside a number, a text is read as the number that it spells, or refused. With no number in sight it
//! stays text, and a table's cell is refused where the other reading would end differently.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value, tests};

use super::figures;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    /// The data's author could have written a number, so a text is meant as text.
    #[default]
    Json,
    Table,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Equal,
    Order,
    Add,
    Multiply,
    /// Makes sense only for numbers.
    Calculate,
    /// An item, then a collection.
    Contain,
    /// A collection, then a key.
    Index,
    Sort,
    Sum,
    ToNumber,
    ToWhole,
    ToFlag,
    Branch,
    Iterate,
}

/// What the template itself says of an operation's operands.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub source: Source,
    /// Whether each of the last two is a constant: what its author put in quotes is text.
    pub is_constant: [bool; 2],
    /// The condition's value is read again in its branches, so the condition only asks whether there is a value.
    pub is_read_again: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?}, {why}")]
pub struct Misread {
    pub text: String,
    pub why: &'static str,
}

impl Misread {
    pub fn within(error: &Error) -> Option<&Self> {
        std::error::Error::source(error)?.downcast_ref()
    }
}

const NO_NUMBER: &str = "which is not a plain number; correct it, take its marks out as in \
    `| replace(\",\", \"\") | float`, or give a value for such texts as in `| float(0)`";
const TOO_LONG: &str =
    "which has too many digits for a whole number; pass it on as it is, or write `| float` to round it";
const GROUPED: &str = "whose point may mark decimals or thousands; write `| float` after it for decimals, \
    or `| replace(\".\", \"\") | float`";
const JOINED: &str = "so `+` would join and not add; write `| float` or `| int` after it to add, or join with `~`";
const MISORDERED: &str = "so it would be ordered letter by letter, with 10 before 9; \
    write `| float` after it, or `| map(\"float\")` after a list";
const DATE: &str = "so it would be ordered letter by letter and not by time; save dates as 2025-12-31";
const TRUTHY: &str = "and any text that is not empty counts as true; write `| bool` after it to read it as yes or no, \
    or `!= \"\"` to ask whether it is filled";
const LETTERS: &str = "so it would be taken letter by letter; make a list of it, as with `| split(\",\")`";

fn refuse<T>(text: &str, why: &'static str) -> Result<T, Error> {
    Err(Error::from(ErrorKind::InvalidOperation).with_source(Misread { text: text.to_owned(), why }))
}

/// Replaces each operand with the value that it is meant as, or refuses one that is ambiguous.
pub fn read(operation: Operation, site: Site, operands: &mut [Value]) -> Result<(), Error> {
    use Operation::*;
    let is_cell = site.source == Source::Table;
    match (operation, operands) {
        (Equal, [a, b]) => (*a, *b) = (like(a, b)?, like(b, a)?),
        (Order | Add, pair) if pair.iter().any(Value::is_number) => to_numbers(pair)?,
        (Order, [a, b]) if is_cell => check_order(a, b)?,
        (Add, [a, b]) if is_cell && site.is_constant == [false; 2] => {
            if let Some((a, b)) = a.as_str().zip(b.as_str())
                && figures::is_quantity(a)
                && figures::is_quantity(b)
            {
                return refuse(a, JOINED);
            }
        }
        (Multiply, pair) => {
            for (factor, is_constant) in pair.iter_mut().zip(site.is_constant) {
                // Any other text is repeated.
                let is_figure = |text: &str| figures::is_measure(text) || figures::number(text).is_some();
                if !is_constant && factor.as_str().is_some_and(|text| is_figure(text) || (is_cell && text.is_empty())) {
                    *factor = to_number(factor)?;
                }
            }
        }
        (Calculate, all) => to_numbers(all)?,
        (Contain, [item, collection]) => *item = member(item, collection)?,
        (Index, [collection, key]) if collection.as_object().is_some() && !has(collection, key) => {
            let as_text = || key.is_number().then(|| key.to_string().into());
            if let Some(other) =
                key.as_str().and_then(figures::number).or_else(as_text).filter(|it| has(collection, it))
            {
                *key = other;
            }
        }
        (Sort, [list, ..]) | (Sum, [list]) if is_list(list) => {
            let mut items: Vec<_> = list.try_iter()?.collect();
            if operation == Sum || items.iter().any(Value::is_number) {
                to_numbers(&mut items)?;
            } else if is_cell {
                let mut sorted: Vec<_> = items.iter().filter(|item| item.as_str().is_some()).collect();
                sorted.sort();
                sorted.windows(2).try_for_each(|pair| check_order(pair[0], pair[1]))?;
            }
            *list = items.into();
        }
        (ToNumber | ToWhole, [value]) if !site.is_constant[1] => {
            let text = value.to_string();
            if value.as_str().is_some() {
                *value = figures::number(&text).map_or_else(|| refuse(&text, NO_NUMBER), Ok)?;
            }
            // MiniJinja would give the largest whole number that it has.
            if operation == ToWhole && f64::try_from(value.clone()).is_ok_and(|it| it.abs() > i128::MAX as f64) {
                return refuse(&text, TOO_LONG);
            }
        }
        (ToFlag, [value]) => *value = value.as_str().and_then(figures::flag).map_or(value.clone(), Value::from),
        (Branch, [value]) if is_cell && !site.is_read_again => {
            if let Some(text) = value.as_str().filter(|text| figures::flag(text) == Some(false)) {
                return refuse(text, TRUTHY);
            }
        }
        (Iterate, [value, ..]) if is_cell => {
            if let Some(text) = value.as_str().filter(|text| text.contains([',', ';', '|'])) {
                return refuse(text, LETTERS);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The tests that stand for operators, which `select` and its kin call by name.
pub fn replace_tests(environment: &mut Environment, source: Source) {
    type Test = fn(&Value, &Value) -> bool;
    let site = Site { source, ..Site::default() };
    let comparisons: [(&[&str], Operation, Test); 6] = [
        (&["eq", "equalto", "=="], Operation::Equal, tests::is_eq),
        (&["ne", "!="], Operation::Equal, tests::is_ne),
        (&["lt", "lessthan", "<"], Operation::Order, tests::is_lt),
        (&["le", "<="], Operation::Order, tests::is_le),
        (&["gt", "greaterthan", ">"], Operation::Order, tests::is_gt),
        (&["ge", ">="], Operation::Order, tests::is_ge),
    ];
    for (names, operation, test) in comparisons {
        for name in names {
            environment.add_test(*name, move |a: Value, b: Value| {
                let mut pair = [a, b];
                read(operation, site, &mut pair).map(|()| test(&pair[0], &pair[1]))
            });
        }
    }
}

fn to_number(value: &Value) -> Result<Value, Error> {
    match value.as_str() {
        Some(text) if figures::may_be_grouped(text) => refuse(text, GROUPED),
        Some(text) => figures::number(text).map_or_else(|| refuse(text, NO_NUMBER), Ok),
        None => Ok(value.clone()),
    }
}

fn to_numbers(values: &mut [Value]) -> Result<(), Error> {
    values.iter_mut().try_for_each(|value| to_number(value).map(|number| *value = number))
}

/// The value as one of the other's kind, if it is a text that spells one.
fn like(value: &Value, other: &Value) -> Result<Value, Error> {
    let meant = match (value.as_str(), other.kind()) {
        (Some(text), ValueKind::Bool) => figures::flag(text).map(Value::from),
        (Some(text), ValueKind::Number) => match figures::number(text) {
            None if figures::is_measure(text) && figures::have_same_digits(text, &other.to_string()) => {
                return refuse(text, NO_NUMBER);
            }
            number => number,
        },
        _ => None,
    };
    Ok(meant.unwrap_or_else(|| value.clone()))
}

/// The collection's own spelling of the item.
fn member(item: &Value, collection: &Value) -> Result<Value, Error> {
    if collection.kind() == ValueKind::Map {
        let mut pair = [collection.clone(), item.clone()];
        return read(Operation::Index, Site::default(), &mut pair).map(|()| pair[1].clone());
    }
    if is_list(collection) {
        for other in collection.try_iter().into_iter().flatten() {
            if like(item, &other)? == like(&other, item)? {
                return Ok(other);
            }
        }
    }
    Ok(item.clone())
}

fn check_order(a: &Value, b: &Value) -> Result<(), Error> {
    let Some((a, b)) = a.as_str().zip(b.as_str()) else { return Ok(()) };
    match (figures::number(a), figures::number(b)) {
        (Some(x), Some(y)) if x.cmp(&y) == a.cmp(b) => Ok(()),
        (Some(_), Some(_)) => refuse(a, MISORDERED),
        _ if a != b && figures::is_date_with_year_last(a) && figures::is_date_with_year_last(b) => refuse(a, DATE),
        _ if figures::is_amount(a) && figures::is_amount(b) && !figures::have_same_shape(a, b) => refuse(a, MISORDERED),
        _ => Ok(()),
    }
}

fn has(collection: &Value, key: &Value) -> bool {
    collection.get_item(key).is_ok_and(|found| !found.is_undefined())
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}
