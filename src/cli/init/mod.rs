//! `init` and `schema`: what someone needs to begin a config.

mod templates;
mod vendors;

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

use regex_lite::Captures;
use serde_json::json;

pub use self::templates::Template;
use super::exit::{Exit, Result};
use super::{Context, log};
use crate::config;
use crate::text::{pattern, shell_word};

const SCHEMA: &str = "config.schema.json";

pub fn init(context: &Context, template: Template) -> Result {
    let config = if context.is_config_chosen { &context.config_path } else { Path::new(config::NAME) };
    let files = files(template, config);
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(Exit::Refused(format!("{taken} exists, so nothing was written; move it, or use an empty folder")));
    }
    for (path, contents) in &files {
        create(path, contents).map_err(|error| Exit::Refused(format!("cannot write {}: {error}", path.display())))?;
    }
    let names: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let pasteable = |line: &str| pasteable(line, &context.command_prefix(), config);
    let (setup, command): (Vec<_>, _) =
        (template.setup.iter().copied().map(pasteable).collect(), pasteable(template.run));
    if let ([others @ .., last], false) = (&names[..], context.json) {
        let caveat = template.caveat.map(|it| format!(" ({it})")).unwrap_or_default();
        log::note(format!("Wrote {} and {last}. To try them, with no key{caveat}:", others.join(", ")));
    }
    let lines = || setup.iter().chain([&command]).map(|line| format!("{line}\n")).collect();
    context.print(&json!({"files": names, "command": command, "setup": setup}), lines)
}

/// The config comes first, and the others go beside it.
fn files(template: Template, config: &Path) -> Vec<(PathBuf, Cow<'static, [u8]>)> {
    let text = format!("#:schema ./{SCHEMA}\n\n{}{}", template.config, vendors::missing_from(template.config));
    let mut files = vec![
        (config.to_owned(), text.into_bytes().into()),
        (config.with_file_name(SCHEMA), format!("{:#}\n", config::schema()).into_bytes().into()),
    ];
    files.extend(template.files.iter().map(|(name, bytes)| (config.with_file_name(name), (*bytes).into())));
    files.extend(template.readme.map(|it| (config.with_file_name("README.md"), unlinked(it).into_bytes().into())));
    files
}

/// An example's links to the rest of the source would lead nowhere.
fn unlinked(readme: &str) -> String {
    let link = pattern(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)");
    let spelt_out = |link: &Captures| {
        let path = link[2].strip_prefix("../").map_or_else(|| format!("examples/{}", &link[2]), str::to_owned);
        format!("{} (`{path}` in Rienda's source)", &link[1])
    };
    link.replace_all(readme, spelt_out).into_owned()
}

/// Rewrites one of a template's commands so that it works from the current folder.
fn pasteable(line: &str, rienda: &str, config: &Path) -> String {
    let beside = |name: &Captures| shell_word(&config.with_file_name(&name[1]).display().to_string());
    let line = pattern("<([^>]+)>").replace_all(line, beside);
    line.strip_prefix("rienda ").map_or_else(|| line.to_string(), |rest| format!("{rienda} {rest}"))
}

fn create(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::File::create_new(path)?.write_all(contents)
}

pub fn schema(context: &Context) -> Result {
    let schema = config::schema();
    context.print(&schema, || format!("{schema:#}"))
}
