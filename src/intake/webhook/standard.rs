//! Standard Webhooks, with symmetric signatures.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use rienda_actors::time::Timestamp;
use serde_json::Value;

use super::{Contents, Delivery, Event, Rules, Unverified};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Standard;

/// Svix, which sends for Clerk, Resend and others, follows the standard under a prefix of its own.
fn header<'a>(delivery: &'a Delivery, name: &str) -> &'a str {
    let prefix = if delivery.header("webhook-id").is_empty() { "svix" } else { "webhook" };
    delivery.header(&format!("{prefix}-{name}"))
}

fn key(secret: &str) -> Option<Vec<u8>> {
    BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok().filter(|key| !key.is_empty())
}

/// Signs a request that goes out.
#[derive(Clone)]
pub struct Signer(Hmac<sha2::Sha256>);

pub struct Signature {
    mac: Hmac<sha2::Sha256>,
    id: String,
    time: String,
}

impl Signer {
    pub fn new(secret: &str) -> Result<Self, String> {
        let mac = key(secret).and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.map(Self)
            .ok_or_else(|| "`sign` is not base64 after `whsec_`; make one with `openssl rand -base64 32`".into())
    }

    pub fn begin(&self, id: &str, now: Timestamp) -> Signature {
        let time = now.as_second().to_string();
        Signature { mac: self.0.clone().chain_update(format!("{id}.{time}.")), id: id.to_owned(), time }
    }
}

impl Signature {
    /// Adds the next part of the body to the signature.
    pub fn over(self, bytes: &[u8]) -> Self {
        Self { mac: self.mac.chain_update(bytes), ..self }
    }

    pub fn headers(self) -> [(&'static str, String); 3] {
        let signature = format!("v1,{}", BASE64.encode(self.mac.finalize().into_bytes()));
        [("webhook-id", self.id), ("webhook-timestamp", self.time), ("webhook-signature", signature)]
    }
}

impl Rules for Standard {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let (id, time) = (header(delivery, "id"), header(delivery, "timestamp"));
        let signatures =
            header(delivery, "signature").split(' ').filter_map(|it| BASE64.decode(it.strip_prefix("v1,")?).ok());
        delivery.is_signed(
            &key(secret).ok_or(Unverified::Secret)?,
            &format!("{id}.{time}."),
            signatures.filter(|_| !id.is_empty()),
        )?;
        delivery.is_fresh(time)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        Event { key: header(delivery, "id").to_owned(), thread: None, is_wanted: true, input: body }.into()
    }
}
