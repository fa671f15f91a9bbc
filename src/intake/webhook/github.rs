//! GitHub's webhooks.

use serde_json::Value;

use super::{Contents, Delivery, Event, Rules, Unverified, hex_after, joined};

pub struct Github;

impl Rules for Github {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        delivery.is_signed(secret.as_bytes(), "", hex_after("sha256=", delivery.header("x-hub-signature-256")))
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        if delivery.header("x-github-event") == "ping" {
            return Contents::none();
        }
        let mut subjects = ["issue", "pull_request", "discussion"].into_iter();
        let thread = subjects.find_map(|subject| joined(&[&body["repository"]["full_name"], &body[subject]["number"]]));
        // The delivery id is not signed, so a captured request could be replayed under a new one. A
        // redelivery has the same body.
        Event {
            key: delivery.key_or_digest(&Value::Null),
            thread,
            is_wanted: body["sender"]["type"] != "Bot",
            input: body,
        }
        .into()
    }
}
