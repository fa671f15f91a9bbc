//! Lists the console's files, so that a new one is in the binary with no further step.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/console");
    let root = env::current_dir()?.join("src/console/web");
    let mut files = files_in(&root)?;
    files.sort();
    let entry = |file: &PathBuf| format!("({:?}, include_bytes!({file:?})),", file.strip_prefix(&root).unwrap_or(file));
    let list = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("console.rs");
    fs::write(list, format!("&[{}]", files.iter().map(entry).collect::<String>()))
}

/// Without those that only an editor reads.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        match entry.file_name().to_string_lossy() {
            name if name.starts_with('.') || name.ends_with(".d.ts") => {}
            _ if entry.path().is_dir() => files.extend(files_in(&entry.path())?),
            _ => files.push(entry.path()),
        }
    }
    Ok(files)
}
