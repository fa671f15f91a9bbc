//! Requests to model providers: one attempt each, in the provider's own format.

mod aloud;
mod ask;
mod batches;
mod extras;
pub mod failure;
mod limits;
mod listen;
mod provider;
mod sample;
mod scanner;
pub mod simulated;
mod sloppy;
mod sse;
mod upstream;
mod wire;

#[cfg(test)]
pub use self::ask::read;
pub use self::provider::{Provider, Providers, StandIn};
#[cfg(test)]
pub use self::scanner::Scanner;
pub use self::upstream::{Arriving, Author, Incoming, LARGEST_ANSWER, Outgoing, Response, too_large};
#[cfg(test)]
pub use self::wire::events_of;
pub use self::wire::{Purpose, Said};
pub use crate::config::file::Api;
