//! WhatsApp's Cloud API. One delivery can hold many messages, from several people.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::github::Github;
use super::{Contents, Delivery, Event, Handshake, MOST_EVENTS, Rules, Unverified, joined, same};

pub struct Whatsapp;

fn handshake(token: &str, query: &BTreeMap<String, String>) -> Option<String> {
    let is_ours =
        query.get("hub.mode")? == "subscribe" && same(query.get("hub.verify_token")?.as_bytes(), token.as_bytes());
    query.get("hub.challenge").filter(|_| is_ours).cloned()
}

impl Rules for Whatsapp {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        Github.verify(delivery, secret)
    }

    fn open(&self, _: &Delivery, body: Value) -> Contents {
        let changes =
            items(&body["entry"]).flat_map(|entry| items(&entry["changes"]).map(move |change| (entry, change)));
        let messages =
            changes.flat_map(|(entry, change)| items(&change["value"]["messages"]).map(move |it| (entry, change, it)));
        let events = messages.take(MOST_EVENTS + 1).map(|(entry, change, message)| {
            // The phone number of someone with a username comes and goes, and their user id stays.
            let (value, user, phone) = (&change["value"], id(&message["from_user_id"]), id(&message["from"]));
            let senders =
                items(&value["contacts"]).filter(|it| user == Some(&it["user_id"]) || phone == Some(&it["wa_id"]));
            let mut value = with(value, "messages", json!([message]), &["statuses", "contacts"]);
            value["contacts"] = senders.cloned().collect();
            // What someone said in private must not be in the history of their group's jobs.
            let chat = id(&message["group_id"]).or(user).or(phone);
            let thread = chat.and_then(|chat| joined(&[&value["metadata"]["phone_number_id"], chat]));
            let entry = with(entry, "changes", json!([with(change, "value", value, &[])]), &[]);
            Event {
                input: with(&body, "entry", json!([entry]), &[]),
                key: joined(&[&message["id"]]).unwrap_or_else(|| rienda_actors::json::digest(message)),
                thread,
                is_wanted: !matches!(message["type"].as_str(), Some("reaction" | "system" | "edit" | "revoke")),
            }
        });
        Contents::Events(events.collect())
    }

    fn priority(&self) -> i32 {
        10
    }

    fn handshake(&self) -> Option<Handshake> {
        Some(handshake)
    }
}

fn id(field: &Value) -> Option<&Value> {
    field.as_str().is_some_and(|id| !id.is_empty()).then_some(field)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A copy of `object` with one field replaced and some left out. The old values of those are never cloned.
fn with(object: &Value, field: &str, value: Value, without: &[&str]) -> Value {
    let kept = object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != field && !without.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .chain([(field.to_owned(), value)])
        .collect::<Map<_, _>>()
        .into()
}
