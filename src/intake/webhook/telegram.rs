//! Telegram's Bot API. It signs nothing, and sends the secret itself in a header.

use serde_json::Value;

use super::{Contents, Delivery, Event, Rules, Unverified, joined, same};

/// What a person can put in a message. The rest are notices, such as that someone joined.
const SAID: [&str; 17] = [
    "text",
    "rich_message",
    "photo",
    "voice",
    "audio",
    "video",
    "video_note",
    "animation",
    "document",
    "sticker",
    "location",
    "contact",
    "poll",
    "dice",
    "checklist",
    "story",
    "paid_media",
];

pub struct Telegram;

impl Rules for Telegram {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let given = delivery.header("x-telegram-bot-api-secret-token");
        same(given.as_bytes(), secret.as_bytes()).then_some(()).ok_or(Unverified::Signature)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        // For a person who writes in the name of a group or a channel, `from` is a made-up bot.
        if body["message"]["from"]["is_bot"] == true && body["message"]["sender_chat"].is_null() {
            return Contents::none();
        }
        let places = ["/message", "/edited_message", "/channel_post", "/callback_query/message"];
        let message = places.iter().find_map(|path| body.pointer(path)).unwrap_or(&Value::Null);
        // Outside a forum, `message_thread_id` only marks a reply.
        let topic = joined(&[&message["chat"]["id"], &message["message_thread_id"]])
            .filter(|_| message["is_topic_message"] == true);
        let thread = topic.or(joined(&[&message["chat"]["id"]]));
        // A channel's posts, which may be this bot's own, are copied into its discussion group.
        let is_copy = body["message"]["is_automatic_forward"] == true;
        let is_wanted = !is_copy && SAID.iter().any(|field| body["message"].get(field).is_some());
        Event { key: delivery.key_or_digest(&body["update_id"]), thread, is_wanted, input: body }.into()
    }

    fn priority(&self) -> i32 {
        10
    }
}
