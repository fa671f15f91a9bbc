use std::path::Path;
use std::time::Duration;

use rienda_actors::fault::Class;
use rienda_actors::time::Timestamp;
use serde_json::json;

use super::trouble::ModelTrouble::*;
use super::*;
use crate::models::Api;

const PROVIDERS: &str = r#"
[providers]
openai = { api = "openai", api_key = "${UNSET_KEY}" }
responses = { api = "openai-responses" }
anthropic = { api = "anthropic" }
gemini = { api = "gemini" }
[alerts]
command = ["false"]
"#;

fn drilled(config: &str) -> Findings {
    let config = Config::parse(Path::new("config.toml"), format!("{PROVIDERS}{config}")).unwrap();
    let report = run(&config, None, None).unwrap();
    assert!(report.skipped.is_empty() && report.warnings.is_empty(), "{:?} {:?}", report.skipped, report.warnings);
    report
}

/// The failures that came to this verdict, each with its target.
fn with(report: &Findings, verdict: Grade) -> Vec<String> {
    let trials = report.trials.iter().filter(|trial| trial.verdict == verdict);
    trials.map(|trial| format!("{}: {}", trial.target, trial.failure)).collect()
}

fn observed<'a>(report: &'a Findings, target: &str, failure: &str) -> &'a str {
    &report.trials.iter().find(|trial| trial.target == target && trial.failure == failure).unwrap().observed
}

#[test]
fn each_vendors_errors_are_classified_as_the_drill_means_them() {
    let meanings = [
        (Class::Invalid, &[BadRequest, UnknownModel][..]),
        (Class::Auth, &[BadKey]),
        (Class::Quota, &[EmptyBalance, SpendCap]),
        (Class::RateLimit, &[LimitWithWait, SilentLimit]),
        (Class::DailyQuota, &[DailyQuota]),
        (Class::Server, &[ServerError]),
        (Class::Overloaded, &[Unavailable, Overloaded]),
    ];
    for api in [Api::Openai, Api::OpenaiResponses, Api::Anthropic, Api::Gemini] {
        for (class, &trouble) in meanings.iter().flat_map(|(class, all)| all.iter().map(move |it| (*class, it))) {
            let response = vendors::error(api, trouble, Duration::from_secs(10)).unwrap();
            let fault = crate::models::read(api, &response, Timestamp::UNIX_EPOCH).answer.unwrap_err();
            assert_eq!((fault.class, fault.lane_wide), (class, trouble == UnknownModel), "{api:?} {trouble:?}");
            assert_eq!(fault.wait().is_some(), matches!(trouble, LimitWithWait | DailyQuota), "{api:?} {trouble:?}");
        }
    }
}

#[test]
fn the_defaults_pass_on_every_api() {
    let providers = ["openai", "responses", "anthropic", "gemini"];
    let agents = providers.map(|it| format!("{it} = {{ model = '{it}/m', tools = ['look'] }}\n")).concat();
    let report = drilled(&format!("[tools.look]\ncommand = ['false']\neffect = 'none'\n[agents]\n{agents}"));
    assert_eq!((report.count(Grade::Pass), report.trials.len()), (4 * 17, 4 * 17), "{report:#?}");
    for model in providers.map(|provider| format!("{provider}/m")) {
        assert_eq!(observed(&report, &model, "empty balance"), "dead (quota), 1 failure");
        assert!(observed(&report, &model, "daily quota").starts_with("done 30m"));
        assert!(observed(&report, &model, "hang").starts_with("done 5m"));
    }
}

#[test]
fn one_attempt_lets_passing_failures_kill_a_job() {
    let report = drilled("[retry]\nattempts = 1\n[agents.a]\nmodel = 'openai/m'");
    let failures =
        ["429 with a wait", "429 with no wait", "500 server error", "503 unavailable", "529 overloaded", "hang"];
    assert_eq!(with(&report, Grade::Harm), failures.map(|failure| format!("openai/m: {failure}")));
}

#[test]
fn a_fallback_saves_the_job_unless_it_shares_the_account_or_the_request_is_at_fault() {
    let report = drilled(
        "[agents]\na = { model = 'openai/m', fallback = ['anthropic/m'] }\n\
         b = { model = 'gemini/m', fallback = ['gemini/other'] }",
    );
    assert_eq!(report.count(Grade::Pass), report.trials.len(), "{report:#?}");
    assert!(observed(&report, "openai/m", "spend cap").ends_with("fell back to anthropic/m"));
    assert!(observed(&report, "openai/m", "400 bad request").starts_with("dead (invalid)"));
    assert!(observed(&report, "gemini/m", "spend cap").starts_with("dead (quota), 2 failures"));
}

#[test]
fn a_deadline_that_ends_a_wait_only_warns() {
    let report = drilled("[agents.a]\nmodel = 'openai/m'\ndeadline = '10m'");
    assert_eq!(with(&report, Grade::Warn), ["openai/m: daily quota"]);
    assert_eq!(report.count(Grade::Harm), 0);
}

#[test]
fn a_job_that_waits_behind_a_halt_does_no_harm() {
    let report = drilled(
        "[agents.a]\nmodel = 'openai/m'\n[workflows.w]\n\
         steps = [{ name = 'one', agent = 'a', optional = true }, { name = 'two', agent = 'a' }]",
    );
    assert_eq!(report.count(Grade::Pass), report.trials.len(), "{report:#?}");
    assert!(report.trials.iter().any(|trial| trial.observed.starts_with("queued (auth)")));
}

#[test]
fn a_sound_workflow_passes_and_only_calls_with_no_check_warn() {
    let report = drilled(
        r#"
        [tools]
        reserve = { command = ["false"], effect = "idempotent" }
        release = { command = ["false"] }
        find = { command = ["false"], effect = "none" }
        notify = { command = ["false"] }
        [tools.charge]
        command = ["false"]
        parameters = { type = "object", properties = { id = { type = "string", pattern = "^ord_" } } }
        approval = true
        check = "find"
        key = "{{ args.order.id }}"
        [mcp.files]
        command = ["false"]
        effect = "none"
        tools.write = { effect = "once", check = "find", key = "{{ args.path }}" }
        [agents.triage]
        model = "anthropic/m"
        prompt = "{{ input.stock.shelf }}{% for line in input.lines %}{{ line.sku }}{% endfor %}"
        tools = ["files.*"]
        output_schema = { type = "object", properties = { code = { type = "string", pattern = "^X$" } } }
        [workflows.order]
        on_held = { tool = "notify", args = { text = "{{ job.message }}" } }
        [[workflows.order.steps]]
        name = "reserve"
        tool = "reserve"
        args = { cents = "{{ input.price + input.tax }}", first = "{{ input.lines[0].sku }}" }
        undo = { tool = "release", args = { receipt = "{{ steps.reserve.receipt.id }}" } }
        [[workflows.order.steps]]
        name = "triage"
        agent = "triage"
        input = { stock = "{{ steps.reserve.stock }}", lines = "{{ input.lines }}" }
        optional = true
        [[workflows.order.steps]]
        name = "charge"
        tool = "charge"
        args = { order = "{{ input.order }}" }
        [[workflows.order.steps]]
        name = "tell"
        tool = "notify"
        optional = true
        "#,
    );
    assert_eq!(with(&report, Grade::Harm), [""; 0]);
    // As the hook, and as the last step.
    assert_eq!(with(&report, Grade::Warn), ["notify: acts, times out", "notify: acts, then crash"].repeat(2));
    assert_eq!(observed(&report, "charge", "refusal"), "dead (tool), 1 send, 0 effects, undid reserve");
    assert!(observed(&report, "charge", "acts, then crash").ends_with("1 send, 1 effect, settled by its check"));
    assert!(observed(&report, "reserve", "acts, times out").ends_with("2 sends, 1 effect"));
    assert!(observed(&report, "files.write", "acts, times out").ends_with("settled by its check"));
    assert!(observed(&report, "files.any_other_tool", "acts, times out").ends_with("2 sends, 0 effects"));
}

#[test]
fn an_effect_that_is_declared_as_none_repeats() {
    let report = drilled(
        "[tools]\npay = { command = ['false'], effect = 'none' }\nrefund = { command = ['false'] }\n\
         [[workflows.w.steps]]\nname = 'pay'\ntool = 'pay'\nundo = { tool = 'refund' }",
    );
    assert_eq!(with(&report, Grade::Harm), ["pay: acts, times out", "pay: acts, then crash"]);
}

#[test]
fn a_program_is_skipped_and_says_so() {
    let config = Config::parse(Path::new("config.toml"), "[programs.own]\ncommand = ['false']".into()).unwrap();
    let report = run(&config, None, None).unwrap();
    assert!(report.trials.is_empty() && report.skipped["own"].contains("program"));
}

#[test]
fn a_task_that_no_made_up_input_suits_is_skipped_until_one_is_given() {
    let source = format!("{PROVIDERS}[agents.a]\nmodel = 'openai/m'\nprompt = '{{{{ input.a[3].b.c }}}}'");
    let config = Config::parse(Path::new("config.toml"), source).unwrap();
    assert!(run(&config, None, None).unwrap().skipped["a"].contains("rienda drill a --input"));
    let input = json!({"a": [0, 0, 0, {"b": {"c": 1}}]});
    assert_eq!(run(&config, Some("a"), Some(&input)).unwrap().count(Grade::Pass), 13);
}

const TOOLS: &str = r#"
[tools]
read = { command = ["false"], effect = "none" }
book = { command = ["false"], effect = "idempotent" }
unbook = { command = ["false"], effect = "idempotent" }
pay = { command = ["false"], effect = "idempotent" }
mail = { command = ["false"] }
"#;

/// Those that have trials, in order.
fn steps(report: &Findings, task: &str) -> Vec<String> {
    let mut steps: Vec<_> = report.trials.iter().filter(|it| it.task == task).map(|it| it.step.clone()).collect();
    steps.dedup();
    steps
}

#[test]
fn lists_rounds_and_waits_get_values_that_suit_them() {
    let report = drilled(&format!(
        r#"{TOOLS}{}"#,
        r#"
        [agents.reader]
        model = "openai/m"
        prompt = "{{ input.page.url }}"
        [workflows.trip]
        output = "{% for it in steps.rooms %}{{ it.code }}{% endfor %}"
        [[workflows.trip.steps]]
        name = "found"
        tool = "read"
        repeat = { until = "{{ result.state == 'ready' and result.count > 4 }}", max = 3, every = "1h" }
        [[workflows.trip.steps]]
        name = "rooms"
        each = "{{ steps.found.rooms }}"
        when = "{{ item.is_free }}"
        tool = "book"
        args = { cents = "{{ item.price * 100 }}" }
        undo = { tool = "unbook", args = { code = "{{ result.code }}", room = "{{ item.name }}" } }
        [[workflows.trip.steps]]
        name = "pages"
        each = "{{ input.pages }}"
        concurrency = 1
        agent = "reader"
        [[workflows.trip.steps]]
        name = "rest"
        sleep = "{{ input.days }}d"
        [[workflows.trip.steps]]
        name = "month"
        sleep = "30d"
        [[workflows.trip.steps]]
        name = "due"
        until = "{{ input.due }}"
        [[workflows.trip.steps]]
        name = "pay"
        tool = "pay"
        "#
    ));
    assert_eq!(report.count(Grade::Pass), report.trials.len(), "{report:#?}");
    assert_eq!(steps(&report, "trip"), ["found.round-1", "rooms.item-2", "pages.item-2.turn-1", "pay"]);
    assert_eq!(observed(&report, "book", "refusal"), "dead (tool), 1 send, 0 effects, undid rooms.item-1");
    assert!(observed(&report, "pay", "refusal").ends_with("undid rooms.item-2, undid rooms.item-1"));
}

#[test]
fn branches_that_exclude_each_other_are_all_drilled() {
    let report = drilled(&format!(
        r#"{TOOLS}{}"#,
        r#"
        [agents.sort]
        model = "openai/m"
        [workflows.w]
        steps = [
            { name = "kind", agent = "sort" },
            { name = "refund", when = "{{ steps.kind == 'refund' }}", tool = "pay" },
            { name = "order", when = "{{ steps.kind == 'order' and input.cents >= 500 }}", tool = "book" },
            { name = "signed", wait_for = "signed:{{ input.id }}", timeout = "3d" },
            { name = "thank", when = "{{ steps.signed is not none }}", tool = "read", args.to = "{{ steps.signed.by }}" },
            { name = "remind", when = "{{ steps.signed is none }}", tool = "unbook" },
        ]
        "#
    ));
    assert_eq!(report.count(Grade::Pass), report.trials.len(), "{report:#?}");
    assert_eq!(steps(&report, "w"), ["kind.turn-1", "refund", "signed", "thank", "order", "remind"]);
    assert_eq!(observed(&report, "signal signed:input.id", "no signal"), "done 72h late, skipped thank");
}

#[test]
fn a_step_that_counts_on_a_signal_warns_and_so_does_one_that_cannot_be_reached() {
    let source = r#"
        [workflows.w]
        steps = [
            { name = "signed", wait_for = "signed", timeout = "1h" },
            { name = "pay", tool = "pay", args.to = "{{ steps.signed.by }}" },
            { name = "never", when = "{{ input.n != input.n }}", tool = "book" },
        ]"#;
    let config = Config::parse(Path::new("config.toml"), format!("{PROVIDERS}{TOOLS}{source}")).unwrap();
    let report = run(&config, None, None).unwrap();
    assert_eq!(with(&report, Grade::Warn), ["signal signed: no signal"]);
    assert_eq!(report.warnings, ["step never of `w` was not drilled: its `when` is false"]);
}

#[test]
fn a_child_may_die_or_be_at_work_in_a_crash() {
    let report = drilled(&format!(
        r#"{TOOLS}{}"#,
        r#"
        hire = { task = "part", description = "Does a part." }
        start = { task = "part", detach = true }
        [workflows.part]
        steps = [{ name = "look", tool = "read", args.at = "{{ input.at }}" }]
        [workflows.whole]
        steps = [
            { name = "room", tool = "book", undo.tool = "unbook" },
            { name = "part", tool = "hire", args.at = 1 },
            { name = "later", tool = "start", args.at = "{{ steps.part.total.cents }}" },
        ]
        "#
    ));
    assert_eq!(report.count(Grade::Pass), report.trials.len(), "{report:#?}");
    assert_eq!(steps(&report, "whole"), ["room", "part", "later"]);
    assert_eq!(observed(&report, "hire", "refusal"), "dead (tool), 1 send, 0 effects, undid room");
    assert_eq!(observed(&report, "hire", "acts, then crash"), "done 2s late, 2 sends, 1 effect");
    assert_eq!(observed(&report, "start", "refusal"), "done, 1 send, 0 effects");
}

#[test]
fn an_on_done_hook_outlasts_its_attempts_and_warns_if_it_can_stay_in_doubt() {
    let report = drilled(&format!(
        r#"{TOOLS}{}"#,
        r#"
        [retry]
        attempts = 1
        [workflows.w]
        steps = [{ name = "rest", sleep = "1s" }]
        on_done = [{ tool = "mail", args.text = "{{ job.output }}" }, { tool = "pay" }]
        "#
    ));
    assert_eq!(with(&report, Grade::Harm), [""; 0]);
    assert_eq!(with(&report, Grade::Warn), ["mail: acts, times out", "mail: acts, then crash"]);
    assert!(observed(&report, "mail", "no connection").contains("2 sends, 1 effect, passed to a courier"));
    assert_eq!(observed(&report, "mail", "refusal"), "done, 1 send, 0 effects, hook failed");
}
