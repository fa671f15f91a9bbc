//! Paths in rows become files. All are found before the first is uploaded.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use rienda_actors::json::{Json, clip};

use crate::cli::client::Client;
use crate::cli::exit::Exit;
use crate::cli::log;
use crate::files::LARGEST_FILE;
use crate::intake::rows::plain;
use crate::text::{self, did_you_mean};

/// Each file's JSON value stays in memory until the rows are sent.
const MOST_FILES: usize = 500_000;
/// Uploads that run together share their commits.
const AT_ONCE: usize = 16;

pub fn check_count(files: usize) -> Result<(), String> {
    if files > MOST_FILES { Err(format!("a batch has at most {MOST_FILES} files; split it")) } else { Ok(()) }
}

pub struct Attachments {
    columns: Vec<String>,
    /// The folder that relative paths start from.
    folder: PathBuf,
    /// By the path as it was written.
    files: BTreeMap<String, Attachment>,
}

struct Attachment {
    path: PathBuf,
    /// Null until it is uploaded.
    value: Json,
}

impl Attachments {
    pub fn new(columns: Vec<String>, folder: PathBuf) -> Self {
        Self { columns, folder, files: BTreeMap::new() }
    }

    /// Finds the files that a row names.
    pub fn note(&mut self, row: &Json) -> Result<(), String> {
        let Self { columns, folder, files } = self;
        let mut note = |written: &str| {
            if !files.contains_key(written) {
                files.insert(written.into(), Attachment { path: find(folder, written)?, value: Json::default() });
            }
            check_count(files.len()).map(|()| Json::default())
        };
        replace_paths(row, columns, &mut note).map(drop)
    }

    pub async fn upload(&mut self, client: &Client) -> Result<(), Exit> {
        let progress = &log::progress_bar(self.files.len() as u64).with_message("storing files");
        let uploads = stream::iter(self.files.values_mut()).map(|Attachment { path, value }| async move {
            let unreadable = |error| Exit::Usage(format!("cannot read {}: {error}", path.display()));
            let file = tokio::fs::File::open(&path).await.map_err(unreadable)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            *value = client.json(client.request(Method::POST, &["files"]).query(&[("name", name)]).body(file)).await?;
            progress.inc(1);
            Ok(())
        });
        uploads.buffer_unordered(AT_ONCE).try_collect().await
    }

    /// The row with its files in place of their paths.
    pub fn fill(&self, row: Json) -> Result<Json, String> {
        if self.columns.is_empty() {
            return Ok(row);
        }
        let changed = || "it changed while it was being read; try again".to_owned();
        replace_paths(&row, &self.columns, &mut |path| {
            // A stored file keeps the name that its bytes first came with, so `--out` needs the path as it was written
            // too.
            let file = self.files.get(path).ok_or_else(changed)?.value.fields();
            Ok(Json::object(file.into_iter().chain([("written".into(), Json::of(path))])))
        })
    }
}

type Replace<'a> = &'a mut dyn FnMut(&str) -> Result<Json, String>;

fn replace_paths(row: &Json, columns: &[String], replace: Replace) -> Result<Json, String> {
    let mut fields = row.fields();
    let mut chosen = Vec::new();
    for column in columns {
        let exact = fields.iter().position(|(name, _)| name == column);
        let Some(index) = exact.or_else(|| fields.iter().position(|(name, _)| plain(name) == plain(column))) else {
            let hint = did_you_mean(column, fields.iter().map(|(name, _)| &**name));
            return Err(format!("there is no `{column}` to attach ({hint})"));
        };
        chosen.push(index);
    }
    for (_, (name, value)) in fields.iter_mut().enumerate().filter(|(index, _)| chosen.contains(index)) {
        let mut one = |value: &Json| match value.string() {
            Some(path) if !path.trim().is_empty() => replace(&path),
            None if !value.is_null() => Err(format!("`{name}` holds {}, which is no path", clip(value.as_str(), 60))),
            _ => Ok(Json::default()),
        };
        *value = match value.is_list() {
            true => Json::list(value.items().map(|item| one(&item)).collect::<Result<Vec<_>, _>>()?),
            false => one(value)?,
        };
    }
    Ok(Json::object(fields))
}

fn find(folder: &Path, written: &str) -> Result<PathBuf, String> {
    let as_written = folder.join(written);
    // Forgives stray spaces, and Windows' backslashes.
    let path = if as_written.exists() { as_written } else { folder.join(written.trim().replace('\\', "/")) };
    let refusal = |why: String| format!("cannot attach {}: {why}", clip(&path.display().to_string(), 300));
    match path.metadata() {
        Err(_) if written.contains("://") => {
            Err(format!("{} is a URL; download it, and give its path", clip(written, 80)))
        }
        Err(error) => Err(refusal(error.to_string())),
        Ok(found) if !found.is_file() => Err(refusal("it is not a plain file".into())),
        Ok(found) if found.len() > LARGEST_FILE => {
            Err(refusal(format!("a file is at most {}", text::size(LARGEST_FILE))))
        }
        Ok(_) => File::open(&path).map_err(|error| refusal(error.to_string())).map(|_| path.clone()),
    }
}
