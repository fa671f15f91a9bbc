use axum::http::HeaderName;

use super::*;

const SIGNED_AT: i64 = 1_800_000_000;

/// A request that was signed by code other than ours.
#[derive(Clone, Copy)]
struct Vector {
    platform: &'static str,
    secret: &'static str,
    /// The signature is the first.
    headers: &'static [(&'static str, &'static str)],
    body: &'static str,
}

/// Made by `slack_sdk` 3.53.0.
const SLACK: Vector = Vector {
    platform: "slack",
    secret: "slack-secret",
    headers: &[
        ("x-slack-signature", "v0=85cb79197e12c7422981f66381841c4edd0b18dd085cbcf39c99ab450eb33569"),
        ("x-slack-request-timestamp", "1800000000"),
    ],
    body: r#"{"text":"señal"}"#,
};

/// Made by `stripe` 17.2.0.
const STRIPE: Vector = Vector {
    platform: "stripe",
    secret: "whsec_stripe",
    headers: &[(
        "stripe-signature",
        "t=1800000000,v1=dfdf82d7483bb03ea5ead09eb68e13e1152a2a0b9d632546d8bd5b6bed755f90",
    )],
    ..SLACK
};

/// Made by `standardwebhooks` 1.4.2.
const STANDARD: Vector = Vector {
    platform: "standard",
    secret: "whsec_cmllbmRhLXRlc3Qtc2VjcmV0LTAwMDAx",
    headers: &[
        ("webhook-signature", "v1,AbJMIZCNK7K36uhBRUDaWiznnKcPyU6cquwQ6/gQKyg="),
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", "1800000000"),
    ],
    ..SLACK
};

/// The example that GitHub publishes.
const GITHUB: Vector = Vector {
    platform: "github",
    secret: "It's a Secret to Everybody",
    headers: &[("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")],
    body: "Hello, World!",
};

/// Meta publishes none, and signs as GitHub does.
const WHATSAPP: Vector = Vector { platform: "whatsapp", ..GITHUB };

const TELEGRAM: Vector = Vector {
    platform: "telegram",
    secret: "bot-secret",
    headers: &[("x-telegram-bot-api-secret-token", "bot-secret")],
    ..SLACK
};

const ALL: [Vector; 6] = [SLACK, STRIPE, STANDARD, GITHUB, WHATSAPP, TELEGRAM];

fn hook(platform: &str, secret: &str, more: &str) -> Result<Hook, String> {
    Hook::new("in", &toml::from_str(&format!("verify = {platform:?}\nsecret = {secret:?}\nrun = 'a'\n{more}")).unwrap())
}

fn header_map(headers: &[(&'static str, &str)]) -> HeaderMap {
    headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
}

impl Vector {
    fn verify_with(self, more: &str, age: i64) -> Result<(), Unverified> {
        let (headers, now) = (header_map(self.headers), Timestamp::from_second(SIGNED_AT + age).unwrap());
        let delivery = Delivery { headers: &headers, body: self.body.as_bytes(), now };
        hook(self.platform, self.secret, more).unwrap().verify(&delivery)
    }

    fn verify(self) -> Result<(), Unverified> {
        self.verify_with("", 0)
    }
}

fn open(platform: &str, more: &str, headers: &[(&'static str, &str)], body: &str) -> Result<Opened, String> {
    let delivery = Delivery { headers: &header_map(headers), body: body.as_bytes(), now: Timestamp::UNIX_EPOCH };
    hook(platform, "secret", more).unwrap().open(&delivery, || "id".to_owned().into())
}

fn jobs(opened: Result<Opened, String>) -> Vec<NewJob> {
    let Opened::Messages(messages) = opened.unwrap() else { panic!("it was taken for a handshake") };
    messages.into_iter().map(|message| message.job).collect()
}

/// Each job as "KEY in THREAD".
fn made(platform: &str, more: &str, body: &Value) -> Vec<String> {
    let describe = |job: NewJob| format!("{} in {}", job.key.unwrap().key, job.thread.as_deref().unwrap_or("none"));
    jobs(open(platform, more, &[("webhook-id", "msg_1")], &body.to_string())).into_iter().map(describe).collect()
}

const NONE: [&str; 0] = [];
const ALWAYS: &str = "when = '{{ true }}'";

#[test]
fn each_platforms_own_signature_is_accepted() {
    ALL.iter().for_each(|vector| assert_eq!(vector.verify(), Ok(()), "{}", vector.platform));
}

#[test]
fn another_secret_another_body_or_no_signature_is_refused() {
    for vector in ALL {
        let mut forged =
            vec![Vector { secret: "b3RoZXI=", ..vector }, Vector { headers: &vector.headers[1..], ..vector }];
        forged.extend((vector.platform != "telegram").then_some(Vector { body: "{}", ..vector }));
        forged.iter().for_each(|it| assert_eq!(it.verify(), Err(Unverified::Signature), "{}", it.platform));
    }
}

#[test]
fn a_signed_time_is_good_for_five_minutes_either_way() {
    for vector in [SLACK, STRIPE, STANDARD] {
        let verdicts = [-301, -300, 300, 301].map(|age| vector.verify_with("", age));
        assert_eq!(verdicts, [Err(Unverified::Stale), Ok(()), Ok(()), Err(Unverified::Stale)], "{}", vector.platform);
    }
}

#[test]
fn both_secrets_hold_during_a_rotation() {
    for vector in ALL {
        let old = format!("old_secret = {:?}", vector.secret);
        assert_eq!(Vector { secret: "b3RoZXI=", ..vector }.verify_with(&old, 0), Ok(()));
        assert_eq!(vector.verify_with("old_secret = 'b3RoZXI='", 0), Ok(()));
    }
}

#[test]
fn one_right_signature_among_several_is_enough() {
    const HEADER: &str = "t=1800000000,v1=00,v0=zz,v1=dfdf82d7483bb03ea5ead09eb68e13e1152a2a0b9d632546d8bd5b6bed755f90";
    assert_eq!(Vector { headers: &[("stripe-signature", HEADER)], ..STRIPE }.verify(), Ok(()));
    let headers = &[
        ("webhook-signature", "v1,AAAA v1a,BBBB v1,AbJMIZCNK7K36uhBRUDaWiznnKcPyU6cquwQ6/gQKyg="),
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", "1800000000"),
    ];
    assert_eq!(Vector { headers, ..STANDARD }.verify(), Ok(()));
}

#[test]
fn a_standard_webhook_may_come_under_svixs_names() {
    let headers = &[("svix-signature", STANDARD.headers[0].1), ("svix-id", "msg_1"), ("svix-timestamp", "1800000000")];
    assert_eq!(Vector { headers: Vec::leak(headers.to_vec()), ..STANDARD }.verify(), Ok(()));
    assert_eq!(jobs(open("standard", "", headers, "{}")).remove(0).key.unwrap().key, "in:msg_1");
}

#[test]
fn an_empty_secret_lets_nobody_in() {
    assert!(hook("stripe", " ", "").is_err());
    assert!(hook("telegram", "", "").is_err());
    assert_eq!(Vector { secret: "whsec_", ..STANDARD }.verify(), Err(Unverified::Secret));
}

fn slack(event_id: &str, changes: Value) -> Value {
    let mut event = json!({"type": "message", "channel": "C1", "user": "U1", "ts": "1.5", "text": "hi"});
    event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"team_id": "T1", "event_id": event_id, "event": event, "authorizations": [{"is_bot": true, "user_id": "UB"}]})
}

#[test]
fn a_slack_message_has_one_key_under_any_event_id_and_its_conversations_thread() {
    let made = |id, changes| made("slack", "", &slack(id, changes));
    assert_eq!(made("Ev1", json!({})), ["in:C1:1.5 in in:T1:C1:1.5"]);
    assert_eq!(made("Ev2", json!({"type": "app_mention"})), ["in:C1:1.5 in in:T1:C1:1.5"]);
    assert_eq!(made("Ev3", json!({"ts": "2.5", "thread_ts": "1.5"})), ["in:C1:2.5 in in:T1:C1:1.5"]);
    assert_eq!(made("Ev4", json!({"channel": "D1", "channel_type": "im"})), ["in:D1:1.5 in in:T1:D1"]);
}

#[test]
fn when_can_ask_for_slacks_notices_but_never_for_a_bots_messages() {
    let edit =
        slack("Ev1", json!({"subtype": "message_changed", "ts": "3.5", "message": {"ts": "2.5", "thread_ts": "1.5"}}));
    assert_eq!(made("slack", "", &edit), NONE);
    assert_eq!(made("slack", ALWAYS, &edit), ["in:Ev1 in in:T1:C1:1.5"]);
    for own in [json!({"user": "UB"}), json!({"bot_id": "B1"}), json!({"message": {"subtype": "bot_message"}})] {
        assert_eq!(made("slack", ALWAYS, &slack("Ev1", own)), NONE);
    }
}

#[test]
fn a_telegram_message_from_a_person_is_a_job_in_its_chat_or_topic() {
    let made = |update: Value| made("telegram", "", &update);
    let message = json!({"chat": {"id": -100}, "message_thread_id": 3, "text": "hi"});
    assert_eq!(made(json!({"update_id": 7, "message": message})), ["in:7 in in:-100"]);
    assert_eq!(made(json!({"update_id": 7, "edited_message": message})), NONE);
    let in_topic = json!({"chat": {"id": -100}, "message_thread_id": 3, "is_topic_message": true, "photo": []});
    assert_eq!(made(json!({"update_id": 7, "message": in_topic})), ["in:7 in in:-100:3"]);
    assert_eq!(made(json!({"update_id": 7, "message": {"from": {"is_bot": true}, "text": "hi"}})), NONE);
    assert_eq!(made(json!({"update_id": 7, "message": {"chat": {"id": 1}, "new_chat_members": []}})), NONE);
}

#[test]
fn an_anonymous_telegram_admin_is_a_person_and_a_copy_of_a_channels_post_is_not() {
    let mut message = json!({"chat": {"id": -1}, "sender_chat": {"id": -1}, "from": {"is_bot": true}, "text": "hi"});
    assert_eq!(made("telegram", "", &json!({"update_id": 7, "message": message})), ["in:7 in in:-1"]);
    message["is_automatic_forward"] = true.into();
    assert_eq!(made("telegram", "", &json!({"update_id": 7, "message": message})), NONE);
}

fn whatsapp(values: &[Value]) -> Value {
    let entries: Vec<_> = values.iter().map(|value| json!({"id": "E", "changes": [{"value": value}]})).collect();
    json!({"object": "whatsapp_business_account", "entry": entries})
}

#[test]
fn each_whatsapp_message_is_a_job_that_sees_nobody_elses() {
    let (metadata, message) = (json!({"phone_number_id": "P"}), |id, from| json!({"id": id, "from": from}));
    let body = whatsapp(&[
        json!({"metadata": metadata, "contacts": [{"wa_id": "1"}, {"wa_id": "2"}], "statuses": [{"id": "s"}],
               "messages": [message("a", "1"), message("b", "2")]}),
        json!({"metadata": metadata, "messages": [message("c", "1"), {"id": "d", "type": "reaction"}]}),
    ]);
    assert_eq!(made("whatsapp", "", &body), ["in:a in in:P:1", "in:b in in:P:2", "in:c in in:P:1"]);
    let second = &jobs(open("whatsapp", "", &[], &body.to_string()))[1];
    let alone = json!({"metadata": metadata, "contacts": [{"wa_id": "2"}], "messages": [message("b", "2")]});
    assert_eq!(json::parse_or_text(&second.input), whatsapp(&[alone]));
    assert_eq!(made("whatsapp", ALWAYS, &whatsapp(&[json!({"statuses": [{"id": "a", "status": "read"}]})])), NONE);
}

#[test]
fn a_whatsapp_group_has_a_thread_apart_from_its_members() {
    let messages = json!([{"id": "a", "from": "1", "group_id": "G"}, {"id": "b", "from": "1"}]);
    let body = whatsapp(&[json!({"metadata": {"phone_number_id": "P"}, "messages": messages})]);
    assert_eq!(made("whatsapp", "", &body), ["in:a in in:P:G", "in:b in in:P:1"]);
}

#[test]
fn a_whatsapp_user_keeps_their_own_thread_with_or_without_a_phone_number() {
    let message = |id, from, user| json!({"id": id, "from": from, "from_user_id": user});
    let body = whatsapp(&[json!({
        "metadata": {"phone_number_id": "P"},
        "contacts": [{"wa_id": "", "user_id": "ES.1"}, {"wa_id": "", "user_id": "ES.2"}],
        "messages": [message("a", "", "ES.1"), message("b", "", "ES.2"), message("c", "34600", "ES.1")],
    })]);
    assert_eq!(made("whatsapp", "", &body), ["in:a in in:P:ES.1", "in:b in in:P:ES.2", "in:c in in:P:ES.1"]);
    assert!(!jobs(open("whatsapp", "", &[], &body.to_string()))[0].input.contains("ES.2"));
}

#[test]
fn editing_or_deleting_a_whatsapp_message_makes_a_job_only_if_when_asks() {
    let body = whatsapp(&[json!({"messages": [{"id": "a", "type": "edit"}, {"id": "b", "type": "revoke"}]})]);
    assert_eq!([made("whatsapp", "", &body).len(), made("whatsapp", ALWAYS, &body).len()], [0, 2]);
}

#[test]
fn a_github_event_is_known_by_its_signed_body_in_json_or_in_a_form() {
    let body = r#"{"repository": {"full_name": "o/r"}, "pull_request": {"number": 4}}"#;
    let job = |delivery| jobs(open("github", "", &[("x-github-delivery", delivery)], body)).remove(0);
    assert_eq!(job("1").key.unwrap().key, job("2").key.unwrap().key);
    assert_eq!(job("1").thread.unwrap(), "in:o/r:4");
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", body).finish();
    let from_form = jobs(open("github", "", &[("content-type", "application/x-www-form-urlencoded")], &form));
    assert_eq!(from_form[0].input, job("1").input);
    assert!(jobs(open("github", ALWAYS, &[("x-github-event", "ping")], body)).is_empty());
    assert_eq!(made("github", "", &json!({"sender": {"type": "Bot"}})), NONE);
}

#[test]
fn stripe_and_standard_events_are_known_by_their_ids() {
    let event = |customer: Value| json!({"id": "evt_1", "data": {"object": {"id": "ch_1", "customer": customer}}});
    assert_eq!(made("stripe", "", &event("cus_1".into())), ["in:evt_1 in in:cus_1"]);
    assert_eq!(made("stripe", "", &event(Value::Null)), ["in:evt_1 in in:ch_1"]);
    let thin = |kind| json!({"id": "evt_2", "type": kind, "related_object": {"id": "acct_1"}});
    assert_eq!(made("stripe", "", &thin("v2.core.account.updated")), ["in:evt_2 in in:acct_1"]);
    assert_eq!(made("stripe", ALWAYS, &thin("v2.core.event_destination.ping")), NONE);
    assert_eq!(made("standard", "", &json!({})), ["in:msg_1 in none"]);
}

#[test]
fn templates_replace_the_defaults_where_they_give_a_value() {
    let own = "key = '{{ input.order }}'\nthread = '{{ input.user }}'";
    assert_eq!(made("standard", own, &json!({"order": 7, "user": "ana"})), ["7 in ana"]);
    assert_eq!(made("standard", own, &json!({})), ["in:msg_1 in none"]);
    assert_eq!(made("standard", own, &json!({"order": null, "user": null})), ["in:msg_1 in none"]);
    assert_eq!(made("stripe", "thread = ''", &json!({"id": "e", "data": {"object": {"id": "x"}}})), ["in:e in none"]);

    let when = r#"when = "{{ input.type == 'paid' and headers['webhook-id'] == 'msg_1' }}""#;
    let counts = [json!({"type": "paid"}), json!({"type": "x"}), json!({})].map(|it| made("standard", when, &it).len());
    assert_eq!(counts, [1, 0, 0]);
}

#[test]
fn a_key_that_is_too_long_is_shortened_and_stays_its_own() {
    let key = |end: &str| made("standard", "key = '{{ input }}'", &json!("\n".repeat(600) + end)).remove(0);
    assert_eq!(check_name("key", &key("a")), Ok(()));
    assert_ne!(key("a"), key("b"));
}

#[test]
fn no_shape_of_body_is_a_crash() {
    for vector in ALL {
        for body in ["null", "[]", "7", r#"{"entry": [{"changes": [{"value": {"messages": [7]}}, 7]}], "event": 7}"#] {
            assert!(open(vector.platform, ALWAYS, &[], body).is_ok());
        }
        for body in [String::new(), "{".into(), "[".repeat(65) + &"]".repeat(65)] {
            assert!(open(vector.platform, "", &[], &body).is_err());
        }
    }
}
