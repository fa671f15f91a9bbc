//! Prices, costs and budgets.

mod gateway;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, provider, until, until_true};

/// An answer of the mocks costs 0.05, and one of `max_tokens = 10` could cost 0.10.
pub const PRICE: &str = "models.m.price = { input = 0, output = 10_000 }\n";
pub const AGENT: &str = "[agents.a]\nmodel = 'p/m'\nmax_tokens = 10\n";

fn priced(model: &Mock, provider_keys: &str, agent_keys: &str) -> String {
    format!("{}{PRICE}{provider_keys}\n{AGENT}{agent_keys}\n", provider(model))
}

fn submit_rows(rig: &Rig, rows: usize) {
    rig.write("rows.jsonl", (0..rows).map(|row| format!("\"{row}\"\n")).collect::<String>());
    rig.ask(&["submit", "a", "--file", "rows.jsonl"]);
}

fn until_done(rig: &Rig, jobs: usize) {
    until_true("the jobs to be done", || rig.ask(&["status"])[0]["jobs"]["done"] == jobs);
}

/// Of the first budget in `status`, once nothing is reserved.
pub fn until_spent(rig: &Rig, spent: f64) {
    until_true("the budget to be settled", || {
        let budget = &rig.ask(&["status"])[0]["budgets"][0];
        budget["spent"] == spent && budget["reserved"] == 0.0
    });
}

fn costs(rig: &Rig, by: &str) -> Value {
    rig.ask(&["report", "--by", by])[0]["rows"].clone()
}

#[test]
fn a_cost_shows_on_its_job_and_in_the_report_and_an_unknown_one_is_null() {
    let model = Mock::new(Reply::chat);
    let rest = format!("tools = ['t']\n[agents.free]\nmodel = 'p/unpriced'\n[tools.t]\nurl = '{}'", Mock::tool().url);
    let mut rig = Rig::serving(&priced(&model, "", &rest));
    let job = rig.outcome("a", json!("x"));
    assert_eq!((&job["cost"], &rig.outcome("free", json!("x"))["cost"]), (&json!(0.1), &Value::Null));
    assert_eq!(job["usage"].as_object().unwrap().len(), 4);
    assert_mentions(&rig.run(&["show", job["id"].as_str().unwrap()]).stdout, &["cost     0.10"]);

    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25});
    model.answer(move |_| {
        Reply::json(200, json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage}))
    });
    rig.write("rows.jsonl", "1\n2\n");
    assert_mentions(&rig.run(&["run", "free", "--file", "rows.jsonl", "--batch", "b"]).stderr, &["They cost 0.50."]);
    rig.stop(Signal::SIGKILL);
    assert_eq!(costs(&rig, "task"), json!([{"name": "free", "cost": 0.5}, {"name": "a", "cost": 0.1}]));
    assert_eq!(costs(&rig, "batch"), json!([{"name": "b", "cost": 0.5}, {"name": null, "cost": 0.1}]));
}

#[test]
fn a_price_file_is_matched_exactly_and_check_names_the_entry() {
    let model = Mock::new(Reply::chat);
    let models = "prices = 'prices.json'\nmodels.mine.priced_as = 'azure/m'\n";
    let agents = ["m", "mine", "m-2030"].map(|name| format!("[agents.{name}]\nmodel = 'p/{name}'\n")).concat();
    let rig = Rig::new(&format!("{}{models}{agents}", provider(&model)));
    assert_mentions(&rig.fails(2, &["check"]).stderr, &["cannot read", "prices.json"]);
    let entry = |output: f64| json!({"input_cost_per_token": 1e-6, "output_cost_per_token": output});
    rig.write("prices.json", json!({"m": entry(9.0), "P/m": entry(2e-6), "azure/m": entry(4e-6)}).to_string());
    assert_eq!(rig.ask(&["check"])[0]["prices"], json!({"p/m": "P/m", "p/mine": "azure/m"}));
    let costs = ["m", "mine", "m-2030"].map(|task| rig.ask(&["run", task, "--input", "1"])[0]["cost"].clone());
    assert_eq!(costs, [json!(0.00002), json!(0.00003), Value::Null]);
}

#[test]
fn check_refuses_a_budget_that_cannot_be_kept_and_gives_the_line_to_add() {
    let head = "[providers.p]\napi = 'simulated'\n";
    let step = "[workflows.w]\nbudget.job = 1\nsteps = [{ name = 's', agent = 'a' }]\n";
    for (config, words) in [
        (format!("{AGENT}budget.day = 1"), "models.\"m\".price = {"),
        (format!("{AGENT}{step}"), "under the budget of `w`"),
        (format!("{PRICE}budget.day = 1\n[agents.a]\nmodel = 'p/m'"), "max_tokens = 4096"),
        (format!("{PRICE}{AGENT}budget.job = 1\nfallback = ['p/other']"), "p/other has no price"),
        (format!("{PRICE}{AGENT}budget.job = 1\nparams.tools = [{{ type = 'web_search' }}]"), "`web_search`"),
        (format!("{PRICE}{AGENT}budget.job = 1\nattach = '{{{{ input }}}}'"), "max_input_tokens = "),
        ("budget.day = 1".into(), "prices = "),
        (format!("{PRICE}budget = {{}}"), "limits nothing"),
        (format!("{PRICE}budget.job = 1"), "unknown key `job`"),
        ("models.m.price = { input = -1, output = 1 }".into(), "-1 is not an amount of money"),
        (format!("{PRICE}budget.day = nan"), "not an amount of money"),
    ] {
        assert_mentions(&Rig::new(&format!("{head}{config}")).fails(2, &["check"]).stderr, &[words]);
    }
    let for_one = Rig::new(&format!("{head}models.m.price = {{ input = 3e-6, output = 15e-6 }}"));
    assert_mentions(&for_one.ask(&["check"])[0]["warnings"], &["the price of one token"]);
}

#[test]
fn work_flows_to_the_last_request_that_fits_and_goes_on_when_the_budget_is_raised() {
    let (latch, alerts) = (Latch::default(), Mock::tool());
    let model = Mock::new(latch.before(Reply::chat));
    let rig = Rig::serving(&priced(&model, "budget.month = 1", &format!("[alerts]\nurl = '{}'", alerts.url)));
    submit_rows(&rig, 40);
    until_true("the rest to wait", || rig.ask(&["jobs", "--reason", "budget"]).len() == 30);
    model.until_asked(10);
    assert_eq!((model.count(), alerts.count()), (10, 0));

    latch.open();
    until_done(&rig, 19);
    let ran = rig.fails(1, &["run", "a", "--input", "1"]);
    assert_mentions(&ran.stderr, &["0.95 of 1.00 is spent", "raise `budget.month` of [providers.p]"]);
    until_true("the alert", || alerts.bodies().iter().any(|it| it["text"].as_str().unwrap().contains("is used up")));
    assert_eq!(model.count(), 19);

    rig.reconfigure("month = 1", "month = 2.5");
    until_done(&rig, 41);
    until_true("the alert at 80%", || {
        alerts.bodies().iter().any(|it| it["text"].as_str().unwrap().contains("of 2.50 is spent"))
    });
    assert_eq!(model.count(), 41);
}

#[test]
fn a_lost_answer_stays_counted_and_a_refusal_costs_nothing() {
    let model = Mock::counting(|before, request| match before {
        0 => Reply::never(),
        1 => Reply::hang_up(),
        2 => Reply::error(529, "overloaded_error"),
        _ => Reply::chat(request),
    });
    let mut rig = Rig::serving(&priced(&model, "", "budget.month = 5"));
    let id = rig.submit("a", json!("x"));
    model.until_asked(1);
    rig.crash();
    assert_eq!(rig.until_fate(&id, "done")["cost"], 0.25);
    until_spent(&rig, 0.25);
    assert_eq!(costs(&rig, "model"), json!([{"name": "p/m", "cost": 0.25}]));
}

#[test]
fn an_agent_that_loops_dies_of_its_budget_tells_its_hook_and_can_be_retried() {
    let (model, tool, hook) = (Mock::new(|_| Reply::calls(&[("t", "{}")])), Mock::tool(), Mock::tool());
    let keys = format!(
        "budget.job = 0.25\ntools = ['t']\non_dead = {{ tool = 'tell', args.why = '{{{{ job.reason }}}}' }}\n\
         [tools.t]\nurl = '{}'\n[tools.tell]\nurl = '{}'",
        tool.url, hook.url
    );
    let rig = Rig::serving(&priced(&model, "", &keys));
    let job = rig.outcome("a", json!("x"));
    assert_eq!((fate(&job), &job["cost"], model.count()), ("dead budget".into(), &json!(0.2), 4));
    assert_mentions(&job["message"], &["0.20 of 0.25 is spent", "raise `budget.job` of `a`"]);
    hook.until_asked(1);
    assert_eq!(hook.bodies(), [json!({"why": "budget"})]);

    model.answer(Reply::chat);
    rig.reconfigure("job = 0.25", "job = 0.3");
    assert_eq!((fate(&rig.act(&job, &["dead", "retry", "ID"])), model.count()), ("done".into(), 5));

    rig.reconfigure("job = 0.3", "job = 0.09");
    assert_mentions(&rig.outcome("a", json!("x"))["message"], &["may cost 0.10, and can never fit"]);
    assert_eq!(model.count(), 5);
}

#[test]
fn a_batch_stops_at_its_max_cost_and_the_same_command_goes_on_with_more() {
    let model = Mock::new(Reply::chat);
    let rig = Rig::new(&priced(&model, "", "[agents.endless]\nmodel = 'p/m'"));
    rig.write("rows.jsonl", (0..20).map(|row| format!("\"{row}\"\n")).collect::<String>());
    let run = |task, more: &[&str]| rig.run(&[&["run", task, "--file", "rows.jsonl"], more].concat());
    for (more, asked) in [(&["--max-cost", "0.3"][..], 5), (&[], 5), (&["--max-cost", "0.6"], 11)] {
        let ran = run("a", more);
        assert_eq!((ran.code, model.count()), (1, asked), "{ran:?}");
        assert_mentions(&ran.stderr, &["is used up", "a higher --max-cost"]);
    }
    assert_eq!((run("a", &["--max-cost", "9"]).code, model.count()), (0, 20));
    assert_mentions(&run("endless", &["--max-cost", "9"]).stderr, &["max_tokens = 4096"]);
    assert_mentions(&run("a", &["--max-cost", "-1"]).stderr, &["not an amount of money"]);
}

#[test]
fn children_spend_their_parents_budget_and_count_in_its_cost() {
    let model = Mock::new(Reply::chat);
    let parent = "[tools.child]\ntask = 'a'\n[workflows.w]\nbudget.job = 0.3\n\
        steps = [{ name = 's', each = '{{ input }}', tool = 'child', args = '{{ item }}', optional = true }]";
    let rig = Rig::serving(&priced(&model, "", parent));
    let job = rig.outcome("w", json!(vec![json!({}); 9]));
    assert_eq!((fate(&job), &job["cost"], model.count()), ("done".into(), &json!(0.25), 5));
    assert_eq!(rig.ask(&["jobs", "--state", "dead", "--reason", "budget"]).len(), 4);
    assert_eq!(costs(&rig, "task"), json!([{"name": "w", "cost": 0.25}]));
}

#[test]
fn a_new_day_in_the_daemons_zone_has_a_new_budget() {
    let config = format!("daemon.timezone = 'Etc/GMT+12'\n{}", priced(&Mock::new(Reply::chat), "budget.day = 0.1", ""));
    let rig = Rig::serving(&config);
    submit_rows(&rig, 2);
    until_true("the first job", || rig.ask(&["status"])[0]["jobs"]["done"] != 0);
    // These two are never on the same date.
    rig.reconfigure("Etc/GMT+12", "Etc/GMT-14");
    until_done(&rig, 2);
    assert_eq!(costs(&rig, "day").as_array().unwrap().len(), 2);
}

#[test]
fn each_thread_has_its_own_budget() {
    let rig = Rig::serving(&priced(&Mock::new(Reply::chat), "", "budget.thread_day = 0.1"));
    let ask = |thread| fate(&rig.run(&["--json", "run", "a", "--input", "1", "--thread", thread]).values()[0]);
    // A third try, in case midnight falls between the first two.
    assert!(ask("ann") == "done" && (0..2).any(|_| ask("ann") == "dead budget"));
    assert_eq!(ask("bob"), "done");
}

#[test]
fn an_agent_keeps_its_budget_as_a_step_of_a_workflow() {
    let model = Mock::new(Reply::chat);
    let steps = "steps = [{ name = 'one', agent = 'a' }, { name = 'two', agent = 'a' }]";
    let rig =
        Rig::serving(&priced(&model, "", &format!("budget = {{ job = 0.1, month = 0.2 }}\n[workflows.w]\n{steps}")));
    assert_eq!(rig.outcome("w", json!("x"))["cost"], 0.1);
    rig.until_fate(&rig.submit("w", json!("y")), "queued budget");
    assert_eq!(model.count(), 3);
}

#[test]
fn a_provider_whose_budget_is_used_up_gives_way_to_the_fallback_within_its_own() {
    let (first, second) = (Mock::new(Reply::chat), Mock::new(Reply::chat));
    let other = format!("[providers.q]\napi = 'openai'\nbase_url = '{}'\n{PRICE}budget.month = 0.25", second.url);
    let rig = Rig::serving(&priced(&first, "budget.month = 0.2", &format!("fallback = ['q/m']\n{other}")));
    submit_rows(&rig, 10);
    until_done(&rig, 7);
    until("the rest to wait", || Some(()).filter(|()| rig.ask(&["jobs", "--reason", "budget"]).len() == 3));
    assert_eq!((first.count(), second.count()), (3, 4));
    rig.reconfigure("month = 0.25", "month = 9");
    until_done(&rig, 10);
    assert_eq!((first.count(), second.count()), (3, 7));
}

#[test]
fn a_cost_above_its_reservation_is_recorded_and_told() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 70});
    let answer = json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage});
    let (model, alerts) = (Mock::new(move |_| Reply::json(200, answer.clone())), Mock::tool());
    let rig = Rig::serving(&priced(&model, "budget.month = 5", &format!("[alerts]\nurl = '{}'", alerts.url)));
    rig.outcome("a", json!("x"));
    until_spent(&rig, 0.7);
    alerts.until_asked(1);
    assert_mentions(&alerts.bodies()[0], &["\"budget\"", "cost 0.70, more than the 0.10"]);
}
