//! What the console's screens read.

use serde_json::{Value, json};

use super::{call, config, get, id, on_both_stores};
use crate::support::{Mock, Reply, Rig, one_step, provider, until_true};

fn ids(rig: &Rig, path: &str) -> Vec<String> {
    get(rig, path)["jobs"].as_array().unwrap().iter().map(|job| id(job).to_owned()).collect()
}

fn agent(model: &Mock) -> String {
    format!(
        "{}models.m.price = {{ input = 1000, output = 1000 }}
         [agents.a]\nmodel = 'p/m'\ndescription = 'Answers.'\nprompt = 'Say {{{{ input.text }}}}'\n",
        provider(model)
    )
}

#[test]
fn a_search_finds_text_as_it_was_typed_newest_first() {
    on_both_stores(|store| {
        let rig = Rig::serving(&config(&Mock::tool(), store, &agent(&Mock::new(Reply::chat))));
        let long = "long ".repeat(1000);
        let [percent, quoted, long] =
            ["100% Zoë", r#"a "b_c""#, &long].map(|text| id(&rig.outcome("a", json!({"text": text}))).to_owned());
        let held = id(&rig.outcome("pay", json!({"order": "1000 zoë"}))).to_owned();
        for (query, expected) in [
            ("", vec![&held, &long, &quoted, &percent]),
            ("q=ZO%C3%AB", vec![&held, &percent]),
            ("q=zo%C3%AB&state=done&task=a", vec![&percent]),
            ("q=100%25", vec![&percent]),
            ("q=%22b_c%22", vec![&quoted]),
            ("q=done+say+long", vec![&long]),
            (&format!("q={quoted}"), vec![&quoted]),
            ("reason=approval", vec![&held]),
            ("client=shop", vec![]),
            ("task=%00", vec![]),
        ] {
            assert_eq!(Vec::from_iter(&ids(&rig, &format!("/v1/search?{query}"))), expected, "{query}");
        }
        let first = get(&rig, "/v1/search?limit=2");
        assert_eq!(first["jobs"][1]["input"]["text"].as_str().unwrap().chars().count(), 301);
        assert_eq!(ids(&rig, &format!("/v1/search?before={}", first["next"])), [&*quoted, &percent]);
        assert_eq!(get(&rig, "/v1/search?q=long&whole=true")["jobs"][0]["input"]["text"].as_str().unwrap().len(), 5000);
        assert_eq!(get(&rig, &format!("/v1/jobs/{percent}"))["prompt"], "Say 100% Zoë");

        let bars = || get(&rig, "/v1/report?since=1h")["chart"]["bars"].as_array().unwrap().clone();
        let sum = |field: &str| bars().iter().map(|bar| bar[field].as_f64().unwrap()).sum::<f64>();
        until_true("the chart", || sum("done") == 3.0 && (sum("cost") - 0.045).abs() < 1e-9);
    });
}

#[test]
fn a_search_looks_at_a_window_of_jobs_and_says_where_to_go_on() {
    on_both_stores(|store| {
        let rig = Rig::serving(&config(&Mock::tool(), store, ""));
        rig.ask(&["drain"]);
        let needle = rig.submit("pay", json!({"order": "needle"}));
        rig.write("rows.jsonl", "{\"order\": \"hay\"}\n".repeat(10_000));
        rig.ask(&["submit", "pay", "--file", "rows.jsonl", "--batch", "hay"]);
        let first = get(&rig, "/v1/search?q=needle");
        let second = get(&rig, &format!("/v1/search?q=needle&before={}", first["next"]));
        assert_eq!((&first["jobs"], id(&second["jobs"][0]), &second["next"]), (&json!([]), &*needle, &Value::Null));
        assert_eq!(ids(&rig, &format!("/v1/search?q={needle}")), [needle]);
        assert_eq!(get(&rig, "/v1/search?batch=hay&limit=3")["next"], 9998);
    });
}

#[test]
fn threads_children_and_causes_of_death_are_listed() {
    on_both_stores(|store| {
        let refuser = Mock::new(|_| Reply::json(400, json!("no")));
        let rest = format!(
            "{}[tools.ask]\ntask = 'a'\n[tools.fail]\nurl = '{}'\n{}
            [[workflows.parent.steps]]\nname = 'ask'\ntool = 'ask'\nargs.text = 'child'",
            agent(&Mock::new(Reply::chat)),
            refuser.url,
            one_step("fail")
        );
        let rig = Rig::serving(&config(&Mock::tool(), store, &rest));
        let say = |thread| {
            let job = rig.ask(&["submit", "a", "--thread", thread, "--input", r#"{"text": "hi"}"#]).remove(0);
            id(&rig.settled(id(&job))).to_owned()
        };
        let [first, other, last] = ["ana", "bo", "ana"].map(say);
        assert_eq!(ids(&rig, "/v1/threads"), [&*last, &other]);
        assert_eq!(ids(&rig, "/v1/search?thread=ana"), [last, first]);

        let parent = rig.outcome("parent", json!({}));
        assert_eq!(get(&rig, &format!("/v1/search?parent={}", id(&parent)))["jobs"][0]["input"]["text"], "child");

        let dead = [1, 2].map(|order| rig.outcome("fail", json!({"order": order})));
        let causes = get(&rig, "/v1/dead")["causes"].clone();
        assert_eq!(
            (&causes[0]["jobs"], id(&causes[0]["example"]), &causes[1]),
            (&json!(2), id(&dead[1]), &Value::Null)
        );
        refuser.answer(|_| Reply::json(200, json!("yes")));
        let filter = json!({"task": causes[0]["task"], "reason": causes[0]["reason"]});
        call(&rig, "boss", "POST /v1/commands", json!({"filter": filter, "command": {"do": "retry"}}));
        dead.iter().for_each(|job| drop(rig.until_fate(id(job), "done")));
        assert_eq!(get(&rig, "/v1/dead")["causes"], json!([]));
    });
}

#[test]
fn the_inbox_has_every_job_with_a_question_whatever_its_state() {
    on_both_stores(|store| {
        let rest = format!(
            "[tools.tell]\nurl = '{}'
             [workflows.both]\nsteps = [{{ name = 'pay', tool = 'pay' }}, {{ name = 'nap', after = [], sleep = '1h' }}]
             [workflows.told]\nsteps = [{{ name = 'nap', sleep = '1ms' }}]\non_done.tool = 'tell'\n",
            Mock::new(|_| Reply::json(400, json!("no"))).url
        );
        let rig = Rig::serving(&config(&Mock::tool(), store, &rest));
        let fates = [("pay", "held approval"), ("both", "queued sleep"), ("told", "done")];
        fates.into_iter().for_each(|(task, fate)| drop(rig.until_fate(&rig.submit(task, json!({"order": 7})), fate)));
        assert_eq!(get(&rig, "/v1/status")["inbox"], 3);

        let inbox = get(&rig, "/v1/inbox")["jobs"].clone();
        let asked = &inbox[2]["questions"][0];
        assert_eq!((&asked["description"], &asked["call"]["args"]), (&json!("Pays an order."), &json!({"order": 7})));
        for (job, answer) in inbox.as_array().unwrap().iter().zip(["fail", "approve", "reject"]) {
            let question = &job["questions"][0];
            assert!(question["answers"].as_array().unwrap().contains(&json!(answer)), "{job}");
            let command = json!({"do": answer, "call": question["call"]["id"]});
            assert_eq!(call(&rig, "boss", &format!("POST /v1/jobs/{}/commands", id(job)), command).status, 200);
        }
        until_true("an empty inbox", || ids(&rig, "/v1/inbox").is_empty());
    });
}

#[test]
fn a_client_is_offered_only_its_own_tasks() {
    let rig = Rig::serving(&config(&Mock::tool(), "", &agent(&Mock::new(Reply::chat))));
    let fields = json!([{"name": "order", "required": true, "kind": "any"}]);
    let pay = json!({"name": "pay", "kind": "workflow", "description": null, "fields": fields});
    assert_eq!(call(&rig, "shop", "GET /v1/tasks", Value::Null).json(), json!({"tasks": [pay]}));
    assert_eq!(get(&rig, "/v1/tasks")["tasks"][0]["description"], "Answers.");
}
