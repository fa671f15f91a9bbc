//! Stripe's webhooks.

use serde_json::Value;

use super::{Contents, Delivery, Event, Rules, Unverified, hex_after, joined};

pub struct Stripe;

impl Rules for Stripe {
    /// The key is the whole `whsec_…` string, not decoded.
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let parts = delivery.header("stripe-signature").split(',').map(str::trim);
        let time = parts.clone().find_map(|part| part.strip_prefix("t=")).unwrap_or_default();
        delivery.is_signed(secret.as_bytes(), &format!("{time}."), parts.filter_map(|part| hex_after("v1=", part)))?;
        delivery.is_fresh(time)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        if body["type"] == "v2.core.event_destination.ping" {
            return Contents::none();
        }
        // A thin event only names its object.
        let object = body.pointer("/data/object").unwrap_or(&body["related_object"]);
        let thread = joined(&[&object["customer"]]).or(joined(&[&object["id"]]));
        Event { key: delivery.key_or_digest(&body["id"]), thread, is_wanted: true, input: body }.into()
    }
}
