//! The loopback port of a daemon that has no `listen`. It is opened when someone first asks for the console.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use tokio::sync::{Notify, OnceCell};

#[derive(Default)]
pub struct SparePort {
    listener: OnceCell<TcpListener>,
    opened: Notify,
}

impl SparePort {
    pub async fn open(&self) -> io::Result<SocketAddr> {
        let listener = self.listener.get_or_try_init(async || TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).await?;
        self.opened.notify_one();
        listener.local_addr()
    }

    /// For the one task that serves it.
    pub async fn once_open(&self) -> io::Result<tokio::net::TcpListener> {
        self.opened.notified().await;
        let listener = self.listener.get().ok_or(io::ErrorKind::NotConnected)?.try_clone()?;
        listener.set_nonblocking(true)?;
        listener.try_into()
    }
}
