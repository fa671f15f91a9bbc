//! `console`.

use rienda_actors::time::Period;

use super::exit::Result;
use super::{Context, log};
use crate::host::passes::TICKET_LIFE;
use crate::server::view::ConsoleLink;

pub async fn link(context: &Context) -> Result {
    let link: ConsoleLink = context.client()?.post(&["console"], &()).await?;
    context.print(&link, || link.url.clone())?;
    if !context.json {
        log::note(format!("Open it within {}. It signs one browser in, once.", Period(TICKET_LIFE)));
        if link.local_url != link.url {
            log::note(format!("If your proxy does not pass the console on, use {}", link.local_url));
        }
    }
    Ok(())
}
