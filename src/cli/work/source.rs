//! What `--file` names, in a form that can be read more than once.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use rienda_actors::json::Json;

use super::folder;
use crate::cli::Context;
use crate::cli::args::Work;
use crate::cli::exit::Exit;
use crate::config;
use crate::intake::batch::LARGEST_FILE;
use crate::intake::rows::workbook::{self, Selection};
use crate::intake::rows::{self, Header, Place, Reading, Row, Sink};

pub struct Source {
    /// For messages.
    pub name: String,
    pub content: Content,
    /// The fields that hold paths.
    pub attached: Vec<String>,
    /// The folder that relative paths in those fields start from.
    pub folder: PathBuf,
}

pub enum Content {
    Text(File),
    Workbook(File),
    /// The paths of its files.
    Folder(Vec<String>),
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}

impl Source {
    pub fn open(context: &Context, work: &Work, path: &Path) -> Result<Self, Exit> {
        let name = name_of(path);
        let unreadable = |why: String| Exit::Usage(format!("cannot read {name}: {why}"));
        let (content, attached, folder) = if path.is_dir() {
            if !work.attach.is_empty() {
                return Err(Exit::Usage(format!("{name} is a folder, whose files need no --attach")));
            }
            let paths = folder::list(path, &config::state_dir(&context.config_path)?).map_err(unreadable)?;
            (Content::Folder(paths), vec!["file".into()], path)
        } else {
            let file = seekable(path).map_err(|error| unreadable(error.to_string()))?;
            if file.metadata().is_ok_and(|it| it.len() > LARGEST_FILE) {
                return Err(Exit::Usage(format!(
                    "{name} is larger than {}; split it",
                    crate::text::size(LARGEST_FILE)
                )));
            }
            // A pipe, as in `<(…)`, lies in no folder of the user's.
            let folder = path.parent().filter(|_| path.is_file()).unwrap_or(Path::new(""));
            (content_of(file, path).map_err(|error| unreadable(error.to_string()))?, work.attach.clone(), folder)
        };
        if work.sheet.is_some() && !matches!(content, Content::Workbook(_)) {
            return Err(Exit::Usage(format!("{name} is no workbook, so it takes no --sheet")));
        }
        Ok(Self { name, content, attached, folder: folder.into() })
    }

    /// Whether the daemon can read it for itself.
    pub fn is_sent_as_it_is(&self) -> bool {
        matches!(self.content, Content::Text(_)) && self.attached.is_empty()
    }

    pub fn read(&self, selection: Selection, reading: Reading, sink: Sink) -> Result<Option<Header>, String> {
        let rewound = |mut file| Seek::rewind(&mut file).map(|()| file).map_err(|error| error.to_string());
        match &self.content {
            Content::Text(file) => rows::read(rewound(file)?, reading, sink),
            Content::Workbook(file) => workbook::read(BufReader::new(rewound(file)?), selection, reading, sink),
            Content::Folder(paths) => {
                for path in paths {
                    let (place, value) =
                        (Place::File(path.clone()), ["file", "path"].map(|name| (name, Json::of(path))));
                    sink(Row { place: place.clone(), value: Json::object(value), header: None })
                        .map_err(|why| place.says(why))?;
                }
                Ok(None)
            }
        }
    }
}

/// A pipe is copied.
fn seekable(path: &Path) -> io::Result<File> {
    let pipe: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false if path.is_file() => return File::open(path),
        false => Box::new(File::open(path)?),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe.take(LARGEST_FILE + 1), &mut copy)?;
    copy.rewind().map(|()| copy)
}

fn content_of(file: File, path: &Path) -> io::Result<Content> {
    let mut head = Vec::new();
    crate::text::decode(&file).take(512).read_to_end(&mut head)?;
    let is_named_workbook =
        path.extension().is_some_and(|it| ["xlsx", "xls", "ods"].iter().any(|known| it.eq_ignore_ascii_case(known)));
    match head.trim_ascii_start().first() {
        _ if workbook::is_workbook(&head) => Ok(Content::Workbook(file)),
        // Many web applications export HTML under a workbook's name, and so does a download that led to a login page.
        Some(b'<') if is_named_workbook => Err(io::Error::other(
            "it is a web page or XML under a workbook's name; open it in a spreadsheet program, and save it as .xlsx",
        )),
        None if is_named_workbook => Err(io::Error::other(workbook::broken("it is empty"))),
        _ => Ok(Content::Text(file)),
    }
}
