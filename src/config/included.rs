//! An agent's `{ file = "PATH" }`, which is read with the config. Nothing after that sees the path.

use std::ops::Range;
use std::path::Path;

use rienda_actors::definition::Agent;
use rienda_actors::schema::Schema;
use rienda_actors::template::Template;
use toml::de::{DeTable, DeValue};

use super::problem::Problem;

const LARGEST_FILE: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    System,
    Prompt,
    OutputSchema,
}

const KEYS: [(&str, Key); 3] = [("system", Key::System), ("prompt", Key::Prompt), ("output_schema", Key::OutputSchema)];

pub struct Included {
    pub agent: String,
    key: Key,
    /// From the config's folder.
    path: String,
    span: Range<usize>,
}

/// Takes the `{ file = … }` values out of the document, so that the rest can be read as it is written.
pub fn take(document: &mut DeTable, folder: &Path) -> Vec<Included> {
    let mut found = Vec::new();
    let Some(DeValue::Table(agents)) = document.get_mut("agents").map(|it| it.get_mut()) else { return found };
    for (agent, keys) in agents.iter_mut() {
        let DeValue::Table(keys) = keys.get_mut() else { continue };
        for (name, key) in KEYS {
            let lone = keys.get(name).and_then(|it| it.get_ref().as_table()).filter(|table| table.len() == 1);
            let Some(value) = lone.and_then(|table| table.get("file")) else { continue };
            let path = value.get_ref().as_str().filter(|text| key != Key::OutputSchema || is_path(text, folder));
            if let Some(path) = path {
                found.push(Included { agent: agent.get_ref().to_string(), key, path: path.into(), span: value.span() });
                keys.remove(name);
            }
        }
    }
    found
}

/// Tells a path from a type's name, since `{ file = "string" }` is also a valid schema.
fn is_path(text: &str, folder: &Path) -> bool {
    crate::text::pattern(r"^\S*[/\\]\S*$|\.\w+$").is_match(text) || folder.join(text).is_file()
}

impl Included {
    /// Returns the file's text.
    pub fn read_into(&self, agent: &mut Agent, folder: &Path) -> Result<String, Problem> {
        let path = folder.join(&self.path);
        let problem = |why: String| Problem::at(self.span.clone(), why);
        let text = crate::text::read_file(&path, LARGEST_FILE)
            .map_err(|error| problem(format!("cannot read {}: {error}", path.display())))?
            .replace("\r\n", "\n");
        if text.trim().is_empty() {
            return Err(problem(format!("{} is empty; write it, or remove this key", path.display())));
        }
        let within = |(line, why): Flaw| {
            problem(format!("{}{}: {why}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default()))
        };
        match self.key {
            Key::System => agent.system = Some(Template::checked(&text).map_err(within)?),
            Key::Prompt => agent.prompt = Some(Template::checked(&text).map_err(within)?),
            Key::OutputSchema => agent.output_schema = Some(schema(&text).map_err(within)?),
        }
        Ok(text)
    }
}

/// The line, if it is known, and what is wrong.
type Flaw = (Option<usize>, String);

fn schema(text: &str) -> Result<Schema, Flaw> {
    let written: serde_json::Value =
        serde_json::from_str(text).map_err(|error| (Some(error.line()), format!("not JSON: {error}")))?;
    if rienda_actors::json::too_deep(&written) {
        return Err((None, format!("it is nested more than {} deep", rienda_actors::json::MAX_DEPTH)));
    }
    Schema::try_from(written).map_err(|why| (None, why))
}
