//! What a customer's chat needs: replies that are owed, approvals, history, gathering and links to streams.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider, until, until_true};

const REPLIES: &str = "on_done = { tool = 'reply', args = { order = '{{ job.output }}' } }";

/// Keys that follow belong to the agent `a`.
fn config(model: &Mock, tool: &Mock, keys_of_tool: &str) -> String {
    let daemon = "[daemon]\nlisten = '127.0.0.1:0'\ntoken = 't'\n";
    format!(
        "{daemon}{}[tools.reply]\nurl = '{}'\n{keys_of_tool}\n[agents.a]\nmodel = 'p/m'\n",
        provider(model),
        tool.url
    )
}

fn say(rig: &Rig, text: &str) -> Value {
    let id = rig.ask(&["submit", "a", "--thread", "chat", "--input", &json!(text).to_string()]).remove(0)["id"].clone();
    rig.settled(id.as_str().unwrap())
}

fn telegram(rig: &Rig, update: u32, text: &str) {
    let body = json!({"update_id": update, "message": {"chat": {"id": 7}, "from": {"id": 7}, "text": text}});
    assert_eq!(rig.http("POST /hooks/bot", &[("x-telegram-bot-api-secret-token", "s")], &body.to_string()).0, 200);
}

#[test]
fn replies_that_are_owed_delay_no_job_and_go_out_once_and_in_order() {
    let platform = Mock::new(|_| Reply::error(429, "slow_down"));
    let keys = "breaker = false\neffect = 'idempotent'\nretry.attempts = 1";
    let mut rig = Rig::serving(&(config(&Mock::new(Reply::chat), &platform, keys) + REPLIES));
    for text in ["1", "2", "3"] {
        let job = say(&rig, text);
        assert!(fate(&job) == "done" && job["hooks"][0]["courier"].is_string(), "{job}");
    }
    assert_mentions(&rig.run(&["run", "a", "--input", "4", "--thread", "chat"]).stderr, &["on_done:1 was still owed"]);
    rig.crash();
    platform.answer(|_| Reply::json(200, json!({})));
    until_true("the couriers", || rig.ask(&["jobs", "--task", "a.hook", "--state", "done"]).len() == 4);
    let (mut sent, mut ids) = (platform.bodies(), platform.call_ids());
    sent.dedup();
    ids.dedup();
    assert_eq!((sent, ids.len()), (["1", "2", "3", "4"].map(|it| json!({"order": format!("done {it}")})).into(), 4));
}

#[test]
fn a_refused_hook_is_alerted_and_is_signed_anew_when_it_is_sent_again() {
    let (platform, alerts, secret) =
        (Mock::new(|_| Reply::error(403, "blocked")), Mock::tool(), b"a secret of 24 bytes, or");
    let keys = format!("sign = 'whsec_{}'", STANDARD.encode(secret));
    let rig = Rig::serving(&format!(
        "{}{REPLIES}\n[alerts]\nurl = '{}'",
        config(&Mock::new(Reply::chat), &platform, &keys),
        alerts.url
    ));
    let job = say(&rig, "hi");
    alerts.until_asked(1);
    assert_eq!((fate(&job), &alerts.bodies()[0]["kind"]), ("done".into(), &json!("hook_failed")));
    assert_mentions(
        &rig.run(&["show", job["id"].as_str().unwrap()]).stdout,
        &["was not delivered", "blocked", "--not-run"],
    );
    rig.act(&job, &["resolve", "ID", "--not-run"]);
    platform.until_asked(2);
    for request in platform.requests() {
        let signed = format!("{}.{}.", request.headers["webhook-id"], request.headers["webhook-timestamp"]);
        let mac =
            Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap().chain_update(signed).chain_update(&request.body);
        assert_eq!(
            request.headers["webhook-signature"],
            format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
        );
    }
}

#[test]
fn each_approval_has_its_own_alert_and_runs_out() {
    let (model, tool, alerts) = (Mock::new(Reply::chat), Mock::tool(), Mock::tool());
    let config = config(&model, &tool, "approval = true\napproval_timeout = '3s'");
    let rig = Rig::serving(&format!("{config}tools = ['reply']\n[alerts]\nurl = '{}'", alerts.url));
    for id in ["1", "2", "3"].map(|order| rig.submit("a", json!(order))) {
        rig.until_fate(&id, "done");
    }
    alerts.until_asked(3);
    assert_mentions(&model.bodies()[5], &["nobody approved the call in time"]);
    assert_eq!(tool.count(), 0);
}

#[test]
fn the_history_has_the_effect_of_a_job_that_died_until_it_is_reset() {
    let model =
        Mock::counting(|before, request| if before == 1 { Reply::error(400, "bad") } else { Reply::chat(request) });
    let rig = Rig::serving(&(config(&model, &Mock::tool(), "") + "tools = ['reply']\nhistory = 5"));
    assert_eq!([say(&rig, "first"), say(&rig, "second")].map(|job| fate(&job)), ["dead invalid", "done"]);
    let roles = |request: usize| {
        Vec::from_iter(model.bodies()[request]["messages"].as_array().unwrap().iter().map(|it| it["role"].clone()))
    };
    assert_eq!(roles(2), ["user", "assistant", "tool", "assistant", "user"]);
    assert_mentions(
        &rig.run(&["thread", "show", "chat"]).stdout,
        &["dead", r#"reply {"order":"first"} => {"receipt":"first"}"#, "done second"],
    );
    assert_mentions(&rig.fails(1, &["thread", "reset", "chta"]).stderr, &["no thread `chta`"]);
    rig.ask(&["thread", "reset", "chat"]);
    say(&rig, "third");
    assert_eq!((roles(4), rig.ask(&["thread", "show", "chat"]).len()), (vec![json!("user")], 1));
}

#[test]
fn quick_messages_make_one_job_through_a_crash_and_none_counts_twice() {
    let model = Mock::new(Reply::chat);
    let keys = "prompt = '{% for it in job.inputs %}{{ it.message.text }}{% endfor %}, last {{ input.message.text }}'
        [webhooks]\nbot = { verify = 'telegram', secret = 's', run = 'a', gather = '8s' }";
    let mut rig = Rig::serving(&(config(&model, &Mock::tool(), "") + keys));
    [(1, "a"), (2, "b"), (1, "a"), (3, "c"), (2, "b")]
        .into_iter()
        .for_each(|(update, text)| telegram(&rig, update, text));
    rig.crash();
    let job = rig.settled(rig.ask(&["jobs"])[0]["id"].as_str().unwrap());
    telegram(&rig, 3, "c");
    assert_eq!((&job["output"], rig.ask(&["jobs"]).len()), (&json!("done abc, last c"), 1));
}

#[test]
fn a_message_is_a_signal_only_while_a_job_waits_for_it_and_never_for_the_job_that_it_made() {
    let rig = Rig::serving(
        "daemon.listen = '127.0.0.1:0'
         webhooks.bot = { verify = 'telegram', secret = 's', run = 'ask', signal = 'reply:{{ input.message.chat.id }}' }
         [workflows.ask]
         steps = [{ name = 'reply', wait_for = 'reply:{{ input.message.chat.id }}', timeout = '1h' }]
         output = '{{ input.message.text }}? {{ steps.reply.message.text | default(0) }}'",
    );
    telegram(&rig, 1, "sure");
    let id = rig.ask(&["jobs"])[0]["id"].as_str().unwrap().to_owned();
    rig.until_fate(&id, "queued signal");
    [(1, "sure"), (2, "yes"), (2, "yes")].into_iter().for_each(|(update, text)| telegram(&rig, update, text));
    assert_eq!((&rig.settled(&id)["output"], rig.ask(&["jobs"]).len()), (&json!("sure? yes"), 1));
}

#[test]
fn a_stream_url_opens_its_own_stream_from_any_origin_and_nothing_else() {
    let mut rig = Rig::serving(
        &config(&Mock::new(Reply::chat), &Mock::tool(), "")
            .replace("token =", "public_url = 'https://bot.example/r/'\ntoken ="),
    );
    let [(id, path), (other, _)] = ["secret", "other"].map(|text| {
        let body = json!({"task": "a", "input": text, "key": format!("private-{text}")}).to_string();
        let (_, answer) = rig.http("POST /v1/jobs", &[("authorization", "Bearer t")], &body);
        let job: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
        (
            job["id"].as_str().unwrap().to_owned(),
            job["stream_url"].as_str().unwrap().replace("https://bot.example/r", "GET "),
        )
    });
    rig.settled(&id);
    rig.crash();
    let (status, stream) = rig.http(&path, &[], "");
    assert!(status == 200 && !stream.contains("private"), "{stream}");
    assert_mentions(&stream, &["access-control-allow-origin: *", "event: end", "done secret"]);
    assert_eq!([path.replace(&id, &other), path.clone() + "0"].map(|path| rig.http(&path, &[], "").0), [404, 404]);
    let seal = format!("Bearer {}", path.rsplit('/').next().unwrap());
    assert_eq!(rig.http(&format!("GET /v1/jobs/{id}"), &[("authorization", &seal)], "").0, 401);
}

#[test]
fn a_program_is_stopped_while_it_waits_and_its_replay_survives_the_clock() {
    let model = Mock::new(Reply::chat);
    let own = "[programs.own]\ncommand = ['sh', '-e', 'own.sh']\neffect = 'idempotent'\ntools = ['child']\n[tools.child]\ntask = 'a'";
    let rig = Rig::serving(&(config(&model, &Mock::tool(), "") + own));
    rig.write(
        "own.sh",
        r#"echo "$RIENDA_NOW" >> starts
           curl -sf "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" \
               -d '{"model": "m", "messages": [{"role": "user", "content": "It is '"$(date +%FT%T.%N)"'"}]}' > /dev/null
           rienda sleep 10ms
           echo "$(rienda await go --timeout 1h) $(rienda call child --args '{"n": 1}') $(rienda history)""#,
    );
    say(&rig, "earlier");
    let id = rig.ask(&["submit", "own", "--input", "1", "--thread", "chat"])[0]["id"].as_str().unwrap().to_owned();
    rig.until_fate(&id, "queued signal");
    rig.ask(&["signal", "go", "--data", "\"now\""]);
    assert_mentions(
        &rig.until_fate(&id, "done")["output"].as_str().unwrap(),
        &[r#"now done {"n":1} {"inputs":[1]"#, "done earlier"],
    );
    let starts = until("two starts", || Some(rig.read("starts")).filter(|starts| starts.lines().count() >= 2));
    assert_eq!((model.count(), starts.lines().next()), (3, starts.lines().last()));
}

#[test]
fn a_program_that_swallows_its_errors_and_prints_nothing_is_not_done() {
    let own = "[programs.own]\ncommand = ['sh', 'own.sh']\neffect = 'idempotent'\nretry.attempts = 1";
    let rig = Rig::serving(&(config(&Mock::new(|_| Reply::error(400, "bad_schema")), &Mock::tool(), "") + own));
    rig.write("own.sh", r#"curl -sf "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" -d '{"model": "m"}'; exit 0"#);
    let job = rig.outcome("own", json!(1));
    assert_eq!(job["state"], "dead");
    assert_mentions(&job["message"], &["printed nothing", "bad_schema"]);
}
