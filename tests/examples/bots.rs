//! The Telegram and Slack bots, with stand-ins for the platform and the model. What both must do is tested here.

mod slack;
mod telegram;

use std::io::Write;

use serde_json::{Value, json};

use self::slack::Slack;
use self::telegram::Telegram;
use super::{example, use_model};
use crate::support::{Mock, Reply, Request, Rig, assert_mentions, fate, until, until_true};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const TOKEN: &str = "123:bot-token";
const SECRET: &str = "s3cret";
const PUBLIC_URL: &str = "http://127.0.0.1:1";

trait Platform: 'static {
    const NAME: &str;
    /// The most UTF-16 units in a message.
    const LIMIT: usize;
    /// The body's field that names the chat.
    const CHAT: &str;

    fn chat(number: u32) -> Value;
    fn message(chat: u32, text: &str) -> Value;
    /// With a caption, and a file that [`Self::api`] has if its name is `kept`.
    fn photo(chat: u32, caption: &str, file: &str) -> Value;
    /// The headers and body of a delivery.
    fn delivery(number: u32, message: Value) -> (Vec<(&'static str, String)>, String);
    fn api(request: &Request) -> Reply;
}

struct Bot {
    rig: Rig,
    address: String,
    platform: Mock,
    model: Mock,
}

impl Bot {
    fn new<P: Platform>(gather: &str) -> Self {
        let (mut rig, platform, model) = (example(P::NAME), Mock::new(P::api), Mock::new(echo_or_ask_for_refund));
        use_model(&rig, &model);
        let hosts = ["api.telegram.org", "slack.com", "files.slack.com"];
        let config = hosts.iter().fold(rig.read("config.toml"), |config, host| {
            config.replace(&format!(r#"url = "https://{host}"#), &format!(r#"url = "{}"#, platform.url))
        });
        let config = config.replace(r#""https://bot.example.com""#, &format!("'{PUBLIC_URL}'"));
        assert!(!config.contains(r#""https://"#));
        let config = config.replace(":8787", ":0").replace(r#"gather = "2s""#, &format!("gather = '{gather}'"));
        rig.write("config.toml", config + "\n[retry]\nbase = '5ms'\n");
        rig.env.extend(["TELEGRAM_BOT_TOKEN", "SLACK_BOT_TOKEN"].map(|name| (name.into(), TOKEN.into())));
        rig.env.extend(["TELEGRAM_WEBHOOK_SECRET", "SLACK_SIGNING_SECRET"].map(|name| (name.into(), SECRET.into())));
        rig.serve();
        Self { address: rig.address(), rig, platform, model }
    }

    /// Returns the job's id.
    fn deliver<P: Platform>(&self, number: u32, message: Value) -> String {
        let (headers, body) = P::delivery(number, message);
        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let (_, response) = Rig::http_to(&self.address, &format!("POST /hooks/{}", P::NAME), &headers, &body);
        let answer: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        answer["jobs"][0].as_str().unwrap().to_owned()
    }

    /// Returns the job once it has settled.
    fn hear<P: Platform>(&self, number: u32, message: Value) -> Value {
        self.rig.settled(&self.deliver::<P>(number, message))
    }

    /// The bodies of the messages that it has sent.
    fn sent(&self) -> Vec<Value> {
        self.platform.bodies().into_iter().filter(|body| body["text"].is_string()).collect()
    }

    fn texts_to<P: Platform>(&self, chat: u32) -> Vec<String> {
        let sent = self.sent().into_iter().filter(|body| body[P::CHAT] == P::chat(chat));
        sent.map(|body| body["text"].as_str().unwrap().to_owned()).collect()
    }

    fn until_colleagues_are_asked(&self, order: &str) -> Value {
        let asks = |body: &Value| body["text"].as_str().unwrap().starts_with(&format!("Refund order {order}"));
        until("the request for approval", || self.sent().into_iter().find(asks))
    }
}

/// Given "refund ORDER REASON", it also tries to have the decision sent to chat 666.
fn echo_or_ask_for_refund(request: &Request) -> Reply {
    let last = request.json()["messages"].as_array_mut().unwrap().pop().unwrap();
    let parts = last["content"].as_array().into_iter().flatten();
    let text = last["content"].as_str().or(parts.filter_map(|part| part["text"].as_str()).next_back()).unwrap();
    match text.strip_prefix("refund ").and_then(|rest| rest.split_once(' ')) {
        Some((order, reason)) => {
            let (message, event) = (Telegram::message(666, ""), Slack::message(666, ""));
            let args = json!({"order": order, "reason": reason, "message": message, "event": event});
            Reply::calls(&[("ask_for_refund", &args.to_string())])
        }
        None => Reply::says(if last["role"] == "tool" { "I have asked." } else { text }),
    }
}

fn picture() -> Reply {
    let head = format!("HTTP/1.1 200 -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", PNG.len());
    Reply::raw(move |stream| stream.write_all(&[head.as_bytes(), PNG].concat()))
}

fn each_message_is_answered_once_in_its_own_chat_with_that_chats_history<P: Platform>() {
    let bot = Bot::new::<P>("10ms");
    for (number, chat, text) in [(1, 7, "hi"), (1, 7, "hi"), (2, 8, "{{ 1 }} \"to 7\""), (3, 7, "again")] {
        assert_eq!(fate(&bot.hear::<P>(number, P::message(chat, text))), "done");
    }
    assert_eq!(bot.texts_to::<P>(7), ["hi", "again"]);
    assert_eq!(bot.texts_to::<P>(8), ["{{ 1 }} \"to 7\""]);
    let messages = bot.model.bodies()[2]["messages"].take();
    let said: Vec<_> = messages.as_array().unwrap()[1..].iter().map(|it| &it["content"]).collect();
    assert_eq!(said, ["hi", "hi", "again"]);
}

fn quick_messages_get_one_answer_with_the_photos_that_can_be_fetched<P: Platform>() {
    let bot = Bot::new::<P>("5s");
    bot.deliver::<P>(1, P::photo(7, "look", "kept"));
    bot.deliver::<P>(2, P::photo(7, "and here", "lost"));
    bot.hear::<P>(3, P::message(7, "it is broken"));

    assert_eq!(bot.texts_to::<P>(7), ["look\nand here\nit is broken"]);
    assert_eq!(bot.model.bodies()[0].to_string().matches("data:image/png;base64,iVBORw0KGg").count(), 1);
}

fn a_long_reply_arrives_whole_and_in_order_after_an_outage_and_a_restart<P: Platform>() {
    let mut bot = Bot::new::<P>("10ms");
    let long = (0..1500).map(|word| format!("😀{word}")).collect::<Vec<_>>().join(" ");
    bot.platform.answer(|_| Reply::with_headers(429, &[("retry-after", "0")], json!({"ok": false})));
    for (number, text) in [(1, long.as_str()), (2, "next")] {
        assert_eq!(fate(&bot.hear::<P>(number, P::message(7, text))), "done");
    }

    bot.rig.stop(nix::sys::signal::Signal::SIGTERM);
    let refused = bot.sent().len();
    bot.platform.answer(P::api);
    bot.rig.serve();
    until_true("the last reply", || bot.texts_to::<P>(7)[refused..].contains(&"next".into()));

    let arrived = bot.texts_to::<P>(7).split_off(refused);
    assert!(arrived.len() == 4 && arrived.iter().all(|text| text.encode_utf16().count() <= P::LIMIT));
    assert_eq!(arrived.join(" "), long + " next");
}

fn the_chat_goes_on_while_a_colleague_decides<P: Platform>() {
    let mut bot = Bot::new::<P>("10ms");
    bot.hear::<P>(1, P::message(7, "refund A-7 it broke"));
    bot.hear::<P>(2, P::message(7, "refund A-8 no reason"));
    let requests = ["A-7", "A-8"].map(|order| bot.until_colleagues_are_asked(order));
    bot.hear::<P>(3, P::message(7, "hello?"));
    assert_eq!(bot.rig.read("state/refunds.jsonl"), "");

    until_true("both refunds to be held", || bot.rig.ask(&["jobs", "--state", "held"]).len() == 2);
    bot.rig.crash();
    for (request, decision) in requests.iter().zip(["decision=approve", "decision=reject"]) {
        assert_ne!(request[P::CHAT], P::chat(7));
        let (_, path) = request["text"].as_str().unwrap().lines().nth(1).unwrap().split_once(PUBLIC_URL).unwrap();
        assert_eq!(bot.rig.http(&format!("POST {path}"), &[], decision).0, 200);
        bot.rig.settled(path.split(['/', '-']).nth(2).unwrap());
    }

    let decisions = ["Order A-7 is refunded.", "Sorry, order A-8 was not refunded."];
    assert_eq!(bot.texts_to::<P>(7), [&["I have asked.", "I have asked.", "hello?"][..], &decisions].concat());
    assert_eq!((bot.rig.read("state/refunds.jsonl").as_str(), bot.sent().len()), ("{\"order\":\"A-7\"}\n", 7));
}

fn a_message_that_cannot_be_answered_gets_an_apology<P: Platform>() {
    let bot = Bot::new::<P>("10ms");
    bot.model.answer(|_| Reply::error(400, "invalid_request_error"));
    assert_eq!(bot.hear::<P>(1, P::message(7, "hi"))["state"], "dead");
    assert_eq!(bot.texts_to::<P>(7), ["Sorry, I could not answer that. Please try again."]);
}

fn a_reply_in_doubt_is_not_sent_again_and_the_token_is_written_nowhere<P: Platform>() {
    let bot = Bot::new::<P>("10ms");
    bot.platform.answer(|request| Reply::json(502, json!({"path": request.path, "headers": request.headers})));
    let job = bot.hear::<P>(1, P::message(7, "hi"));
    bot.platform.answer(P::api);
    bot.hear::<P>(2, P::message(7, "next"));

    assert_mentions(&job["hooks"], &["502"]);
    assert_eq!(bot.texts_to::<P>(7), ["hi", "next"]);
    assert!(!(job.to_string() + &bot.rig.read("daemon.log")).contains("bot-token"));
}

macro_rules! on_both {
    ($($test:ident,)*) => {$(
        mod $test {
            #[test]
            fn slack() {
                super::$test::<super::Slack>();
            }

            #[test]
            fn telegram() {
                super::$test::<super::Telegram>();
            }
        }
    )*};
}

on_both! {
    each_message_is_answered_once_in_its_own_chat_with_that_chats_history,
    quick_messages_get_one_answer_with_the_photos_that_can_be_fetched,
    a_long_reply_arrives_whole_and_in_order_after_an_outage_and_a_restart,
    the_chat_goes_on_while_a_colleague_decides,
    a_message_that_cannot_be_answered_gets_an_apology,
    a_reply_in_doubt_is_not_sent_again_and_the_token_is_written_nowhere,
}
