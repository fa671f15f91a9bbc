//! Budgets over requests through the gateway.

use super::*;

fn serving(model: &Mock, keys: &str) -> Rig {
    Rig::serving(&format!("[daemon]\nlisten = '127.0.0.1:0'\ntoken = 'the-token'\n{}", priced(model, keys, "")))
}

fn send(rig: &Rig, route: &str, more: Value) -> (u16, String) {
    let mut body = json!({"model": "m", "messages": [{"role": "user", "content": "hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    rig.http(&route.replace(' ', " /gateway/p/"), &[("authorization", "Bearer the-token")], &body.to_string())
}

const CHAT: &str = "POST chat/completions";

#[test]
fn requests_at_once_wait_for_each_other_and_share_the_budget_with_jobs() {
    let model = Mock::new(Reply::chat);
    let rig = serving(&model, "budget.month = 0.5");
    rig.outcome("a", json!("x"));
    let answers = std::thread::scope(|scope| {
        [(); 20].map(|()| scope.spawn(|| send(&rig, CHAT, json!({"max_tokens": 10})))).map(|it| it.join().unwrap())
    });
    let (answered, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|(status, _)| *status == 200);
    assert_eq!((answered.len(), model.count(), refused[0].0), (8, 9, 429));
    assert_mentions(&refused[0].1, &["\"code\":\"budget\"", "0.45 of 0.50 is spent", "x-should-retry: false"]);
    until_spent(&rig, 0.45);
    assert_eq!(costs(&rig, "task"), json!([{"name": null, "cost": 0.4}, {"name": "a", "cost": 0.05}]));
}

#[test]
fn under_a_budget_only_what_has_a_bound_passes() {
    let model = Mock::new(|_| Reply::says("ok"));
    let rig = serving(&model, "budget.month = 5");
    for route in ["POST batches", "POST batches;/completions", "GET files", "DELETE models/m", "GET files/models"] {
        assert_eq!(send(&rig, route, json!({"max_tokens": 1})).0, 403, "{route}");
    }
    for (route, body, words) in [
        (CHAT, json!({}), "max_output_tokens"),
        (CHAT, json!({"max_tokens": 10, "n": 51}), "can never fit"),
        (CHAT, json!({"max_tokens": 10, "model": "other"}), "p/other has no price"),
        (CHAT, json!({"max_tokens": 10, "web_search_options": {}}), "web_search_options"),
        ("POST openai/deployments/dear/chat/completions", json!({"max_tokens": 10}), "deployment"),
    ] {
        let (status, answer) = send(&rig, route, body);
        assert!(status == 400 && answer.contains(words), "{status} {answer}");
    }
    assert_eq!(model.count(), 0);
    assert_eq!(
        [send(&rig, "GET models", json!({})).0, send(&rig, "POST responses/input_tokens", json!({})).0],
        [200; 2]
    );

    model.answer(|_| {
        Reply::json(200, json!({"choices": [{"message": {"content": "no usage"}, "finish_reason": "stop"}]}))
    });
    rig.reconfigure("budget.month", "models.m.max_output_tokens = 300\nbudget.month");
    assert_eq!(send(&rig, CHAT, json!({})).0, 200);
    until_spent(&rig, 3.0);
}

#[test]
fn a_program_waits_for_a_months_budget_and_dies_of_its_own() {
    let model = Mock::new(Reply::chat);
    let program =
        "[programs.own]\ncommand = ['sh', 'own.sh']\neffect = 'idempotent'\nbudget = { job = 0.2, month = 0.25 }";
    let mut rig = Rig::new(&priced(&model, "", program));
    rig.write("own.sh", r#"echo "$OPENAI_BASE_URL $OPENAI_API_KEY" > next; mv next door; until rm exit 2>/dev/null; do sleep 0.02; done; exit 1"#);
    rig.serve();
    // The test plays one start of the program, which fails at its first refusal.
    let play = || {
        let door = rig.until_written("door");
        std::fs::remove_file(rig.path("door")).unwrap();
        let (url, key) = door.trim().split_once(' ').unwrap();
        let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let ask = |turn: &u32| {
            let body =
                json!({"model": "m", "max_tokens": 10, "messages": [{"role": "user", "content": turn.to_string()}]});
            let key = format!("Bearer {key}");
            Rig::http_to(
                address,
                &format!("POST /{path}/chat/completions"),
                &[("authorization", &key)],
                &body.to_string(),
            )
            .0
        };
        let answered = (0..9).take_while(|turn| ask(turn) == 200).count();
        rig.write("exit", "");
        answered
    };
    let first = rig.submit("own", json!(1));
    assert_eq!(play(), 3);
    assert_eq!(rig.until_fate(&first, "dead budget")["cost"], 0.15);

    let second = rig.submit("own", json!(2));
    assert_eq!(play(), 1);
    rig.until_fate(&second, "queued budget");
    rig.reconfigure("month = 0.25", "month = 9");
    assert_eq!((play(), model.count()), (3, 6));
}
