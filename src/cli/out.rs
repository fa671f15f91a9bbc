//! The file that `--out` names. It is replaced in one step, so a reader never sees half of it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::exit::{Exit, Result};
use super::log;
use crate::desk::view::Job;
use crate::intake::batch::About;
use crate::sheet::{Format, MOST_ROWS, Sheet, Written};
use crate::text::count;

pub struct Out {
    /// As it was typed.
    name: String,
    /// The real path, with symbolic links resolved.
    path: PathBuf,
    format: Format,
}

pub struct Draft {
    out: Out,
    sheet: Sheet,
}

impl Out {
    /// Finds whatever would keep the results from being written, before they are paid for.
    pub fn check(path: &Path, input: Option<&Path>) -> Result<Self> {
        let name = path.display().to_string();
        let refusal = |why: &str| Exit::Usage(format!("cannot write {name}: {why}"));
        let format = path.extension().and_then(|it| it.to_str()?.parse().ok());
        let format = format.ok_or_else(|| refusal("its name must end in .xlsx, .csv or .jsonl"))?;
        let out = Self { name: name.clone(), path: path.canonicalize().unwrap_or(path.into()), format };
        let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
        let is_input = |path: &Path| input.and_then(identity).is_some_and(|input| identity(path) == Some(input));
        let folder = out.folder().canonicalize().map_err(|error| refusal(&error.to_string()))?;
        match out.path.metadata() {
            _ if is_input(&out.path) => Err(refusal("it is the input; choose another name")),
            _ if folder.ancestors().any(is_input) => {
                Err(refusal("it would become a row of the input's folder; choose another place"))
            }
            Ok(there) if !there.is_file() => Err(refusal("it is there, and is no plain file")),
            Ok(there) if there.permissions().readonly() => Err(refusal("it is read-only")),
            _ => out.beside().map_err(|error| refusal(&error.kind().to_string())).map(|_| out),
        }
    }

    pub fn most_rows(&self) -> Option<u64> {
        (self.format == Format::Xlsx).then_some(MOST_ROWS)
    }

    pub fn begin(self, about: About) -> Result<Draft> {
        Ok(Draft {
            sheet: Sheet::new(self.format, about, self.folder()).map_err(|error| self.failed(error))?,
            out: self,
        })
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// A temporary file beside the target, with the mode that any new file would get.
    fn beside(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(".rienda-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.folder())
    }

    fn failed(&self, error: io::Error) -> Exit {
        let again = "The results are stored: `rienda batches` lists them, and `rienda jobs --batch NAME --out FILE` writes them";
        Exit::Refused(format!("cannot write {}: {error}. {again}", self.name))
    }
}

impl Draft {
    pub fn push(&mut self, job: &Job) -> Result {
        self.sheet.push(job).map_err(|error| self.out.failed(error))
    }

    pub fn finish(self) -> Result {
        let Self { out, sheet } = self;
        let replace = || {
            let new = out.beside()?;
            if let Ok(old) = fs::metadata(&out.path) {
                new.as_file().set_permissions(old.permissions())?;
            }
            let written = sheet.finish(new.as_file())?;
            new.as_file().sync_all()?;
            new.persist(&out.path)?;
            Ok(written)
        };
        let Written { rows, cut } = replace().map_err(|error| out.failed(error))?;
        log::note(format!("Wrote {} to {}.", count(rows, "row"), out.name));
        if cut > 0 {
            let texts = count(cut, "text");
            log::note(format!(
                "warning: it has {texts} too long for a cell, and marked as cut. A .csv or .jsonl has them whole."
            ));
        }
        Ok(())
    }
}
