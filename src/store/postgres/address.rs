//! Reads a database's URL as `psql` does, and makes the TLS that it asks for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::{Config, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// A server that is silent for this long is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(10);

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
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (server, query) = url.split_once('?').unwrap_or((url, ""));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let ours = ours.join("&");
        let given = |name| form_urlencoded::parse(ours.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value);

        let mut config: Config =
            format!("{server}?{}", theirs.join("&")).parse().context("`database` is not a PostgreSQL URL")?;
        let (mode, verifies) = match given("sslmode").as_deref() {
            Some("disable") => (SslMode::Disable, false),
            // Whoever names a certificate does not mean a server with none to be let through.
            None if given("sslrootcert").is_some() => (SslMode::Require, true),
            None | Some("allow" | "prefer") => (SslMode::Prefer, false),
            Some("require") => (SslMode::Require, false),
            Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => bail!("`sslmode` in `database` must be disable, prefer, require or verify-full"),
        };
        config.ssl_mode(mode).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 5);
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(SILENCE / 2));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE));
        config.application_name(config.get_application_name().unwrap_or("rienda").to_owned());

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let tls = match (given("sslrootcert").as_deref(), verifies) {
            (Some("system"), _) | (None, true) => tls.with_platform_verifier()?,
            (Some(file), _) => {
                tls.with_root_certificates(roots(file).with_context(|| format!("cannot use `sslrootcert` {file}"))?)
            }
            (None, false) => tls.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer(provider))),
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls.with_no_client_auth()) })
    }
}

fn roots(file: &str) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no certificate in PEM form");
    Ok(roots)
}

/// Encrypts, and does not ask who answers. That is what `prefer` and `require` mean to every other
/// client, and most servers have a certificate that no system knows.
#[derive(Debug)]
struct AnyServer(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
