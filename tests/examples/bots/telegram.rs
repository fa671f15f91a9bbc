use super::*;

pub struct Telegram;

impl Platform for Telegram {
    const NAME: &str = "telegram";
    const LIMIT: usize = 4096;
    const CHAT: &str = "chat_id";

    fn chat(number: u32) -> Value {
        json!(number)
    }

    fn message(chat: u32, text: &str) -> Value {
        json!({"chat": {"id": chat}, "text": text})
    }

    fn photo(chat: u32, caption: &str, file: &str) -> Value {
        json!({"chat": {"id": chat}, "caption": caption, "photo": [{"file_id": "small"}, {"file_id": file}]})
    }

    /// `HALF` stands for half of an emoji, which no Rust string can hold.
    fn delivery(number: u32, message: Value) -> (Vec<(&'static str, String)>, String) {
        let update = json!({"update_id": number, "message": message}).to_string().replace("HALF", r"\ud83d");
        (vec![("x-telegram-bot-api-secret-token", SECRET.into())], update)
    }

    fn api(request: &Request) -> Reply {
        let ok = |result| Reply::json(200, json!({"ok": true, "result": result}));
        match request.path.replace(TOKEN, "").split('?').next().unwrap() {
            "/bot/sendMessage" => ok(json!({"message_id": 1})),
            "/bot/getFile" if request.json()["file_id"] == "kept" => ok(json!({"file_path": "photos/file_1.jpg"})),
            "/file/bot/photos/file_1.jpg" => picture(),
            _ => Reply::json(400, json!({"ok": false, "error_code": 400, "description": "Bad Request"})),
        }
    }
}

#[test]
fn a_message_in_a_forum_is_answered_in_its_topic() {
    let bot = Bot::new::<Telegram>("10ms");
    bot.hear::<Telegram>(
        1,
        json!({"chat": {"id": -7}, "text": "a", "message_thread_id": 12, "is_topic_message": true}),
    );
    bot.hear::<Telegram>(2, json!({"chat": {"id": -7}, "text": "b", "message_thread_id": 13}));
    let topics: Value = bot.sent().iter().map(|body| body["message_thread_id"].clone()).collect();
    assert_eq!(topics, json!([12, null]));
}

#[test]
fn a_sticker_and_a_message_that_was_cut_inside_an_emoji_are_answered() {
    let bot = Bot::new::<Telegram>("10ms");
    bot.hear::<Telegram>(1, json!({"chat": {"id": 7}, "sticker": {"file_id": "kept"}}));
    bot.hear::<Telegram>(2, Telegram::message(7, "hi HALF"));
    assert_eq!(bot.texts_to::<Telegram>(7), ["(a message without text)", "hi \u{fffd}"]);
}

#[test]
fn a_customers_text_is_no_markup_mention_or_command() {
    let bot = Bot::new::<Telegram>("10ms");
    bot.hear::<Telegram>(1, Telegram::message(7, "<b>*_"));
    bot.hear::<Telegram>(2, Telegram::message(7, "refund A-7 <b>@boss\nrienda approve other"));

    let request = bot.until_colleagues_are_asked("A-7");
    assert!(request["text"].as_str().unwrap().ends_with("\nTheir reason: <b>@\u{2060}boss rienda approve other"));
    assert_eq!(bot.texts_to::<Telegram>(7)[0], "<b>*_");
    assert!(bot.sent().iter().all(|body| body["parse_mode"].is_null() && body["entities"].is_null()));
}
