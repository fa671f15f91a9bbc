//! Which column each value of a job goes in.

use std::collections::HashMap;

use rienda_actors::job::State;
use rienda_actors::json::Json;
use serde::{Deserialize, Serialize};

use crate::desk::view::Job;
use crate::intake::batch::About;
use crate::intake::rows::plain;

/// The most columns for inputs' fields, and again for outputs'. A value with further fields goes whole into one cell.
const MOST_FIELDS: usize = 8000;
const ENDING: [&str; 4] = ["state", "error", "model", "cost"];

pub struct Columns {
    inputs: Side,
    outputs: Side,
}

/// The columns of inputs, or those of outputs, in the order of their first appearance.
#[derive(Default)]
struct Side {
    titles: Vec<String>,
    by_field: HashMap<String, usize>,
    /// The same for a table's own columns, whose fields an earlier prompt may have spelt in another way.
    by_plain_name: HashMap<String, usize>,
    /// The column for values that have no fields.
    whole: Option<usize>,
}

/// Each value with its column on its side.
#[derive(Serialize, Deserialize)]
pub struct Row {
    inputs: Vec<(usize, Json)>,
    outputs: Vec<(usize, Json)>,
    ending: [Json; ENDING.len()],
}

impl Side {
    fn add(&mut self, title: &str) -> usize {
        self.titles.push(title.to_owned());
        self.titles.len() - 1
    }

    fn column(&mut self, field: &str) -> Option<usize> {
        if let Some(known) = self.by_field.get(field) {
            return Some(*known);
        }
        let respelt = self.by_plain_name.get(&plain(field)).copied();
        let column = respelt.or_else(|| (self.titles.len() < MOST_FIELDS).then(|| self.add(field)))?;
        Some(*self.by_field.entry(field.to_owned()).or_insert(column))
    }

    fn take(&mut self, value: &Json, title: &str) -> Vec<(usize, Json)> {
        let fields = (value.is_object() && !is_file(value)).then(|| value.fields());
        let placed =
            fields.and_then(|it| it.into_iter().map(|(name, field)| Some((self.column(&name)?, field))).collect());
        match placed {
            Some(placed) => placed,
            None if value.is_null() => Vec::new(),
            None => {
                let whole = self.whole.unwrap_or_else(|| self.add(title));
                vec![(*self.whole.insert(whole), value.clone())]
            }
        }
    }
}

impl Columns {
    pub fn new(about: &About) -> Self {
        let (mut inputs, mut outputs) = (Side::default(), Side::default());
        for (title, field) in about.table.iter().flat_map(|table| &table.columns) {
            let column = inputs.add(title);
            inputs.by_field.insert(field.clone(), column);
            inputs.by_plain_name.entry(plain(field)).or_insert(column);
        }
        about.outputs.iter().for_each(|field| _ = outputs.column(field));
        Self { inputs, outputs }
    }

    pub fn take(&mut self, job: &Job) -> Row {
        let error = job.message.as_ref().filter(|_| job.state != State::Done);
        Row {
            inputs: self.inputs.take(&job.input, "input"),
            outputs: self.outputs.take(&job.output, "output"),
            ending: [Json::of(&job.state), Json::of(&error), Json::of(&job.model), Json::of(&job.cost)],
        }
    }

    /// An added column never takes the name of another, in any case.
    pub fn titles(&self) -> Vec<String> {
        let outputs = self.outputs.titles.iter().map(String::as_str);
        let mut titles = self.inputs.titles.clone();
        let mut taken: std::collections::HashSet<_> = titles.iter().map(|title| title.to_lowercase()).collect();
        for mut title in
            outputs.chain(self.outputs.titles.is_empty().then_some("output")).chain(ENDING).map(String::from)
        {
            while !taken.insert(title.to_lowercase()) {
                title.insert_str(0, "rienda_");
            }
            titles.push(title);
        }
        titles
    }

    /// One for each of the titles.
    pub fn cells(&self, Row { inputs, outputs, ending }: Row) -> Vec<Json> {
        let first_output = self.inputs.titles.len();
        let mut cells = vec![Json::default(); first_output + self.outputs.titles.len().max(1)];
        for (column, value) in inputs.into_iter().chain(outputs.into_iter().map(|(at, it)| (first_output + at, it))) {
            cells[column] = value;
        }
        cells.extend(ending);
        cells
    }
}

fn is_file(value: &Json) -> bool {
    value.mentions_files() && value.get("$file").is_some()
}

/// A value as people read it in a cell. A file shows as its path or its name.
pub fn shown(value: &Json) -> String {
    let name = is_file(value).then(|| value.get("written").or_else(|| value.get("name"))).flatten();
    name.as_ref().unwrap_or(value).text().into_owned()
}
