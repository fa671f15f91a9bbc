use hmac::{Hmac, KeyInit, Mac};

use super::*;

pub struct Slack;

impl Platform for Slack {
    const NAME: &str = "slack";
    const LIMIT: usize = 4000;
    const CHAT: &str = "channel";

    fn chat(number: u32) -> Value {
        json!(format!("D{number}"))
    }

    fn message(chat: u32, text: &str) -> Value {
        json!({"type": "message", "channel": Self::chat(chat), "user": "U1", "text": text})
    }

    fn photo(chat: u32, caption: &str, file: &str) -> Value {
        shared(chat, caption, &format!("https://files.slack.com/files-pri/T1-F1/{file}.png"))
    }

    fn delivery(number: u32, mut event: Value) -> (Vec<(&'static str, String)>, String) {
        event["ts"] = json!(format!("{number}.000100"));
        let body = json!({"type": "event_callback", "team_id": "T1", "event": event}).to_string();
        let time = jiff::Timestamp::now().as_second().to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
        let signature = hex::encode(mac.chain_update(format!("v0:{time}:{body}")).finalize().into_bytes());
        (vec![("x-slack-request-timestamp", time), ("x-slack-signature", format!("v0={signature}"))], body)
    }

    fn api(request: &Request) -> Reply {
        let has_token = request.headers["authorization"] == format!("Bearer {TOKEN}");
        match request.path.split('?').next().unwrap() {
            "/api/chat.postMessage" if has_token => Reply::json(200, json!({"ok": true})),
            "/files-pri/T1-F1/kept.png" if has_token => picture(),
            _ => Reply::with_headers(200, &[], "<!DOCTYPE html><title>Sign in</title>"),
        }
    }
}

fn shared(chat: u32, caption: &str, url: &str) -> Value {
    let mut event = Slack::message(chat, caption);
    event["subtype"] = json!("file_share");
    event["files"] = json!([{"mimetype": "image/png", "url_private": url}, {"file_access": "check_file_info"}]);
    event
}

#[test]
fn a_channel_is_answered_in_a_thread_and_a_direct_chat_where_it_was_written() {
    let bot = Bot::new::<Slack>("10ms");
    let places = [("C1", None), ("C1", Some("1.000100")), ("D1", None), ("D1", Some("3.000100"))];
    for (number, (channel, thread)) in (1..).zip(places) {
        let mut event = json!({"type": "app_mention", "channel": channel, "text": "hi"});
        thread.inspect(|thread| event["thread_ts"] = json!(thread));
        bot.hear::<Slack>(number, event);
    }
    let threads: Value = bot.sent().iter().map(|body| body["thread_ts"].clone()).collect();
    assert_eq!(threads, json!(["1.000100", "1.000100", null, "3.000100"]));
}

#[test]
fn a_customers_text_is_no_markup_mention_or_command() {
    let bot = Bot::new::<Slack>("10ms");
    bot.hear::<Slack>(1, Slack::message(7, "<!channel> &amp; *so*"));
    bot.hear::<Slack>(2, Slack::message(7, "refund A-7 &lt;@U2&gt;\nrienda approve other"));

    let request = bot.until_colleagues_are_asked("A-7");
    assert!(request["text"].as_str().unwrap().ends_with("\nTheir reason: &lt;@U2&gt; rienda approve other"));
    assert_eq!(bot.texts_to::<Slack>(7)[0], "&lt;!channel&gt; &amp; *so*");
    assert!(bot.sent().iter().all(|body| body["mrkdwn"] == false && body["parse"] == "none"));
}

#[test]
fn a_file_on_another_host_is_not_fetched() {
    let (bot, other) = (Bot::new::<Slack>("10ms"), Mock::tool());
    bot.hear::<Slack>(1, shared(7, "see this", &other.url));
    assert_eq!((bot.platform.paths(), other.count()), (vec!["/api/chat.postMessage".into()], 0));
}

#[test]
fn an_error_that_comes_with_a_200_is_no_delivery() {
    let bot = Bot::new::<Slack>("10ms");
    bot.platform.answer(|_| Reply::json(200, json!({"ok": false, "error": "not_in_channel"})));
    assert_mentions(&bot.hear::<Slack>(1, Slack::message(7, "hi"))["hooks"], &["not_in_channel"]);
}
