//! A port on loopback, served by threads of its own as it would be in another process. The benchmark uses it too.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;

/// Thousands of clients may connect at once.
const BACKLOG: u32 = 8192;

pub struct Loopback {
    pub address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Loopback {
    pub fn serve<F>(serve: impl FnOnce(TcpListener) -> F) -> io::Result<Self>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (runtime, socket) = (Runtime::new()?, TcpSocket::new_v4()?);
        let _entered = runtime.enter();
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        runtime.spawn(serve(listener));
        Ok(Self { address, runtime: Some(runtime) })
    }
}

impl Drop for Loopback {
    /// A runtime that is simply dropped blocks, which panics in async code.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
