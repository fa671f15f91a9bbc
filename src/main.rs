//! Rienda: the half that touches the world. `docs/architecture.md` is the map.

mod cli;
mod config;
mod console;
mod daemon;
mod desk;
mod drill;
mod files;
mod gateway;
mod host;
mod http;
mod intake;
mod models;
mod observe;
mod programs;
mod resources;
mod server;
mod sheet;
#[cfg(test)]
mod simulation;
mod state;
mod store;
mod text;
mod tools;

/// With the system's allocator, a fifth of a busy daemon's time goes into allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::main().await
}
