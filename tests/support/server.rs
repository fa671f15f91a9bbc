//! A PostgreSQL server of a test's own, for those that stop it.

use std::net::TcpListener;
use std::process::Command;

use super::Schema;

pub struct Server {
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    /// `None` if the PostgreSQL tests are left out.
    pub fn new() -> Option<Self> {
        Schema::new()?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        server.start();
        Some(server)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn certificate(&self) -> String {
        self.folder.path().join("server.crt").display().to_string()
    }

    pub fn verified_url(&self) -> String {
        format!(
            "postgres://postgres@{}/postgres?sslmode=verify-full&sslrootcert={}",
            self.address(),
            self.certificate()
        )
    }

    pub fn start(&self) {
        assert!(self.tell("start"), "{:?}", std::fs::read_to_string(self.folder.path().join("server.log")));
    }

    pub fn crash(&self) {
        assert!(self.tell("crash"));
    }

    /// Runs `psql` or one of its kin on the database, and returns what it printed.
    pub fn client(&self, program: &str, args: &[&str]) -> String {
        let mut client = Command::new(program);
        client.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let output = client.args(args).arg("--dbname").arg(self.verified_url()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn tell(&self, action: &str) -> bool {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/postgres.sh"));
        script.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        script.arg(action).arg(self.folder.path()).arg(self.port.to_string()).status().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.tell("crash");
    }
}
