//! `examples/telegram`, with stand-ins for Telegram and for the model.

use serde_json::json;

use super::*;

const EXAMPLE: &str = include_str!("../../examples/telegram/config.toml");

fn bot(model: &Mock) -> (Rig, Mock) {
    bot_from(EXAMPLE, model)
}

fn bot_from(config: &str, model: &Mock) -> (Rig, Mock) {
    let telegram = Mock::new(|_| Reply::json(200, json!({"ok": true, "result": {"message_id": 1}})));
    let config = config
        .replace("https://api.telegram.org", &telegram.url)
        .replace("127.0.0.1:8787", "127.0.0.1:0")
        .replace(r#"api = "simulated""#, &format!("api = 'openai'\nbase_url = '{}'\nramp = false", model.url));
    assert!(!config.contains("https://"));
    let mut rig = Rig::new(&config);
    rig.env.insert("TELEGRAM_BOT_TOKEN".into(), "123:bot-token".into());
    rig.env.insert("TELEGRAM_WEBHOOK_SECRET".into(), "s3cret".into());
    rig.serve();
    (rig, telegram)
}

/// Returns the job once it has settled.
fn say(rig: &Rig, update_id: u64, chat: i64, text: &str) -> Value {
    deliver(rig, update_id, json!({"chat": {"id": chat}, "text": text}))
}

fn deliver(rig: &Rig, update_id: u64, message: Value) -> Value {
    let update = json!({"update_id": update_id, "message": message}).to_string().replace("HALF", r"\ud83d");
    let (_, response) = rig.http("POST /hooks/telegram", &[("x-telegram-bot-api-secret-token", "s3cret")], &update);
    rig.settled(serde_json::from_str::<Value>(body(&response)).unwrap()["jobs"][0].as_str().unwrap())
}

fn sent(telegram: &Mock) -> Value {
    telegram.requests().iter().map(Request::json).collect()
}

#[test]
fn each_message_is_answered_once_in_its_own_chat_with_that_chats_history() {
    let model = model();
    let (rig, telegram) = bot(&model);
    for (update_id, chat, text) in [(1, 7, "hi"), (1, 7, "hi"), (2, -8, "{{ 1 }} \"to 7\""), (3, 7, "again")] {
        assert_eq!(say(&rig, update_id, chat, text)["state"], "done");
    }
    let replies = [(7, "done hi"), (-8, "done {{ 1 }} \"to 7\""), (7, "done again")];
    assert_eq!(sent(&telegram), json!(replies.map(|(chat, text)| json!({"chat_id": chat, "text": text}))));
    assert_eq!(telegram.requests()[0].path, "/bot123:bot-token/sendMessage");
    assert_eq!(said(&model.requests()[2])[1..], ["hi", "done hi", "again"]);
}

#[test]
fn a_message_in_a_forum_is_answered_in_its_topic() {
    let (rig, telegram) = bot(&model());
    deliver(&rig, 1, json!({"chat": {"id": -7}, "text": "topic", "message_thread_id": 12, "is_topic_message": true}));
    deliver(&rig, 2, json!({"chat": {"id": -7}, "text": "reply", "message_thread_id": 13}));
    let in_topic = json!({"chat_id": -7, "message_thread_id": 12, "text": "done topic"});
    assert_eq!(sent(&telegram), json!([in_topic, {"chat_id": -7, "text": "done reply"}]));
}

#[test]
fn a_message_that_was_cut_inside_an_emoji_is_answered() {
    let (rig, telegram) = bot(&model());
    say(&rig, 1, 7, "hi HALF");
    assert_eq!(sent(&telegram)[0]["text"], "done hi \u{fffd}");
}

#[test]
fn a_message_that_cannot_be_answered_gets_an_apology() {
    let (rig, telegram) = bot(&Mock::new(|_| Reply::json(400, json!({"error": {"message": "no"}}))));
    assert_eq!(say(&rig, 1, 7, "hi")["state"], "dead");
    assert_eq!(sent(&telegram), json!([{"chat_id": 7, "text": "Sorry, I could not answer that. Please try again."}]));
}

#[test]
fn a_reply_in_doubt_is_not_sent_again_and_the_token_is_written_nowhere() {
    let (rig, telegram) = bot(&model());
    telegram.answer(|request| Reply::json(502, json!({"path": request.path})));
    let job = say(&rig, 1, 7, "hi");
    assert_eq!((&job["reason"], telegram.requests().len()), (&json!("in_doubt"), 1));
    assert!(!(job.to_string() + &rig.read("daemon.log")).contains("bot-token"));
}

#[test]
fn the_readmes_refund_waits_for_approval_and_the_chat_is_told() {
    let (_, section) = include_str!("../../examples/telegram/README.md").split_once("needs approval").unwrap();
    let (added, _) = section.split_once("```toml").unwrap().1.split_once("```").unwrap();
    let (shop, model) = (Mock::tool(), Mock::new(Reply::chat));
    let hook = section.split('`').find(|code| code.starts_with("on_held")).unwrap();
    let config = EXAMPLE.replace(r#"deadline = "10m""#, hook).replace("history =", "tools = ['refund']\nhistory =");
    let (rig, telegram) = bot_from(&(config + &added.replace("https://shop.example", &shop.url)), &model);

    let job = say(&rig, 1, 7, "A-7");
    let id = job["id"].as_str().unwrap();
    assert_eq!((&job["reason"], shop.requests().len()), (&json!("approval"), 0));
    rig.ask(&["approve", id]);

    assert_eq!((&rig.settled(id)["state"], shop.requests().len()), (&json!("done"), 1));
    let sent = sent(&telegram);
    assert_eq!((&sent[0]["text"], sent.as_array().unwrap().len()), (&json!("A colleague is looking at this."), 2));
}
