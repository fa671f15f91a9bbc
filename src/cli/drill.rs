use super::Context;
use super::exit::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: &Context, _: Args) -> Result {
    Err(Exit::Usage("this command is not built yet".into()))
}
