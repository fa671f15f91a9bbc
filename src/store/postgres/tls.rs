//! TLS that takes the servers which `psql` takes.
//!
//! rustls keeps to the rules of the web, and PostgreSQL's own recipes make certificates that break them:
//! one that calls itself an authority, one of X.509 version 1, and one whose only name is its common name.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};

pub enum Trust<'a> {
    /// Encrypts without verifying. That is what `prefer` and `require` mean to every other client, and most servers
    /// have a certificate that no system knows.
    Anyone,
    /// The system's authorities. The name is always checked, since anyone can get a certificate from them.
    System,
    File {
        file: &'a str,
        checks_name: bool,
    },
}

/// `own` are the files of this client's certificate and key.
pub fn client(trust: Trust, own: Option<(&str, &str)>) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = |roots| Arc::new(Verifier { roots, algorithms: provider.signature_verification_algorithms });
    let tls = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let tls = match trust {
        Trust::System => tls.with_platform_verifier()?,
        Trust::Anyone => tls.dangerous().with_custom_certificate_verifier(verifier(None)),
        Trust::File { file, checks_name } => {
            let roots = Roots::read(file, checks_name).with_context(|| format!("cannot use `sslrootcert` {file}"))?;
            tls.dangerous().with_custom_certificate_verifier(verifier(Some(roots)))
        }
    };
    Ok(match own {
        Some((certificate, key)) => tls.with_client_cert_resolver(Arc::new(identity(certificate, key, &provider)?)),
        None => tls.with_no_client_auth(),
    })
}

fn certificates(file: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no certificate in PEM form");
    Ok(certificates)
}

fn identity(certificate: &str, key: &str, provider: &CryptoProvider) -> anyhow::Result<SingleCertAndKey> {
    let chain = certificates(certificate).with_context(|| format!("cannot use `sslcert` {certificate}"))?;
    let unusable = || format!("cannot use {key} as `sslkey`, which must be a key in PEM form with no password");
    let secret = PrivateKeyDer::from_pem_file(key).with_context(unusable)?;
    let signer = provider.key_provider.load_private_key(secret).with_context(unusable)?;
    let certified = public_key(&chain[0])?;
    ensure!(signer.public_key().is_none_or(|it| it == certified), "`sslkey` {key} is not the key of {certificate}");
    Ok(CertifiedKey::new(chain, signer).into())
}

fn parse(certificate: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    ParsedCertificate::try_from(certificate).map(|it| it.subject_public_key_info()).or_else(|error| {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        key.map(Into::into).map_err(|_| error)
    })
}

fn is_signed(
    key: &SubjectPublicKeyInfoDer,
    message: &[u8],
    signature: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key)
        .is_ok_and(|key| algorithms.iter().any(|it| key.verify_signature(*it, message, signature).is_ok()))
}

fn has_extension(certificate: &Certificate, id: x509_cert::der::oid::ObjectIdentifier) -> bool {
    certificate.tbs_certificate.extensions.iter().flatten().any(|extension| extension.extn_id == id)
}

/// Whether no extension limits what the certificate may be used for.
fn has_only_plain_extensions(certificate: &Certificate) -> bool {
    let plain = [
        rfc5280::ID_CE_BASIC_CONSTRAINTS,
        rfc5280::ID_CE_SUBJECT_ALT_NAME,
        rfc5280::ID_CE_SUBJECT_KEY_IDENTIFIER,
        rfc5280::ID_CE_AUTHORITY_KEY_IDENTIFIER,
    ];
    certificate.tbs_certificate.extensions.iter().flatten().all(|extension| plain.contains(&extension.extn_id))
}

/// The certificates in `sslrootcert`.
#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
    checks_name: bool,
}

impl Roots {
    fn read(file: &str, checks_name: bool) -> anyhow::Result<Self> {
        let (certificates, mut anchors) = (certificates(file)?, RootCertStore::empty());
        certificates.iter().try_for_each(|certificate| anchors.add(certificate.clone()))?;
        Ok(Self { certificates, anchors, checks_name })
    }

    /// Accepts a certificate that rustls refuses if it is listed itself, or is plain and signed by one that is listed.
    fn vouch_for(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), Error> {
        let by_the_web = ParsedCertificate::try_from(shown).and_then(|shown| {
            verify_server_cert_signed_by_trust_anchor(&shown, &self.anchors, intermediates, now, algorithms)
        });
        let Err(objection) = by_the_web else { return Ok(()) };
        let server = parse(shown)?;
        let signed = &server.tbs_certificate;
        let message = signed.to_der().map_err(|_| CertificateError::BadEncoding)?;
        // Name constraints are not read here, so an authority that has them cannot vouch.
        let is_issuer = |root: &CertificateDer| {
            let may_issue = |root: Certificate| {
                root.tbs_certificate.subject == signed.issuer && !has_extension(&root, rfc5280::ID_CE_NAME_CONSTRAINTS)
            };
            parse(root).is_ok_and(may_issue)
                && public_key(root).is_ok_and(|key| is_signed(&key, &message, server.signature.raw_bytes(), algorithms))
        };
        if self.certificates.iter().all(|root| root != shown) {
            if !has_only_plain_extensions(&server) {
                return Err(objection);
            }
            if !self.certificates.iter().any(is_issuer) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        }
        match now.as_secs() {
            now if now < signed.validity.not_before.to_unix_duration().as_secs() => {
                Err(CertificateError::NotValidYet.into())
            }
            now if now > signed.validity.not_after.to_unix_duration().as_secs() => {
                Err(CertificateError::Expired.into())
            }
            _ => Ok(()),
        }
    }
}

/// The common name counts only in a certificate that has no subject alternative names.
fn check_name(shown: &CertificateDer, host: &ServerName) -> Result<(), Error> {
    let by_the_web = ParsedCertificate::try_from(shown).and_then(|shown| verify_server_name(&shown, host));
    let Some(server) = parse(shown).ok().filter(|it| !has_extension(it, rfc5280::ID_CE_SUBJECT_ALT_NAME)) else {
        return by_the_web;
    };
    let mut parts = server.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let name = parts.find(|part| part.oid == rfc4519::CN).map(|part| part.value.value()).unwrap_or_default();
    let host = host.to_str();
    let wildcard = host.split_once('.').filter(|_| host.parse::<std::net::IpAddr>().is_err());
    let mut names = wildcard.map(|(_, domain)| format!("*.{domain}")).into_iter().chain([host.to_string()]);
    names
        .any(|it| it.as_bytes().eq_ignore_ascii_case(name))
        .then_some(())
        .ok_or(CertificateError::NotValidForName.into())
}

fn advise(cause: Error, cure: &str) -> Error {
    Error::General(format!("{cause}; {cure}"))
}

#[derive(Debug)]
struct Verifier {
    /// With none, any server will do.
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            roots.vouch_for(shown, intermediates, now, self.algorithms.all).map_err(|cause| {
                advise(cause, "the server's certificate must be current, and it or its issuer must be in `sslrootcert`")
            })?;
            if roots.checks_name {
                check_name(shown, host)
                    .map_err(|cause| advise(cause, "connect by a name in the certificate, or set sslmode=verify-ca"))?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let mut fitting = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = fitting.any(|(_, algorithms)| is_signed(&key, message, signed.signature(), algorithms));
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
