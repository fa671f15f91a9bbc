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

impl Rules for Standard {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let key = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok().filter(|key| !key.is_empty());
        let (id, time) = (delivery.header("webhook-id"), delivery.header("webhook-timestamp"));
        let signatures = delivery
            .header("webhook-signature")
            .split(' ')
            .filter_map(|it| BASE64.decode(it.strip_prefix("v1,")?).ok());
        delivery.is_signed(
            &key.ok_or(Unverified::Secret)?,
            &format!("{id}.{time}."),
            signatures.filter(|_| !id.is_empty()),
        )?;
        delivery.is_fresh(time)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        Event { key: delivery.header("webhook-id").to_owned(), thread: None, is_wanted: true, input: body }.into()
    }
}
