//! Who gets into the console, and what cannot run in it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Answer, call, config, entry, holding, id, on_both_stores};
use crate::support::{Mock, Rig, assert_mentions};

/// The console's page, at one address.
struct Browser {
    address: String,
    cookie: String,
}

impl Browser {
    fn at(address: &str) -> Self {
        Self { address: address.to_owned(), cookie: String::new() }
    }

    /// Also returns the link's ticket.
    fn by_link(rig: &Rig) -> (Self, Value) {
        let url = rig.ask(&["console"])[0]["local_url"].as_str().unwrap().to_owned();
        let (address, ticket) = url.strip_prefix("http://").unwrap().split_once("/console/#ticket=").unwrap();
        let (mut browser, ticket) = (Self::at(address), json!({"ticket": ticket}));
        assert_eq!(browser.sign_in(&ticket).status, 200);
        (browser, ticket)
    }

    fn sign_in(&mut self, proof: &Value) -> Answer {
        let answer = self.send("POST /v1/session", proof);
        self.cookie = answer.header("set-cookie").split(';').next().unwrap().to_owned();
        answer
    }

    fn send(&self, request: &str, body: &Value) -> Answer {
        self.send_as(&self.address, &format!("http://{}", self.address), request, body)
    }

    fn send_as(&self, host: &str, origin: &str, request: &str, body: &Value) -> Answer {
        let cookies = format!("theme=dark; rienda-another=store; {}", self.cookie);
        Answer::to(
            &self.address,
            request,
            &[("host", host), ("origin", origin), ("cookie", &cookies)],
            &body.to_string(),
        )
    }

    fn status(&self) -> u16 {
        self.send("GET /v1/status", &Value::Null).status
    }
}

#[test]
fn a_link_needs_no_listen_and_signs_one_browser_in_once() {
    let rig = Rig::serving("");
    let (browser, ticket) = Browser::by_link(&rig);
    assert_eq!(browser.status(), 200);
    assert_eq!(browser.send("POST /v1/console", &Value::Null).status, 404, "a session made a further link");

    let mut second = Browser::at(&browser.address);
    let refusal = second.sign_in(&ticket);
    assert_eq!((refusal.status, second.send("GET /v1/jobs", &Value::Null).status), (401, 401));
    assert_mentions(&refusal.body, &["has been used", "rienda console"]);
    assert_eq!(Browser::by_link(&rig).0.address, browser.address);
    for secret in [ticket["ticket"].as_str().unwrap(), browser.cookie.split_once('=').unwrap().1] {
        assert_eq!(holding(&rig, secret), [""; 0]);
    }
}

#[test]
fn a_session_outlasts_a_restart_and_ends_with_a_sign_out_or_a_new_token() {
    on_both_stores(|store| {
        let mut rig = Rig::serving(&config(&Mock::tool(), store, ""));
        let ((mut by_link, _), mut by_token) = (Browser::by_link(&rig), Browser::at(&rig.address()));
        let refusals = ["wrong", "shop", "daemon"].map(|token| by_token.sign_in(&json!({"token": token})).status);
        assert_eq!(refusals, [401, 403, 403]);
        let answer = by_token.sign_in(&json!({"token": "boss"}));
        assert_mentions(answer.header("set-cookie"), &["HttpOnly", "SameSite=Strict"]);
        assert_eq!(answer.json(), json!({"signed_in": true, "client": "boss", "takes_tokens": true}));

        rig.crash();
        (by_link.address, by_token.address) = (rig.address(), rig.address());
        assert_eq!([by_link.status(), by_token.status()], [200, 200]);
        rig.reconfigure("token = 'boss'", "token = 'new'");
        assert_eq!([by_link.status(), by_token.status()], [200, 401]);
        assert_eq!(by_link.send("DELETE /v1/session", &Value::Null).json()["signed_in"], false);
        assert_eq!(by_link.status(), 401, "a copy of the cookie still works");
    });
}

#[test]
fn a_change_from_another_origin_or_under_a_foreign_host_is_refused() {
    let rig = Rig::serving(&config(&Mock::tool(), "public_url = 'https://ops.example/rienda'", ""));
    let ((browser, _), drain) = (Browser::by_link(&rig), json!({"draining": true}));
    for (host, origin) in [
        (&*browser.address, "https://other.example"),
        (&browser.address, "http://127.0.0.1:1"),
        (&browser.address, "null"),
        ("other.example", "http://other.example"),
    ] {
        for (request, body) in [("POST /v1/drain", &drain), ("POST /v1/session", &json!({"token": "boss"}))] {
            assert_eq!(browser.send_as(host, origin, request, body).status, 403, "{request} {host} {origin}");
        }
    }
    assert_eq!(rig.ask(&["status"])[0]["draining"], false);

    let proxied = browser.send_as("ops.example", "https://ops.example", "POST /v1/session", &json!({"token": "boss"}));
    assert_mentions(proxied.header("set-cookie"), &["Path=/rienda;", "; Secure"]);
    assert_mentions(&rig.run(&["console"]).stdout, &["https://ops.example/rienda/console/#ticket="]);
}

#[test]
fn wrong_tokens_are_slowed() {
    let rig = Rig::serving(&config(&Mock::tool(), "", ""));
    let address = rig.address();
    let guess = || Answer::to(&address, "GET /v1/jobs", &[("authorization", "Bearer guess")], "").status;
    std::thread::scope(|scope| (0..25).for_each(|_| drop(scope.spawn(|| assert_eq!(guess(), 401)))));
    let began = Instant::now();
    assert_eq!(Browser::at(&address).sign_in(&json!({"token": "guess"})).status, 401);
    assert!(began.elapsed() >= Duration::from_millis(500));
    assert_eq!(Browser::by_link(&rig).0.status(), 200);
}

#[test]
fn the_page_has_a_strict_policy_and_no_upload_can_run() {
    let rig = Rig::serving(&config(&Mock::tool(), "", ""));
    let address = rig.address();
    let page = Answer::to(&address, "GET /console/", &[], "");
    let policy = page.header("content-security-policy");
    assert_mentions(policy, &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types"]);
    assert!(page.status == 200 && !policy.contains("unsafe"), "{policy}");
    assert_eq!(Answer::to(&address, "GET /console/", &[("if-none-match", page.header("etag"))], "").status, 304);
    assert_eq!(Answer::to(&address, "GET /console", &[], "").header("location"), "console/");
    assert_eq!(Answer::to(&address, "GET /console/../config.toml", &[], "").status, 404);

    for markup in ["<html><script>alert(1)</script>", "<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>"] {
        let token = [("authorization", "Bearer shop")];
        let file = Answer::to(&address, "POST /v1/files?name=%22%3E%3Cscript%3E.svg", &token, markup).json();
        let served = call(&rig, "boss", &format!("GET /v1/files/{}", file["$file"].as_str().unwrap()), Value::Null);
        assert_mentions(&served.head, &["text/plain", "attachment;", "nosniff", "sandbox"]);
        assert!(!served.head.contains('<'), "{}", served.head);
    }
}

#[test]
fn two_people_who_approve_at_once_get_one_effect_and_the_second_is_told() {
    let tool = Mock::tool();
    let rig = Rig::serving(&config(&tool, "", ""));
    let (held, mut browser) = (rig.outcome("pay", json!({"order": 7})), Browser::at(&rig.address()));
    browser.sign_in(&json!({"token": "boss"}));
    let request = format!("POST /v1/jobs/{}/commands", id(&held));
    let approve = json!({"do": "approve", "call": entry(&held, "planned")["call_id"]});
    let mut answers = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| browser.send(&request, &approve))).map(|tap| tap.join().unwrap())
    });
    answers.sort_by_key(|answer| answer.status);
    assert_eq!([answers[0].status, answers[1].status], [200, 409]);
    assert_mentions(&answers[1].body, &["someone else"]);

    let done = rig.until_fate(id(&held), "done");
    assert_eq!((tool.count(), &entry(&done, "approved")["by"]), (1, &json!({"via": "console", "client": "boss"})));
    assert_mentions(&rig.run(&["show", id(&held)]).stdout, &["approved (in the console, with the token of `boss`)"]);
}
