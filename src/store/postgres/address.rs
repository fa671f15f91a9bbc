//! Reads a database's URL as `psql` does.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Trust};

/// A server that is silent for this long is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(10);
/// Keys that are read here, since the driver knows neither certificate files nor the modes that verify.
const TLS_KEYS: [&str; 5] = ["sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword"];

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// No error repeats the URL, which may hold a password.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "`database` must be a URL such as postgres://USER:PASSWORD@HOST/DATABASE"
        );
        let (server, query) = url.split_once('?').unwrap_or((url, ""));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.split_once('=').is_some_and(|(key, _)| TLS_KEYS.contains(&key)));
        let given = |key: &str| {
            let value = ours.iter().rev().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
            Some(percent_decode_str(value).decode_utf8_lossy()).filter(|value| !value.is_empty())
        };

        let mut config: Config =
            format!("{server}?{}", theirs.join("&")).parse().context("`database` is not a PostgreSQL URL")?;
        let (written, roots) = (given("sslmode"), given("sslrootcert"));
        let mode = match written.as_deref() {
            Some("disable") => SslMode::Disable,
            // Naming a root certificate implies that a server with no TLS must be refused.
            None if roots.is_some() => SslMode::Require,
            None | Some("allow" | "prefer") => SslMode::Prefer,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => bail!("`sslmode` in `database` must be disable, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(mode).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 5);
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(SILENCE / 2));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
        config.application_name(config.get_application_name().unwrap_or("rienda").to_owned());

        let trust = match (roots.as_deref(), written.as_deref()) {
            (_, Some("disable")) => Trust::Anyone,
            (Some("system"), _) | (None, Some("verify-ca" | "verify-full")) => Trust::System,
            (Some(file), written) => Trust::File { file, checks_name: written == Some("verify-full") },
            (None, _) => Trust::Anyone,
        };
        ensure!(
            given("sslpassword").is_none(),
            "`sslpassword` in `database` is not supported; decrypt `sslkey` with `openssl pkey`"
        );
        let own = given("sslcert").filter(|_| mode != SslMode::Disable);
        let key = given("sslkey");
        let own = own.as_deref().map(|certificate| (certificate, key.as_deref().unwrap_or(certificate)));
        Ok(Self { config, tls: MakeRustlsConnect::new(tls::client(trust, own)?) })
    }
}
