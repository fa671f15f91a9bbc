//! The names of a table's columns.

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;
use serde_json::{Map, Value};

use super::plain;

pub struct Header {
    written: Vec<String>,
    /// As the rows have them. Empty for a column with no name.
    names: Vec<String>,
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
        Ok(Self { written, names })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !name.is_empty())
    }

    /// Each name that would be another for a task that needs these fields, and that other.
    pub fn respelt(&self, needed: &BTreeSet<String>) -> BTreeMap<String, String> {
        let others = Self::new(self.written.clone(), needed).map(|other| other.names).unwrap_or_default();
        self.names.iter().cloned().zip(others).filter(|(name, other)| name != other).collect()
    }

    /// Some programs leave out the empty cells at the end of a row.
    pub(super) fn row(&self, cells: &StringRecord) -> Result<Value, String> {
        if cells.iter().skip(self.names.len()).any(|cell| !cell.trim().is_empty()) {
            let (found, width) = (cells.len(), self.names.len());
            return Err(format!(
                "it has {found} cells and the header has {width}; a value that holds the separator needs quotes"
            ));
        }
        let mut row = Map::new();
        for (index, (name, cell)) in self.names.iter().zip(cells.iter().chain(std::iter::repeat(""))).enumerate() {
            match name.as_str() {
                "" if cell.trim().is_empty() => None,
                "" => row.insert(format!("column_{}", index + 1), cell.into()),
                name => row.insert(name.to_owned(), cell.into()),
            };
        }
        Ok(row.into())
    }
}
