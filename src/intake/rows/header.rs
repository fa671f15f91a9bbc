//! The names of a table's columns.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::plain;

pub struct Header {
    written: Vec<String>,
    /// As the rows have them. Empty for a column with no name.
    names: Vec<String>,
    /// `None` in a workbook.
    pub separator: Option<char>,
}

impl Header {
    pub(super) fn new(written: Vec<String>, needed: &BTreeSet<String>) -> Result<Self, String> {
        let mut taken: BTreeSet<_> = written.iter().cloned().collect();
        let unwritten: Vec<_> = needed.difference(&taken).cloned().collect();
        let (mut names, mut uses) = (Vec::new(), BTreeMap::new());
        for name in &written {
            let name = unwritten.iter().find(|field| plain(field) == plain(name)).unwrap_or(name);
            let number = uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1u64);
            if *number == 1 || name.is_empty() {
                names.push(name.clone());
            } else if needed.contains(name) {
                return Err(format!("two columns are named `{name}`, and the task reads it; rename one"));
            } else {
                while !taken.insert(format!("{name}_{number}")) {
                    *number += 1;
                }
                names.push(format!("{name}_{number}"));
            }
        }
        Ok(Self { written, names, separator: None })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !name.is_empty())
    }

    /// Each column as it was written, and the name that its cells have in a row.
    pub fn columns(&self) -> impl Iterator<Item = (&String, String)> {
        (0..).zip(&self.written).map(|(column, written)| match self.name(column) {
            "" => (written, unnamed(column)),
            name => (written, name.to_owned()),
        })
    }

    pub(super) fn written(&self) -> &[String] {
        &self.written
    }

    /// Empty for a column with no name.
    pub(super) fn name(&self, column: usize) -> &str {
        self.names.get(column).map_or("", String::as_str)
    }

    /// Maps each name to the one that it would have for a task that needs these fields, where the two differ.
    pub fn respelt(&self, needed: &BTreeSet<String>) -> BTreeMap<String, String> {
        let others = Self::new(self.written.clone(), needed).map(|other| other.names).unwrap_or_default();
        self.names.iter().cloned().zip(others).filter(|(name, other)| name != other).collect()
    }

    /// Some programs leave out the empty cells at the end of a row.
    pub(super) fn row(&self, mut cells: impl Iterator<Item = Value>) -> Value {
        let mut row = Map::new();
        for column in 0.. {
            let Some(cell) = cells.next().or_else(|| (column < self.names.len()).then(|| "".into())) else { break };
            match self.name(column) {
                "" if cell.as_str().is_some_and(|text| text.trim().is_empty()) => None,
                "" => row.insert(unnamed(column), cell),
                name => row.insert(name.to_owned(), cell),
            };
        }
        row.into()
    }
}

fn unnamed(column: usize) -> String {
    format!("column_{}", column + 1)
}
