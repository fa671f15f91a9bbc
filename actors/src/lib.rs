//! The half of Rienda that decides: ractor actors over pure state machines.
//!
//! Nothing here opens a socket or a file, or reads the system clock. The outside is reached through
//! the traits in [`world`] and [`store`], so the whole actor tree also runs on a paused clock.
//! This crate serves the `rienda` binary and is not a stable API.

mod actor;
pub mod alert;
pub mod budget;
pub mod choice;
pub mod client;
pub mod clock;
pub mod condition;
pub mod conversation;
pub mod cut;
pub mod definition;
mod draft;
mod engine;
pub mod event;
pub mod extent;
pub mod fault;
pub mod fleet;
pub mod format;
pub mod frozen;
mod id;
pub mod job;
pub mod json;
pub mod lane;
pub mod live;
pub mod money;
pub mod pause;
pub mod price;
pub mod program;
pub mod retry;
pub mod schema;
pub mod settings;
pub mod spelling;
mod step;
pub mod store;
mod summary;
pub mod template;
pub mod time;
mod usage;
pub mod vendor;
pub mod world;

pub use actor::clerk::Clerk;
pub use actor::commands::CommandError;
pub use actor::lanes::Permit;
pub use actor::tab::{Tab, Till};
pub use engine::{Engine, Gates, Terms};
