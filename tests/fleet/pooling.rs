//! A pooler between a host and its database.

use std::io::{Read, Result, Write};
use std::net::{TcpListener, TcpStream};

use super::*;
use crate::support::Server;

/// One message of PostgreSQL's protocol, whose length ends its `head` bytes.
fn message(from: &mut TcpStream, head: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; head];
    from.read_exact(&mut bytes)?;
    bytes.resize(head - 4 + u32::from_be_bytes(*bytes.last_chunk().unwrap()) as usize, 0);
    from.read_exact(&mut bytes[head..]).map(|()| bytes)
}

/// Returns all that the server says until it is ready for more.
fn exchange(server: &mut TcpStream, request: &[u8]) -> Result<Vec<u8>> {
    server.write_all(request)?;
    let mut answer = Vec::new();
    loop {
        let next = message(server, 5)?;
        answer.extend(&next);
        if next[0] == b'Z' {
            return Ok(answer);
        }
    }
}

/// Serves the simple queries of every client on one session, as a pooler in transaction mode does.
fn pooler(server: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let shared = Arc::new(Mutex::new((TcpStream::connect(server).unwrap(), Vec::new())));
    let serve = move |mut client: TcpStream| -> Result<()> {
        let startup = message(&mut client, 4)?;
        {
            let (session, greeting) = &mut *shared.lock();
            if greeting.is_empty() {
                *greeting = exchange(session, &startup)?;
            }
            client.write_all(greeting)?;
        }
        while let query @ [b'Q', ..] = &*message(&mut client, 5)? {
            client.write_all(&exchange(&mut shared.lock().0, query)?)?;
        }
        Ok(())
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(client));
        }
    });
    address
}

#[test]
fn a_pooler_in_transaction_mode_is_refused() {
    let Some(server) = Server::new() else { return };
    let url = format!("postgres://postgres@{}/postgres?sslmode=disable", pooler(&server.address()));
    assert_mentions(&host(&url, "").fails(1, &["serve"]).stderr, &["pooler", "session mode"]);
}
