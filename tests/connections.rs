//! Providers over TLS: private authorities, proxies, and connections that many requests share.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use axum::body::Body;
use axum::http::Version;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::tls::{NAME, TlsServer};
use crate::support::{Mock, QUICK, Reply, Rig, assert_mentions, fate, until_true};

const BOTH: &[&str] = &["h2", "http/1.1"];

/// It answers only while `is_open`, and turns the first request away if its prompt is `refuse`.
struct Model {
    server: TlsServer,
    is_open: watch::Sender<bool>,
    /// One for each request so far.
    versions: Arc<Mutex<Vec<Version>>>,
}

impl Model {
    fn new(protocols: &[&str]) -> Self {
        let (is_open, versions) = (watch::Sender::new(true), Arc::<Mutex<Vec<_>>>::default());
        let (mut opened, seen) = (is_open.subscribe(), versions.clone());
        let answer = async move |version: Version, Json(request): Json<Value>| -> Response {
            seen.lock().push(version);
            opened.wait_for(|is_open| *is_open).await.unwrap();
            if request["messages"][0]["content"] == "refuse" && seen.lock().len() == 1 {
                let refusal = Err::<String, _>(h2::Error::from(h2::Reason::REFUSED_STREAM));
                return Body::from_stream(stream::iter([refusal])).into_response();
            }
            Json(json!({"choices": [{"message": {"content": "hello"}, "finish_reason": "stop"}]})).into_response()
        };
        Self { server: TlsServer::start(Router::new().fallback(answer), protocols).unwrap(), is_open, versions }
    }

    /// `more` goes on in the provider's table.
    fn rig(&self, more: &str) -> Rig {
        let mut rig = Rig::new(&format!(
            "agents.a = {{ model = 'p/m', prompt = '{{{{ input }}}}' }}
             {QUICK}[providers.p]\napi = 'openai'\nbase_url = 'https://{}'\nramp = false\n{more}",
            self.server.address
        ));
        rig.write("authority.pem", &self.server.certificate);
        rig.env.insert("SSL_CERT_FILE".into(), "authority.pem".into());
        rig
    }

    fn versions(&self) -> Vec<Version> {
        self.versions.lock().clone()
    }

    /// Returns once that many more requests wait for their answers.
    fn hold(&self, rig: &Rig, jobs: usize) {
        let before = self.versions().len();
        self.is_open.send_replace(false);
        rig.write("rows.jsonl", "\"hi\"\n".repeat(jobs));
        rig.ask(&["submit", "a", "--file", "rows.jsonl", "--batch", "held"]);
        until_true("every request to arrive", || self.versions().len() == before + jobs);
    }

    fn release(&self, rig: &Rig) -> Vec<Value> {
        self.is_open.send_replace(true);
        rig.ask(&["run", "a", "--file", "rows.jsonl", "--batch", "held"])
    }
}

const RUN: [&str; 4] = ["run", "a", "--input", "\"hi\""];

#[test]
fn a_private_authority_is_trusted_once_it_is_named() {
    let (model, other) = (Model::new(BOTH), Model::new(BOTH));
    let rig = model.rig("");
    assert_eq!(rig.ask(&RUN)[0]["output"], "hello");
    rig.write("authority.pem", &other.server.certificate);
    assert_mentions(&rig.fails(1, &RUN).stderr, &["certificate", "SSL_CERT_FILE"]);
    assert_eq!(model.versions().len(), 1);
}

#[test]
fn a_proxy_is_given_its_password_and_tunnels_to_the_provider() {
    let model = Model::new(BOTH);
    let address = model.server.address;
    let proxy = Mock::new(move |_| {
        Reply::raw(move |client| {
            let mut server = TcpStream::connect(address)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            client.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::io::copy(&mut server, client).map(drop)
        })
    });
    let mut rig = model.rig("");
    rig.write("config.toml", rig.read("config.toml").replace(&address.to_string(), NAME));
    rig.env.insert("HTTPS_PROXY".into(), proxy.url.replace("//", "//user:hunter2@"));
    assert_eq!((&rig.ask(&RUN)[0]["output"], model.versions()), (&json!("hello"), vec![Version::HTTP_2]));
    let tunnel = &proxy.requests()[0];
    assert_eq!((&*tunnel.method, &*tunnel.path), ("CONNECT", "model.invalid:443"));
    assert_eq!(tunnel.headers["proxy-authorization"], "Basic dXNlcjpodW50ZXIy");

    proxy.answer(|_| Reply::json(407, json!({})));
    let refused = rig.fails(1, &RUN).stderr;
    assert!(refused.contains("proxy") && !refused.contains("hunter2"), "{refused}");
}

#[test]
fn more_requests_than_a_connection_takes_are_all_sent_at_once() {
    for (protocols, more, version, most_connections) in [
        (BOTH, "", Version::HTTP_2, 4),
        (BOTH, "http2 = false", Version::HTTP_11, 151),
        (&["http/1.1"], "", Version::HTTP_11, 151),
    ] {
        let model = Model::new(protocols);
        let mut rig = model.rig(more);
        rig.serve();
        rig.ask(&RUN);
        model.hold(&rig, 150);
        assert!(model.server.connections.lock().len() <= most_connections);
        assert!(model.release(&rig).iter().all(|job| job["failures"] == json!([])));
        assert_eq!(model.versions(), [version; 151]);
    }
}

#[test]
fn a_connection_that_breaks_under_many_requests_is_one_failure_to_the_breaker() {
    let model = Model::new(BOTH);
    let mut rig = model.rig("");
    rig.serve();
    rig.ask(&RUN);
    model.hold(&rig, 30);
    model.server.connections.lock().abort_all();
    // An open breaker would let only one probe through.
    until_true("every request to be sent again", || model.versions().len() == 61);
    assert!(model.release(&rig).iter().all(|job| fate(job) == "done" && job["failures"][0]["class"] == "network"));
}

#[test]
fn a_request_that_the_server_never_took_spends_no_attempt() {
    let model = Model::new(BOTH);
    let rig = model.rig("retry.attempts = 1");
    let job = &rig.ask(&["run", "a", "--input", "\"refuse\""])[0];
    assert_eq!((&job["output"], &job["failures"][0]["class"]), (&json!("hello"), &json!("network")));
}
