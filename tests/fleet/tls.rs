//! Which servers a daemon connects to. `psql` is asked too, and must agree.

use std::path::Path;
use std::process::Command;

use super::host;
use crate::support::{Server, assert_mentions};

/// `own` signs itself. `forged` is from `other`, which has the same name as the authority `ca` that issues the rest.
const MAKE: &str = "
    new='openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    issue() { $new -keyout $1.key -subj /CN=$2 | openssl x509 -req -CA $3.crt -CAkey $3.key -set_serial 1 -out $1.crt $4; }
    for name in ca other; do $new -x509 -subj /CN=authority -keyout $name.key -out $name.crt; done
    $new -x509 -subj /CN=localhost -keyout own.key -out own.crt
    echo subjectAltName=DNS:db.example > names
    issue v1 localhost ca; issue forged localhost other; issue v3 localhost ca '-extfile names'; issue client postgres ca
    issue expired localhost ca '-days 0'
    echo basicConstraints=CA:true > grand; issue grand localhost ca '-extfile grand'
    echo extendedKeyUsage=clientAuth > misused; issue misused localhost ca '-extfile misused'
    chmod 600 *.key
";

struct Trial(Server);

impl Trial {
    fn new() -> Option<Self> {
        let trial = Self(Server::new()?);
        trial.shell(MAKE);
        Some(trial)
    }

    fn shell(&self, script: &str) -> std::process::Output {
        let folder = Path::new(&self.0.certificate()).with_file_name("");
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &folder).current_dir(&folder);
        shell.args(["-ec", script]).output().unwrap()
    }

    fn restart_as(&self, name: &str, setting: &str) {
        self.0.crash();
        let script = format!(
            "cat {name}.crt > server.crt; cat {name}.key > server.key; echo \"{setting}\" >> data/postgresql.conf"
        );
        assert!(self.shell(&script).status.success());
        self.0.start();
    }

    /// A file is named `@FILE` in `query`. The error is all that the daemon's host printed.
    #[track_caller]
    fn connect(&self, name: &str, query: &str) -> Result<(), String> {
        let query = query.replace('@', self.0.certificate().trim_end_matches("server.crt"));
        let url = format!("postgres://postgres@{}/postgres?{query}", self.0.address().replace("127.0.0.1", name));
        let rig = host(&url, "[tools.t]\ncommand = ['true']\n[[workflows.w.steps]]\nname = 's'\ntool = 't'");
        let (ran, psql) = (rig.run(&["run", "w", "--input", "{}"]), self.shell(&format!("psql -c '' '{url}'")));
        assert_eq!(ran.code == 0, psql.status.success(), "{url}: {ran:?} {psql:?}");
        if ran.code == 0 { Ok(()) } else { Err(ran.stderr) }
    }
}

#[test]
fn a_server_is_trusted_as_psql_trusts_it() {
    let Some(trial) = Trial::new() else { return };
    for (name, roots, version) in [("own", "own", 3), ("v1", "ca", 3), ("v1", "ca", 2), ("v3", "ca", 3)] {
        trial.restart_as(name, &format!("ssl_max_protocol_version = 'TLSv1.{version}'"));
        let verifying = |mode: &str| format!("sslmode={mode}&sslrootcert=@{roots}.crt");
        trial.connect("127.0.0.1", "sslmode=require").unwrap();
        trial.connect("127.0.0.1", &verifying("verify-ca")).unwrap();
        assert_eq!(trial.connect("localhost", &verifying("verify-full")).is_ok(), name != "v3");
        assert_mentions(&trial.connect("127.0.0.1", &verifying("verify-full")).unwrap_err(), &["verify-ca"]);
        let error = trial.connect("localhost", "sslmode=require&sslrootcert=@other.crt").unwrap_err();
        assert_mentions(&error, &["`sslrootcert`"]);
    }
    for name in ["grand", "forged", "misused", "expired"] {
        trial.restart_as(name, "");
        assert_eq!(trial.connect("localhost", "sslmode=verify-ca&sslrootcert=@ca.crt").is_ok(), name == "grand");
    }
}

#[test]
fn a_daemon_can_log_in_with_a_certificate() {
    let Some(trial) = Trial::new() else { return };
    trial.shell("echo 'hostssl all all 127.0.0.1/32 cert' > data/pg_hba.conf");
    trial.restart_as("v3", "ssl_ca_file = '../ca.crt'");
    trial.connect("127.0.0.1", "sslcert=@client.crt&sslkey=@client.key").unwrap();
    trial.connect("127.0.0.1", "sslmode=require").unwrap_err();
    let error = trial.connect("127.0.0.1", "sslcert=@client.crt&sslkey=@own.key").unwrap_err();
    assert_mentions(&error, &["is not the key of"]);
}
