//! Links to decisions.

use serde_json::{Value, json};

use super::{Answer, call, config, entry, holding, id, on_both_stores};
use crate::support::{Mock, Reply, Rig, assert_mentions, until};

const PUBLIC: &str = "public_url = 'https://ops.example/'\n";

fn alerts(sink: &Mock) -> String {
    format!("[alerts]\nurl = '{}'\n", sink.url)
}

/// The path of the link in the mock's request of this number.
fn link(mock: &Mock, number: usize) -> String {
    let url = until("a link", || {
        mock.bodies().iter().filter_map(|body| body["link"].as_str().map(str::to_owned)).nth(number)
    });
    url.strip_prefix("https://ops.example").unwrap().to_owned()
}

fn open(rig: &Rig, path: &str) -> Answer {
    Answer::to(&rig.address(), &format!("GET {path}"), &[], "")
}

fn tap(rig: &Rig, path: &str, form: &str) -> Answer {
    Answer::to(&rig.address(), &format!("POST {path}"), &[], form)
}

fn seal(path: &str) -> &str {
    path.rsplit_once('-').unwrap().1
}

#[test]
fn a_link_shows_its_call_as_text_and_decides_it_once() {
    on_both_stores(|store| {
        let (tool, sink) = (Mock::tool(), Mock::tool());
        let mut rig = Rig::serving(&config(&tool, &format!("{PUBLIC}{store}"), &alerts(&sink)));
        let held = rig.outcome("pay", json!({"order": "<script>alert(1)</script>\u{202e}"}));
        let path = link(&sink, 0);
        assert_mentions(&sink.bodies()[0]["text"], &[&path]);
        rig.crash();
        let page = open(&rig, &path);
        assert_mentions(&page.body, &["Run pay?", "Pays an order.", "<dt>order</dt><dd>&lt;script&gt;alert(1)"]);
        assert_mentions(&page.head, &["no-store", "frame-ancestors 'none'"]);
        assert!(!page.body.contains("<script") && !page.body.contains('\u{202e}'));
        assert_eq!(Answer::to(&rig.address(), &format!("HEAD {path}?decision=approve"), &[], "").status, 200);
        assert_eq!([tap(&rig, &path, "").status, tap(&rig, &path, "decision=ran").status], [400, 400]);
        assert_eq!((tool.count(), holding(&rig, seal(&path))), (0, vec![]));

        let mut statuses = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| tap(&rig, &path, "decision=approve").status)).map(|it| it.join().unwrap())
        });
        statuses.sort();
        let done = rig.until_fate(id(&held), "done");
        assert_eq!((statuses, tool.count()), ([200, 409, 409, 409], 1));
        assert_eq!(entry(&done, "approved")["by"]["via"], "link");
        assert_mentions(&tap(&rig, &path, "decision=reject").body, &["Already decided", "has approved"]);
    });
}

#[test]
fn a_changed_or_expired_link_decides_nothing_and_says_so() {
    let (tool, sink) = (Mock::tool(), Mock::tool());
    let rig = Rig::serving(&config(&tool, PUBLIC, &alerts(&sink)));
    let (own, path) = (rig.outcome("pay", json!({"order": 1})), link(&sink, 0));
    let other = rig.outcome("pay", json!({"order": 2}));
    let changed = [
        path.replace(id(&own), id(&other)),
        path.replace("-1-", "-2-"),
        path.replace(seal(&path), &"0".repeat(32)),
        path[..path.len() - 1].to_owned(),
        "/decide/x".into(),
    ];
    for path in changed {
        let answer = tap(&rig, &path, "decision=approve");
        assert!(answer.status == 404 && answer.body.contains("not valid"), "{path}");
    }
    let age = "UPDATE journal SET entry = json_set(entry, '$.at', strftime('%FT%TZ', 'now', '-7 days'))";
    rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap().execute(age, []).unwrap();
    let answer = tap(&rig, &path, "decision=approve");
    assert!(answer.status == 410 && answer.body.contains("has expired"), "{}", answer.body);
    assert_eq!((tool.count(), rig.ask(&["jobs", "--state", "held"]).len()), (0, 2));
}

#[test]
fn a_call_that_is_in_doubt_again_needs_a_new_link() {
    let (tool, sink) = (Mock::new(|_| Reply::hang_up()), Mock::tool());
    let rig = Rig::serving(&config(&tool, PUBLIC, &alerts(&sink)).replace("approval = true", "breaker = false"));
    let (held, first) = (rig.outcome("pay", json!({"order": 1})), link(&sink, 0));
    assert_mentions(&open(&rig, &first).body, &["Did pay run?", entry(&held, "planned")["call_id"].as_str().unwrap()]);
    assert_eq!(tap(&rig, &first, "decision=not_run").status, 200);
    tool.until_asked(2);
    rig.until_fate(id(&held), "held in_doubt");
    assert_eq!(tap(&rig, &first, "decision=not_run").status, 409);

    // Alerts about one step are a minute apart, unless the daemon stops.
    let mut rig = rig;
    rig.stop(nix::sys::signal::Signal::SIGTERM);
    rig.serve();
    assert_eq!(tap(&rig, &link(&sink, 1), "decision=ran&result=%7B%22paid%22%3A+1%7D").status, 200);
    assert_eq!((&rig.until_fate(id(&held), "done")["output"], tool.count()), (&json!({"paid": 1}), 2));
}

#[test]
fn a_hook_gets_the_link_and_a_client_can_neither_read_nor_plant_it() {
    // A chat's API repeats the message, also in an error. The first failure passes the hook on to a courier.
    let colleague = Mock::counting(|before, request| match before {
        0 => Reply::with_headers(429, &[("retry-after", "16")], request.json()),
        _ => Reply::json(200, request.json()),
    });
    let customer = Mock::tool();
    let rest = format!(
        "[tools.colleague]\nurl = '{}'\n[tools.customer]\nurl = '{}'\n[workflows.pay]\non_held = [
            {{ tool = 'colleague', args.link = '{{{{ job.link }}}}' }},
            {{ tool = 'customer', args.text = '{{{{ job.id }}}}-1-{{{{ input.order }}}}' }},
        ]",
        colleague.url, customer.url
    );
    let rig = Rig::serving(&config(&Mock::tool(), PUBLIC, &rest));
    let job = call(&rig, "shop", "POST /v1/jobs", json!({"task": "pay", "input": {"order": "0".repeat(32)}})).json();
    let path = link(&colleague, 1);
    customer.until_asked(1);
    assert_eq!(link(&colleague, 0), path);
    let read = call(&rig, "shop", &format!("GET /v1/jobs/{}", id(&job)), Value::Null).body;
    assert!(!read.contains(seal(&path)) && !customer.bodies()[0].to_string().contains(seal(&path)), "{read}");
    assert_eq!(holding(&rig, seal(&path)), [""; 0]);

    assert_eq!(tap(&rig, &path, "decision=reject").status, 200);
    rig.until_fate(id(&job), "dead tool");
}

#[test]
fn with_no_public_url_there_is_no_link() {
    let (sink, colleague) = (Mock::tool(), Mock::tool());
    let hook = "[workflows.pay]\non_held = { tool = 'colleague', args.link = '{{ job.link }}' }";
    let rig = Rig::serving(&config(
        &Mock::tool(),
        "",
        &format!("{}[tools.colleague]\nurl = '{}'\n{hook}", alerts(&sink), colleague.url),
    ));
    rig.outcome("pay", json!({"order": 1}));
    sink.until_asked(1);
    assert_eq!((sink.bodies()[0].get("link"), &colleague.bodies()[0]), (None, &json!({"link": null})));
}

#[test]
fn a_link_is_not_passed_to_a_child_job() {
    let hook = "[tools.child]\ntask = 'pay'\n[workflows.w]\nsteps = [{ name = 's', sleep = '1s' }]
                on_held = { tool = 'child', args.order = '{{ job.link }}' }";
    let rig = Rig::new(&config(&Mock::tool(), PUBLIC, hook));
    assert_mentions(&rig.fails(2, &["check"]).stderr, &["cannot hold `job.link`"]);
}
