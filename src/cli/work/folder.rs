//! The files of a folder.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::attachments::check_count;

/// Windows and macOS hide these, or put them into archives.
const LITTER: [&str; 4] = ["thumbs.db", "desktop.ini", "__macosx", "icon\r"];

/// The paths of the folder's files, relative to it and in order. A state folder within it is skipped.
pub fn list(folder: &Path, state_dir: &Path) -> Result<Vec<String>, String> {
    let state_dir = state_dir.canonicalize().ok();
    let is_state = |entry: &DirEntry| {
        entry.file_type().is_dir() && state_dir.is_some() && entry.path().canonicalize().ok() == state_dir
    };
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut paths = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path()) && !is_state(entry)) {
        let entry = match entry {
            // An editor's lock file is a dangling link.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => continue,
            entry => entry.map_err(|error| error.to_string())?,
        };
        if entry.file_type().is_file() {
            let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let unreadable = || format!("the name of {} is not UTF-8; rename it", path.display());
            paths.push(path.to_str().ok_or_else(unreadable)?.to_owned());
            check_count(paths.len())?;
        }
    }
    Ok(paths)
}

/// Office marks a document that is open with a file whose name begins with `~$`.
fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with('.') || name.starts_with("~$") || LITTER.contains(&&*name)
}
