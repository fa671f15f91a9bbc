//! Clients, fair shares and equal models.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::money::{AGENT, PRICE, until_spent};
use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, provider, until, until_true};

/// Each client's token is its name. Keys that follow belong to `shop`.
fn config(model: &Mock, provider_keys: &str, shop_keys: &str) -> String {
    format!(
        "daemon = {{ listen = '127.0.0.1:0', token = 'daemon' }}
         clients.desk = {{ token = 'desk', tasks = '*', providers = ['p'] }}
         clients.boss = {{ token = 'boss', operator = true }}
         {}{PRICE}{provider_keys}
         {AGENT}history = 5
         [agents.private]\nmodel = 'p/m'
         [clients.shop]\ntoken = 'shop'\ntasks = ['a']\n{shop_keys}",
        provider(model)
    )
}

fn call(rig: &Rig, token: &str, request: &str, body: Value) -> (u16, Value) {
    let (status, rest) = rig.http(request, &[("authorization", &format!("Bearer {token}"))], &body.to_string());
    (status, serde_json::from_str(rest.split_once("\r\n\r\n").unwrap().1).unwrap_or_default())
}

fn submit(rig: &Rig, token: &str, mut job: Value) -> String {
    job["task"] = "a".into();
    call(rig, token, "POST /v1/jobs", job).1["id"].as_str().unwrap().to_owned()
}

/// The status, and the lines that follow it, which may never end.
fn open(address: &str, token: &str, request: &str) -> (u16, impl Iterator<Item = String> + use<>) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request} HTTP/1.0\r\nauthorization: Bearer {token}\r\ncontent-length: 0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    (lines.next().unwrap()[9..12].parse().unwrap(), lines)
}

fn prompts(model: &Mock) -> Vec<String> {
    let last =
        |body: &Value| body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned();
    model.bodies().iter().map(last).collect()
}

#[test]
fn every_route_lets_in_those_that_its_table_names_and_nobody_else() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), "", ""));
    let (address, job) = (rig.address(), submit(&rig, "shop", json!({"input": "x"})));
    rig.settled(&job);
    rig.write("rows.jsonl", "\"x\"");
    rig.ask(&["run", "a", "--file", "rows.jsonl", "--batch", "close"]);
    let file = call(&rig, "shop", "POST /v1/files", json!("bytes")).1["$file"].as_str().unwrap().to_owned();
    let (_, table) = include_str!("../docs/http-api.md").split_once("| Access |").unwrap();
    for row in table.lines().skip(2).take_while(|line| line.starts_with('|')).map(|row| Vec::from_iter(row.split('|')))
    {
        for route in row[3].split('`').skip(1).step_by(2) {
            // How each of these is refused, or 0 where it is let in.
            let callers = ["wrong", "desk", "shop", "daemon", "boss"];
            let expected = match (row[1].trim(), route) {
                // No token makes up for a wrong seal.
                ("Anyone", "/v1/streams/{id}/{seal}" | "/decide/{link}") | ("Socket", _) => [404; 5],
                // It is for browsers, which name a host.
                ("Anyone", "/v1/session") => continue,
                ("Anyone", _) => [0; 5],
                ("Key", "/gateway/{*path}") => [401, 0, 403, 0, 403],
                ("Key", _) => [401; 5],
                ("Owner", _) | ("Client", "/v1/files/{id}") => [401, 404, 0, 0, 0],
                ("Client", _) => [401, 0, 0, 0, 0],
                ("Overseer", _) => [401, 403, 403, 0, 0],
                ("Operator", _) => [404, 404, 404, 404, 0],
                other => panic!("{other:?} is not known"),
            };
            let path = route.replace("{id}", if route.contains("files") { &file } else { &job });
            let path = path.replace("{name}/{action}", "p/resume").replace("{*path}", "p/chat/completions");
            let path = path.replace("{*file}", "index.html").replace("batches/{name}", "batches/close");
            for method in ["GET", "POST"].into_iter().filter(|it| *it == "POST" || !route.contains("gateway")) {
                let statuses = callers.map(|token| open(&address, token, &format!("{method} {path}")).0);
                let refused =
                    |status| if [401, 403, 404].contains(&status) && !route.contains("hooks") { status } else { 0 };
                assert!(statuses[4] == 405 || statuses.map(refused) == expected, "{method} {route}: {statuses:?}");
            }
        }
    }
}

#[test]
fn a_clients_keys_threads_lists_and_events_are_its_own() {
    let model = Mock::new(Reply::chat);
    let rig = Rig::serving(&config(&model, "", ""));
    let (_, events) = open(&rig.address(), "shop", "GET /v1/events");
    let same = |input| json!({"key": "k", "thread": "t", "input": input});
    let [desk, own, shop] = [("desk", "secret"), ("daemon", "own"), ("shop", "hello")]
        .map(|(token, input)| rig.settled(&submit(&rig, token, same(input))));
    assert_eq!((&shop["key"], &shop["thread"], &shop["client"]), (&json!("k"), &json!("t"), &json!("shop")));
    assert!(model.bodies().iter().all(|body| body["messages"].as_array().unwrap().len() == 1));
    assert_eq!(submit(&rig, "shop", same("hello")), shop["id"]);
    let (status, clash) = call(&rig, "shop", "POST /v1/jobs", json!({"task": "a", "key": "k", "input": "other"}));
    assert!(status == 422 && clash.to_string().contains("the key `k`"), "{clash}");

    let listed = |token, query| {
        let page = call(&rig, token, &format!("GET /v1/jobs?{query}"), json!({})).1;
        Vec::from_iter(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].clone()))
    };
    assert_eq!(
        [listed("shop", "client=desk"), listed("shop", "thread=t")],
        [[shop["id"].clone()], [shop["id"].clone()]]
    );
    assert_eq!(
        [listed("boss", "client=desk&thread=t"), listed("daemon", "thread=t")],
        [[desk["id"].clone()], [own["id"].clone()]]
    );
    let first = events.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok()).next();
    assert_eq!(first.unwrap()["job"], shop["id"]);

    for denied in [json!({"task": "private", "input": 1}), json!({"task": "a", "input": 1, "model": "p/m"})] {
        assert_eq!(call(&rig, "shop", "POST /v1/jobs", denied).0, 403);
    }
    assert_eq!(call(&rig, "desk", "POST /gateway/p/batches", json!({})).0, 403);
}

#[test]
fn another_clients_file_in_an_input_reaches_no_model() {
    let model = Mock::new(|_| Reply::says("read"));
    let rig = Rig::serving(&config(&model, "", "").replace("history = 5", "attach = '{{ input.notes }}'"));
    let file = call(&rig, "shop", "POST /v1/files?name=notes.txt", json!("the recipe")).1;
    for (token, fate) in [("shop", "done"), ("desk", "dead invalid")] {
        rig.until_fate(&submit(&rig, token, json!({"input": {"notes": file}})), fate);
    }
    assert_eq!(model.count(), 1);
    assert_mentions(&model.bodies()[0].to_string(), &["the recipe"]);
}

#[test]
fn a_webhook_makes_its_clients_jobs_and_signals_and_a_child_is_its_parents_client() {
    let hook = |name, keys| format!("[webhooks.{name}]\nverify = 'telegram'\nsecret = 's'\n{keys}\n");
    let rest = [
        hook("start", "client = 'desk'\nrun = 'w'"),
        hook("theirs", "client = 'shop'\nsignal = 'go'"),
        hook("ours", "client = 'desk'\nsignal = 'go'"),
        "[tools.child]\ntask = 'a'\n[workflows.w]\n".into(),
        "steps = [{ name = 'c', tool = 'child' }, { name = 's', wait_for = 'go', timeout = '1h' }]".into(),
    ];
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), "", &rest.concat()));
    let deliver = |name: &str| {
        let update = json!({"update_id": 1, "message": {"message_id": 1, "chat": {"id": 7}, "text": name}});
        let secret = [("x-telegram-bot-api-secret-token", "s")];
        assert_eq!(rig.http(&format!("POST /hooks/{name}"), &secret, &update.to_string()).0, 200);
    };
    ["start", "theirs", "ours"].into_iter().for_each(deliver);
    let jobs = until("the job and its child", || {
        Some(rig.ask(&["jobs", "--client", "desk", "--state", "done"])).filter(|jobs| jobs.len() == 2)
    });
    assert_eq!(jobs[0]["output"]["message"]["text"], "ours");
}

#[test]
fn tokens_change_on_reload_and_no_two_callers_share_one() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), "", ""));
    let (_, mut events) = open(&rig.address(), "shop", "GET /v1/events");
    rig.reconfigure("token = 'shop'", "token = 'new'");
    assert_eq!(["shop", "new"].map(|token| call(&rig, token, "GET /v1/jobs", json!({})).0), [401, 200]);
    submit(&rig, "new", json!({"input": "x"}));
    assert!(!events.any(|line| line.starts_with("data")), "a stream outlasted its token");

    for (other, words) in
        [("desk", "the client `desk` and the client `shop`"), ("daemon", "[daemon] and the client `shop`")]
    {
        let mut rig = Rig::new(&rig.read("config.toml").replace("'new'", "'${SHOP}'"));
        rig.env.insert("SHOP".into(), other.into());
        assert_mentions(&rig.fails(2, &["check"]).stderr, &[words]);
    }
}

#[test]
fn a_client_at_the_end_of_its_budget_stops_no_other() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), "", "budget.month = 0.1\nproviders = '*'"));
    rig.until_fate(&submit(&rig, "shop", json!({"input": "x"})), "done");
    rig.until_fate(&submit(&rig, "shop", json!({"input": "y"})), "queued budget");
    rig.until_fate(&submit(&rig, "desk", json!({"input": "z"})), "done");
    let chat = json!({"model": "m", "max_tokens": 6, "messages": [{"role": "user", "content": "hi"}]});
    assert_eq!(
        ["shop", "desk"].map(|it| call(&rig, it, "POST /gateway/p/chat/completions", chat.clone()).0),
        [429, 200]
    );
    until_spent(&rig, 0.05);
    let expected = json!([{"name": "desk", "cost": 0.1}, {"name": "shop", "cost": 0.05}]);
    until_true("the report", || rig.ask(&["report", "--by", "client"])[0]["rows"] == expected);
}

#[test]
fn a_client_at_its_own_limit_leaves_the_lane_to_others() {
    let model = Mock::new(Reply::chat);
    let rig = Rig::serving(&config(&model, "limits.concurrency = 1", "limits.rpm = 1"));
    (0..6).for_each(|_| drop(submit(&rig, "shop", json!({"input": "shop"}))));
    (0..6).for_each(|_| drop(rig.settled(&submit(&rig, "desk", json!({"input": "desk"})))));
    assert!(prompts(&model).iter().filter(|it| *it == "shop").count() <= 2, "{:?}", prompts(&model));
}

#[test]
fn a_lanes_room_goes_in_turn_to_each_client_and_each_batch() {
    let latch = Latch::default();
    let model = Mock::new(latch.before(Reply::chat));
    let rig = Rig::serving(&config(&model, "limits.concurrency = 1", ""));
    for batch in ["first", "second"] {
        rig.write("rows.jsonl", format!("\"{batch}\"\n").repeat(30));
        rig.ask(&["submit", "a", "--file", "rows.jsonl"]);
    }
    (0..8).for_each(|_| drop(submit(&rig, "shop", json!({"input": "shop"}))));
    rig.submit("a", json!("lone"));
    latch.open();
    let order = until("some requests", || Some(prompts(&model)).filter(|order| order.len() >= 20));
    let counts = ["shop", "lone", "second"].map(|who| order[..20].iter().filter(|it| *it == who).count());
    assert!(counts[..2] == [8, 1] && (4..=6).contains(&counts[2]), "{order:?}");
}

#[test]
fn equal_models_share_the_work_by_their_room_and_a_job_stays_with_its_own() {
    let latch = Latch::default();
    let (stuck, quick) = (Mock::new(latch.before(Reply::chat)), Mock::new(Reply::chat));
    let rig = Rig::serving(&format!(
        "{}limits.concurrency = 1\n[providers.q]\napi = 'openai'\nbase_url = '{}'\nramp = false\nlimits.concurrency = 1
         [tools.t]\nurl = '{}'\n[agents.a]\nmodel = ['p/m', 'q/m']\ntools = ['t']",
        provider(&stuck),
        quick.url,
        Mock::tool().url
    ));
    rig.write("rows.jsonl", (0..20).map(|row| format!("\"{row}\"\n")).collect::<String>());
    rig.ask(&["submit", "a", "--file", "rows.jsonl"]);
    quick.until_asked(36);
    latch.open();
    let jobs = until("all to be done", || Some(rig.ask(&["jobs", "--state", "done"])).filter(|jobs| jobs.len() == 20));
    assert!(jobs.iter().all(|job| job["fallback_from"].is_null()));
    assert!(stuck.count() >= 2 && prompts(&stuck).len() == 2 * jobs.iter().filter(|job| job["model"] == "p/m").count());

    rig.ask(&["provider", "pause", "q"]);
    assert!((0..4).all(|_| rig.outcome("a", json!("x"))["model"] == "p/m"));
}
