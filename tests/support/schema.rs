//! An empty schema on the PostgreSQL server that `TEST_DATABASE_URL` names. Unit tests use this too.

use std::io::Write;
use std::sync::Once;

pub struct Schema {
    pub name: String,
    /// It ends in the `options` parameter.
    pub url: String,
    server: String,
}

impl Schema {
    /// `None` if there is no server, and the test is to be left out.
    pub fn new() -> Option<Self> {
        let Ok(server) = std::env::var("TEST_DATABASE_URL") else {
            static TOLD: Once = Once::new();
            // Past the test runner, which hides what `eprintln!` prints.
            let note = b"\nLEFT OUT: the PostgreSQL tests, which pass without running. See docs/testing.md.\n";
            TOLD.call_once(|| std::io::stderr().write_all(note).unwrap());
            return None;
        };
        let name = format!("test_{:016x}", rand::random::<u64>());
        let url = format!("{server}{}options=-csearch_path%3D{name}", if server.contains('?') { '&' } else { '?' });
        let schema = Self { name, url, server };
        schema.run(format!("CREATE SCHEMA {}", schema.name));
        Some(schema)
    }

    /// On a thread of its own, since the caller may or may not be in a runtime.
    pub fn run(&self, sql: String) {
        let running = async {
            let (client, connection) = tokio_postgres::connect(&self.server, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(&sql).await.unwrap();
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(running))));
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        // A failed test keeps its schema, to be looked into.
        if !std::thread::panicking() {
            self.run(format!("DROP SCHEMA {} CASCADE", self.name));
        }
    }
}
