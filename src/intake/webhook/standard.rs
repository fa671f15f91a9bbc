//! Standard Webhooks, with symmetric signatures.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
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

impl Rules for Standard {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let key = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok().filter(|key| !key.is_empty());
        let (id, time) = (header(delivery, "id"), header(delivery, "timestamp"));
        let signatures =
            header(delivery, "signature").split(' ').filter_map(|it| BASE64.decode(it.strip_prefix("v1,")?).ok());
        delivery.is_signed(
            &key.ok_or(Unverified::Secret)?,
            &format!("{id}.{time}."),
            signatures.filter(|_| !id.is_empty()),
        )?;
        delivery.is_fresh(time)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        Event { key: header(delivery, "id").to_owned(), thread: None, is_wanted: true, input: body }.into()
    }
}
