//! Puts the console's files into the binary, and lays out its code.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    gather_usual_code()?;
    list_console_files()
}

/// Linux maps code 64 kB at a time, so scattered functions would keep nearly all of the binary resident. Those that
/// every daemon runs are linked side by side.
fn gather_usual_code() -> io::Result<()> {
    const SCRIPT: &str = "packaging/usual.ld";
    println!("cargo::rerun-if-changed={SCRIPT}");
    let setting = |name| env::var(name).unwrap_or_default();
    // A linker of the user's choice, such as mold, may read no such script.
    let has_other_linker = !setting("RUSTC_LINKER").is_empty() || setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") == "release" && setting("CARGO_CFG_TARGET_OS") == "linux" && !has_other_linker {
        println!("cargo::rustc-link-arg-bins=-T{}", env::current_dir()?.join(SCRIPT).display());
    }
    Ok(())
}

/// A new file is then in the binary with no further step.
fn list_console_files() -> io::Result<()> {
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
