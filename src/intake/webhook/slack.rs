//! Slack's Events API, and its buttons and slash commands.

use serde_json::Value;

use super::{Contents, Delivery, Event, Rules, Unverified, hex_after, joined};

pub struct Slack;

impl Rules for Slack {
    fn verify(&self, delivery: &Delivery, secret: &str) -> Result<(), Unverified> {
        let (time, signature) = (delivery.header("x-slack-request-timestamp"), delivery.header("x-slack-signature"));
        delivery.is_signed(secret.as_bytes(), &format!("v0:{time}:"), hex_after("v0=", signature))?;
        delivery.is_fresh(time)
    }

    fn open(&self, delivery: &Delivery, body: Value) -> Contents {
        if body["type"] == "url_verification" {
            return Contents::Challenge(body["challenge"].as_str().unwrap_or_default().to_owned());
        }
        let (team, event) = (&body["team_id"], &body["event"]);
        let own = &body["authorizations"][0];
        let is_own = own["is_bot"] == true && own["user_id"].is_string() && own["user_id"] == event["user"];
        let is_from_bot =
            [event, &event["message"]].iter().any(|it| it["bot_id"].is_string() || it["subtype"] == "bot_message");
        if is_own || is_from_bot {
            return Contents::none();
        }
        // Other subtypes are edits, deletions, joins and the like.
        let is_said =
            matches!(event["subtype"].as_str(), None | Some("file_share" | "thread_broadcast" | "me_message"));
        let is_wanted = is_said && (event["type"] == "message" || event["type"] == "app_mention");
        // One message can come under several event ids, and as both of those types.
        let key = joined(&[&event["channel"], &event["ts"]]).filter(|_| is_wanted);
        let is_direct =
            event["channel_type"] == "im" || event["channel"].as_str().is_some_and(|id| id.starts_with('D'));
        let place = joined(&[&event["channel"]]).filter(|_| is_direct);
        // An edit or a deletion has a `ts` of its own, and holds the message that it is about.
        let message = event.get("message").or(event.get("previous_message")).unwrap_or(event);
        let place = place.or(joined(&[&event["channel"], message.get("thread_ts").unwrap_or(&message["ts"])]));
        let thread = place.map(|place| format!("{}:{place}", team.as_str().unwrap_or_default()));
        Event { key: key.unwrap_or_else(|| delivery.key_or_digest(&body["event_id"])), thread, is_wanted, input: body }
            .into()
    }

    fn priority(&self) -> i32 {
        10
    }

    /// Slash commands and modals come as forms. Any body in our answer is posted in the chat, or shown as the modal's
    /// error.
    fn shows_answer(&self, delivery: &Delivery) -> bool {
        delivery.is_form()
    }
}
