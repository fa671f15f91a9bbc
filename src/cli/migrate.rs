//! `migrate`: from SQLite to PostgreSQL.

use super::Context;
use super::exit::{Exit, Result};
use crate::config::Config;
use crate::state::{Folder, Location};
use crate::text::count;

pub async fn run(context: &Context) -> Result {
    let config = Config::load(&context.config_path)?;
    let state_dir = config.state_dir();
    let taken = || Exit::Refused(format!("a daemon is using {}; stop it first", state_dir.display()));
    let folder = Folder::take(&state_dir).await?.ok_or_else(taken)?;
    let (moved, kept) = Location::of(&config).migrate(&folder).await?;
    context.print(&moved, || {
        format!(
            "Moved {} ({} unfinished) and {} to PostgreSQL. All {} read back the same.\n\
             The old file is kept as {}. Next: {} serve",
            count(moved.jobs, "job"),
            moved.unfinished,
            count(moved.keys, "key"),
            count(moved.rows, "row"),
            kept.display(),
            context.command_prefix(),
        )
    })
}
