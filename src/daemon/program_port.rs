//! The loopback port and the `rienda` command that programs are given.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;

use crate::host::Host;
use crate::programs::ProgramPort;

/// Opens the port once the config has a program, and then never returns.
pub async fn serve(host: Arc<Host>) {
    let mut reloads = host.reloads();
    while reloads.borrow_and_update().config.file.programs.is_empty() && reloads.changed().await.is_ok() {}
    match open(&host).await {
        Ok(port) => crate::server::serve_programs(port, host).await,
        Err(error) => tracing::error!("no program can start: {error:#}"),
    }
    std::future::pending().await
}

async fn open(host: &Host) -> anyhow::Result<TcpListener> {
    let (loaded, port) =
        (host.loaded(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot open a loopback port")?);
    // The link gets a folder of its own, since the binary's folder may hold other commands, or have it under another
    // name.
    let bin = std::path::absolute(loaded.config.state_dir().join("bin"))?;
    let link = bin.join("rienda");
    std::fs::create_dir_all(&bin)?;
    crate::state::remove(&link)?;
    std::os::unix::fs::symlink(std::env::current_exe()?, &link)
        .with_context(|| format!("cannot make {}", link.display()))?;
    loaded.sessions.port.set(ProgramPort { address: port.local_addr()?, bin })?;
    Ok(port)
}
