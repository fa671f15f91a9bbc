use super::*;

/// Valid as it is. A test's own lines come first, so their numbers are as written.
const BASE: &str = r#"
providers.main = { api = "simulated" }
tools.charge = { url = "http://localhost/charge" }
tools.gated = { url = "http://localhost/gated", approval = true }
mcp.files = { command = ["server"] }
agents.support = { model = "main/m" }
"#;

fn load(lines: &str) -> Result<Config, ConfigError> {
    Config::parse(Path::new("config.toml"), format!("{lines}\n{BASE}"))
}

fn errors(lines: &str) -> String {
    load(lines).err().unwrap_or_else(|| panic!("no error in: {lines}")).0
}

fn warnings(config: &Config) -> String {
    let (providers, tools) = Default::default();
    let advice = config.advice(&config.settings(&Disabled { providers, tools }));
    advice.iter().map(|problem| config.render(problem)).collect()
}

/// Each line is `config | message`. In the config, `»` stands before where the caret belongs.
fn assert_reports(level: &str, report: fn(&str) -> String, cases: &str) {
    let mut wrong = String::new();
    for (marked, message) in cases.trim().lines().map(|case| case.trim().rsplit_once(" | ").unwrap()) {
        let said = report(&marked.replace('»', ""));
        let place = format!("config.toml:1:{}\n", marked.find('»').unwrap() + 1);
        let is_alone = said.matches("config.toml:").count() == 1;
        if !(said.starts_with(level)
            && said.lines().next().unwrap().contains(message)
            && said.contains(&place)
            && is_alone)
        {
            wrong += &format!("\n{marked} | {message}\n{said}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn assert_errors(cases: &str) {
    assert_reports("error: ", errors, cases);
}

#[test]
fn the_shipped_config_and_an_empty_one_have_no_errors_or_warnings() {
    for source in [include_str!("../../config.toml"), BASE, ""] {
        assert_eq!(warnings(&Config::parse(Path::new("config.toml"), source.into()).unwrap()), "");
    }
}

#[test]
fn an_unknown_key_is_shown_with_its_line_a_caret_and_the_nearest_match() {
    let source = "# año\r\n[retry]\r\natempts = 3\r\n";
    let error = Config::parse(Path::new("etc/config.toml"), source.into()).err().unwrap().0;
    let expected = [
        "error: unknown key `atempts`; did you mean `attempts`?",
        " --> etc/config.toml:3:1",
        "  |",
        "3 | atempts = 3",
        "  | ^^^^^^^",
    ];
    assert_eq!(error.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn every_fault_of_a_well_formed_file_is_reported_at_once() {
    let source = "[[workflows.w.steps]]\nname = 'a'\ntool = 'x'\n\n[[workflows.w.steps]]\nname = 'b'\nagent = 'y'\n";
    let error = Config::parse(Path::new("config.toml"), source.into()).err().unwrap().0;
    let places: Vec<_> = error.lines().filter_map(|line| line.split_once("--> ")).map(|(_, place)| place).collect();
    assert_eq!(places, ["config.toml:3:8", "config.toml:7:9"]);
}

#[test]
fn values_of_the_wrong_form_are_explained_in_a_configs_words() {
    assert_errors(
        r#"
        »agent.a = {} | unknown key `agent`; did you mean `agents`?
        providers.p = { api = »"antropic" } | unknown value `antropic`; did you mean `anthropic`?
        providers.p = { api = »"x" } | choose from openai, openai-responses
        providers.p = »{} | missing key `api`
        providers.p = { api = "openai", timeout = »"soon" } | write one like 250ms
        providers.p = { api = "openai", timeout = »30 } | a duration in quotes
        providers.p = { api = "openai", api_key = »"$KEY" } | needs braces
        providers.p = { api = "openai", limits = { rpm = »0 } } | a whole number above 0
        providers.p = { api = "openai", ramp = »"no" } | a table, true or false
        providers.p = { api = "openai", ramp = { »start_rmp = 1 } } | did you mean `start_rpm`?
        providers.p = { api = "openai", day_timezone = »"Madrid" } | not a time zone
        agents.a = { model = »"m" } | PROVIDER/MODEL
        agents.a = { model = "main/m", history = »300 } | a whole number from 0 to 255
        agents.a = { model = "main/m", tools = »"charge" } | a list in square brackets
        tools.t = { url = "http://a", method = »"SEND" } | is not GET, POST
        tools.t = { url = "http://a", parameters = »{ type = "text" } } | not a valid JSON Schema
        "#,
    );
}

#[test]
fn providers_are_checked() {
    assert_errors(
        r#"
        providers.»"a b" = { api = "openai" } | a name is 1 to 64 letters
        providers.»tools = { api = "openai" } | the name `tools` is taken
        providers.p = { api = "openai", timeout = »"0s" } | longer than zero
        providers.p = { api = "openai", ramp = { double_every = »"0s" } } | longer than zero
        providers.p = { api = "openai", breaker = { cooldown = »"0s" } } | longer than zero
        providers.p = { api = "openai", breaker = { error_rate = »50.0 } } | a share, from 0.05 to 1
        providers.p = { api = "openai", base_url = »"localhost:80" } | begins with http://
        providers.p = { api = "openai", headers = { "a b" = »"c" } } | cannot be the name of a header
        providers.p = { api = "openai", »simulate = {} } | only with api = "simulated"
        providers.p = { api = "simulated", simulate = { failure_rate = »nan } } | a share, from 0 to 1
        providers.p = { api = "simulated", base_url = »"http://a" } | has no URL
        providers.p = { api = "gemini", max_tokens_field = »"n" } | only with api = "openai"
        providers.p = { api = "openai", pools.a.models = ["m"], pools.b.models = [»"m"] } | another pool
        "#,
    );
}

#[test]
fn tools_and_mcp_servers_are_checked() {
    assert_errors(
        r#"
        tools.»t = {} | exactly one of `url`, `command`, `task`
        tools.»t = { url = "http://a", command = ["a"] } | either `url` or `command`
        tools.t = { command = ["a"], method = »"GET" } | `method` goes only with `url`
        tools.t = { url = "http://a", »env = { A = "b" } } | `env` goes only with `command`
        tools.t = { url = »"example.com" } | begins with http://
        tools.t = { url = »"http://a/{{ arg.id }}" } | cannot read `arg`; did you mean `args`?
        tools.t = { url = "http://a", headers = { a = »"{{ input }}" } } | cannot read `input`
        tools.t = { url = "http://a", body = »"{{ input }}" } | cannot read `input`
        tools.t = { url = "http://a", key = »"{{ input }}" } | cannot read `input`
        tools.t = { url = "http://a", »limits = { tpm = 1 } } | a tool uses no tokens
        tools.t = { url = "http://a", »outcomes = { done = [409], refused = [409] } } | 409 has two outcomes
        tools.t = { command = ["a"], »outcomes = { done = [409] } } | can never end with 409
        tools.t = { command = »[] } | begins with the program to run
        tools.t = { command = »["{{ args.program }}"] } | cannot be a template
        tools.t = { command = ["sh", "-c", »"echo {{ args.text }}"] } | would be run as code
        tools.t = { command = ["a", »"${KEY}"] } | pass secrets in `env`
        tools.t = { command = ["a", »"--key=${KEY}"] } | pass secrets in `env`
        tools.t = { url = "http://a", »body = { auth = ["${KEY}"] } } | pass secrets in `url` or `headers`
        tools.t = { url = "http://a", headers = { a = »"Bearer $KEY" } } | needs braces
        tools.t = { url = "http://a", check = »"chrage" } | did you mean `charge`?
        tools.t = { url = "http://a", check = »"gated" } | needs approval
        tools.t = { url = "http://a", effect = "none", check = »"charge" } | needs no `check`
        mcp.»s = { command = [] } | either `command` or `url`
        mcp.s = { command = ["a", »"${KEY}"] } | pass secrets in `env`
        mcp.»charge = { command = ["a"] } | a tool has this name too
        mcp.s = { command = ["a"], effect = "none", trust_hints = »true } | either `effect` or `trust_hints`
        mcp.s = { command = ["a"], tools.t.check = »"files.*" } | name one tool here
        "#,
    );
}

#[test]
fn agents_and_workflows_are_checked() {
    assert_errors(
        r#"
        agents.a = { model = »"mian/m" } | no provider `mian`; did you mean `main`?
        agents.a = { model = "main/m", fallback = ["main/n", »"main/m"] } | already tried before this
        agents.a = { model = "main/m", tools = ["files.*", »"file.read"] } | no MCP server `file`
        agents.a = { model = "main/m", prompt = »"{{ inputs.text }}" } | did you mean `input`?
        agents.a = { model = "main/m", params = { stream = »true } } | Rienda sets `stream` itself
        agents.a = { model = "main/m", on_held = { tool = »"gated" } } | needs approval
        workflows.»support = { steps = [{ name = "a", tool = "charge" }] } | an agent has this name too
        workflows.»w = { steps = [] } | 1 to 200 steps
        workflows.w.steps = [»{ name = "a" }] | exactly one of `tool`, `agent`, `sleep`
        workflows.w.steps = [{ name = »"a.b", tool = "charge" }] | a name is 1 to 64 letters
        workflows.w.steps = [{ name = »"on_dead", tool = "charge" }] | the hooks have this name
        workflows.w.steps = [{ name = »"files", tool = "charge" }] | an MCP server has this name
        workflows.w.steps = [{ name = "a", tool = "charge" }, { name = »"a", tool = "charge" }] | an earlier step
        workflows.w.steps = [{ name = "a", agent = »"suport" }] | did you mean `support`?
        workflows.w.steps = [{ name = "a", agent = "support", »args = {} }] | `args` goes only with `tool`
        workflows.w.steps = [{ name = "a", tool = "charge", args = »"{{ steps.a }}" }] | no earlier step `a`
        workflows.w.steps = [{ name = "a", tool = "charge", undo = { tool = »"x", args = "{{ steps.a }}" } }] | no tool `x`
        workflows.w.steps = [{ name = "a", sleep = "1s", after = »["b"] }, { name = "b", sleep = "1s" }] | a circle of `a`, `b`
        workflows.w.steps = [{ name = "a", sleep = "1s" }, { name = "b", after = [], sleep = »"{{ steps.a }}" }] | may not have run
        workflows.w.steps = [{ name = "a", sleep = "1s", after = [»"c"] }] | no step `c`
        workflows.w.steps = [{ name = "a", sleep = »"soon" }] | not a duration
        workflows.w.steps = [{ name = "a", until = »"31/1/2030" }] | not a time
        workflows.w.steps = [{ name = "a", wait_for = »"s" }] | needs a `timeout`
        workflows.w.steps = [{ name = "a", tool = "charge", each = »"input.pages" }] | one expression in braces
        workflows.w.steps = [{ name = "a", tool = "charge", when = »"input.ok" }] | the same text for every job
        workflows.w.steps = [{ name = "a", tool = "charge", args = »"{{ item }}" }] | cannot read `item`
        workflows.w.steps = [{ name = "a", tool = "charge", concurrency = »2 }] | only with `each`
        workflows.w = { steps = [{ name = "a", sleep = "1s" }], on_done = [{ tool = "charge" }, { tool = »"x" }] } | no tool `x`
        tools.t.task = »"suport" | did you mean `support`?
        tools.t = { task = "support", timeout = »"1m" } | takes no `timeout`
        tools.t = { task = "support", approval_timeout = »"1m" } | only with approval = true
        "#,
    );
}

#[test]
fn programs_are_checked() {
    assert_errors(
        r#"
        programs.»"a b" = { command = ["a"] } | a name is 1 to 64 letters
        programs.»support = { command = ["a"] } | an agent or a workflow has this name too
        programs.p = »{} | missing key `command`
        programs.p = { command = »[] } | begins with the program to run
        programs.p = { command = ["a", »"${KEY}"] } | pass secrets in `env`
        programs.p = { command = ["a"], timeout = »"0s" } | longer than zero
        programs.p = { command = ["a"], concurrency = »0 } | a whole number above 0
        programs.p = { command = ["a"], tools = ["files.*", »"chrage"] } | did you mean `charge`?
        programs.p = { command = ["a"], providers = [»"mian"] } | no provider `mian`; did you mean `main`?
        programs.p = { command = ["a"], on_held = { tool = »"gated" } } | needs approval
        programs.p = { command = ["a"], on_dead = { tool = "charge", args = »"{{ args }}" } } | cannot read `args`
        "#,
    );
    let workflow = "workflows.w.steps = [{ name = 'a', tool = 'charge' }]";
    assert!(errors(&format!("{workflow}\nprograms.w.command = ['a']")).contains("a workflow has this name too"));
}

#[test]
fn webhooks_schedules_and_alerts_are_checked() {
    assert_errors(
        r#"
        webhooks.»h = { verify = "slack", secret = "${S}", run = "support" } | needs `listen`
        schedules.s = { cron = "0 0 * * *", run = »"suport" } | no task `suport`; did you mean `support`?
        schedules.»s = { cron = "0 0 * * *", run = "support", input = 1, file = "a" } | either `input` or `file`
        schedules.s = { cron = "0 0 * * *", run = "support", key_field = »"id" } | only with `file`
        »alerts = {} | either `url` or `command`
        alerts = { command = ["a", »"${KEY}"] } | pass secrets in `env`
        daemon.lease = »"1s" | at least 2s
        alerts = { url = »"ftp://a" } | begins with http://
        "#,
    );
    assert_reports(
        "error: ",
        |hook| errors(&format!("{hook}\ndaemon.listen = '127.0.0.1:0'")),
        r#"
        webhooks.h = { verify = "slack", secret = "${S}", run = "support", verify_token = »"${T}" } | only WhatsApp
        webhooks.h = { verify = "slack", secret = "${S}", run = "support", key = »"input.id" } | the same for every event
        webhooks.h = { verify = "slack", secret = "${S}", run = "support", when = »"{{ body }}" } | cannot read `body`
        "#,
    );
}

#[test]
fn what_is_valid_and_unwise_gets_a_warning() {
    assert_reports(
        "warning: ",
        |lines| warnings(&load(lines).unwrap()),
        r#"
        retry.attempts = »7 | more than 6 attempts
        tools.t = { url = "http://a", retry.attempts = »7 } | more than 6 attempts
        workflows.w.steps = [{ name = "a", tool = "charge", retry.attempts = »7 }] | more than 6 attempts
        daemon.shutdown_grace = »"30s" | could leave its call in doubt
        agents.a = { model = "main/m", deadline = »"1m" } | one request to `main/m` may take 5m
        "#,
    );
    let capped = |tokens| {
        let provider = "providers.p = { api = 'simulated', limits.tpm = 100 }";
        warnings(&load(&format!("{provider}\nagents.a = {{ model = 'p/m', max_tokens = {tokens} }}")).unwrap())
    };
    assert!(capped(101).contains("the whole token limit of `p/m` (100)"));
    assert_eq!(capped(100), "");
    assert_eq!(warnings(&load("retry.attempts = 6\ndaemon.shutdown_grace = '31s'").unwrap()), "");
}

#[test]
fn a_param_that_the_default_version_of_an_api_refuses_gets_a_warning() {
    let with = |more| {
        let agent = "agents.a = { model = 'p/m', params.temperature = 0 }";
        warnings(&load(&format!("providers.p = {{ api = 'anthropic'{more} }}\n{agent}")).unwrap())
    };
    assert!(with("").contains("refuses `temperature`"));
    assert_eq!([with(", api_version = '2023-06-01'"), with(", base_url = 'http://localhost'")], ["", ""]);
}

#[test]
fn no_message_repeats_a_secret_that_is_written_in_the_file() {
    let long = "sk-a1B2c3D4e5F6g7H8i9";
    for (secret, line) in [
        ("hunter", r#"providers.p = { api = "x", api_key = "§" }"#),
        ("hunter", r#"providers.p.api_key = "§"#),
        ("hunter", r#"providers.p = { api = "x", headers = { Authorization = "Bearer §" } }"#),
        ("hunter", r#"tools.t = { env = { STRIPE_KEY = '§' } }"#),
        ("hunter", r#"alerts.url = "htp://me:§@example.com""#),
        (long, r#"providers.p.api_kye = "§""#),
        (long, r#"providers.p.headers = "Bearer §""#),
        (long, r#"alerts.url = "hooks.example.com/services/§""#),
    ] {
        let error = errors(&line.replace('§', secret));
        assert!(error.contains("******") && !error.contains(&secret[3..]), "{error}");
    }
    let harmless = r#"agents.a = { model = "x/big-model-4-5-20270101", params = { api_key = "${KEY}" } }"#;
    assert!(errors(harmless).contains(harmless));
}

#[test]
fn the_grace_covers_the_slowest_tool_that_has_an_effect() {
    let grace = |lines| load(lines).unwrap().shutdown_grace().as_secs();
    assert_eq!(grace(""), 35);
    assert_eq!(grace("tools.t = { url = 'http://a', timeout = '2m' }"), 125);
    assert_eq!(grace("tools.t = { url = 'http://a', timeout = '2m', effect = 'none' }"), 35);
}

#[test]
fn the_state_folder_is_found_beside_a_config_that_has_a_slip_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    assert!(state_dir(&path).unwrap_err().0.contains("cannot read the config"));
    std::fs::write(&path, "\u{feff}[daemon]\nstate_dir = 'here'\nslip = 1").unwrap();
    assert_eq!(state_dir(&path).unwrap(), folder.path().join("here"));
}
