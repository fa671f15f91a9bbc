//! Completions and man pages, from the definition of the command line.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;

use super::args::Cli;
use super::exit::{Exit, Result};

pub fn completions(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rienda", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man(folder: &Path) -> Result {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(|error| Exit::Usage(format!("cannot write to {}: {error}", folder.display())))
}
