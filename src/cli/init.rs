//! `init` and `schema`: what someone needs to begin a config.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::exit::{Exit, Result};
use super::{Context, log};
use crate::config;
use crate::text::shell_word;

const CONFIG: &str = include_str!("starter/config.toml");
const TICKETS: &str = include_str!("starter/tickets.csv");

pub fn init(context: &Context) -> Result {
    let config = if context.is_config_chosen { &context.config_path } else { Path::new(config::NAME) };
    let (schema, tickets) = (config.with_file_name("config.schema.json"), config.with_file_name("tickets.csv"));
    let files = [(config, CONFIG), (&schema, &format!("{:#}\n", config::schema())), (&tickets, TICKETS)];
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(Exit::Refused(format!("{taken} exists, so nothing was written; move it, or use an empty folder")));
    }
    for (path, contents) in files {
        create(path, contents).map_err(|error| Exit::Refused(format!("cannot write {}: {error}", path.display())))?;
    }
    let names = files.map(|(path, _)| path.display().to_string());
    let command = format!("{} run support --file {}", context.command_prefix(), shell_word(&names[2]));
    if !context.json {
        log::note(format!("Wrote {}, {} and {}. To try them, with no key:", names[0], names[1], names[2]));
    }
    context.print(&json!({"files": names, "command": command}), || command.clone())
}

fn create(path: &Path, contents: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::File::create_new(path)?.write_all(contents.as_bytes())
}

pub fn schema(context: &Context) -> Result {
    let schema = config::schema();
    context.print(&schema, || format!("{schema:#}"))
}
