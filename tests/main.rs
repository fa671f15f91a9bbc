//! The real binary, driven as a user drives it: on loopback, in an emptied environment.
//!
//! This is one test binary, since each further one would be linked anew.

#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod agents;
mod chats;
mod cli;
mod connections;
mod daemon;
mod desk;
mod drill;
mod effects;
mod examples;
mod files;
mod fleet;
mod flows;
mod gateway;
mod intake;
mod lanes;
mod layers;
mod lifecycle;
mod manual;
mod mcp;
mod money;
mod numbers;
mod observe;
mod people;
mod programs;
mod released;
mod schema;
mod streams;
mod support;
mod teams;
mod top;
mod vendors;
