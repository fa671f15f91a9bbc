//! What most tests set up and ask: a provider, scripted answers, and how a job ended.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Mock, Ran, Reply, Request, Rig, until, until_true};

/// Retries that take no time.
pub const QUICK: &str = "[retry]\nbase = '5ms'\nmax = '20ms'\n";

/// [`QUICK`], and the provider `p`. Keys that follow belong to that provider.
pub fn provider(model: &Mock) -> String {
    format!("{QUICK}[providers.p]\napi = 'openai'\nbase_url = '{}/v1'\nramp = false\n", model.url)
}

/// A workflow named after `tool`, whose one step passes it the input's `order`.
pub fn one_step(tool: &str) -> String {
    format!(
        "\n[[workflows.{tool}.steps]]\nname = 'only'\ntool = '{tool}'\nargs = {{ order = '{{{{ input.order }}}}' }}\n"
    )
}

/// A job's state and reason, as in `done` or `held in_doubt`.
pub fn fate(job: &Value) -> String {
    [&job["state"], &job["reason"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_mentions(text: &(impl ToString + ?Sized), words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "`{word}` is missing from: {text}");
    }
}

/// Waits until the process whose id is written in `pid` has ended.
#[track_caller]
pub fn until_ended(pid: &str) {
    let pid = pid.trim().parse().unwrap();
    // In a container, nobody may be there to reap an orphan.
    let is_zombie = || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    until_true("a child to end", || kill(Pid::from_raw(pid), None).is_err() || is_zombie());
}

impl Reply {
    /// A chat completion that used 15 tokens.
    pub fn completion(message: Value, finish_reason: &str) -> Self {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
        Self::json(200, json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}))
    }

    pub fn says(text: &str) -> Self {
        Self::completion(json!({"role": "assistant", "content": text}), "stop")
    }

    /// Calls each tool with the arguments as they are written. The ids are `c0`, `c1` and so on.
    pub fn calls(calls: &[(&str, &str)]) -> Self {
        let calls = calls.iter().enumerate().map(|(index, (name, args))| {
            json!({"id": format!("c{index}"), "type": "function", "function": {"name": name, "arguments": args}})
        });
        Self::completion(json!({"role": "assistant", "tool_calls": calls.collect::<Vec<_>>()}), "tool_calls")
    }

    /// A model that, offered tools, calls the first with the prompt as `order`. Given a result, or no
    /// tools, it says "done PROMPT".
    pub fn chat(request: &Request) -> Self {
        let body = request.json();
        let messages = body["messages"].as_array().unwrap();
        let prompt = messages.iter().rfind(|it| it["role"] == "user").unwrap()["content"].as_str().unwrap();
        match body["tools"][0]["function"]["name"].as_str() {
            Some(name) if messages.last().unwrap()["role"] != "tool" => {
                Self::calls(&[(name, &json!({"order": prompt}).to_string())])
            }
            _ => Self::says(&format!("done {prompt}")),
        }
    }

    /// An error in OpenAI's shape.
    pub fn error(status: u16, code: &str) -> Self {
        Self::json(status, json!({"error": {"code": code, "type": code, "message": format!("it says {code}")}}))
    }

    pub fn hang_up() -> Self {
        Self::raw(|_| Ok(()))
    }
}

impl Mock {
    /// The handler is also told how many requests came before.
    pub fn counting(handler: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static) -> Self {
        let seen = AtomicUsize::new(0);
        Self::new(move |request| handler(seen.fetch_add(1, Ordering::SeqCst), request))
    }

    pub fn count(&self) -> usize {
        self.requests().len()
    }

    pub fn paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.path).collect()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(Request::json).collect()
    }

    pub fn call_ids(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.headers["idempotency-key"].clone()).collect()
    }

    #[track_caller]
    pub fn until_asked(&self, times: usize) {
        until_true("a request", || self.count() >= times);
    }
}

/// Keeps a mock's answers back until the test opens it.
#[derive(Clone, Default)]
pub struct Latch(Arc<OnceLock<()>>);

impl Latch {
    pub fn open(&self) {
        self.0.get_or_init(|| ());
    }

    pub fn wait(&self) {
        self.0.wait();
    }

    /// The handler, run only once this is open.
    pub fn before<F: Fn(&Request) -> Reply>(&self, handler: F) -> impl Fn(&Request) -> Reply + use<F> {
        let opened = self.0.clone();
        move |request| {
            opened.wait();
            handler(request)
        }
    }
}

impl Rig {
    /// Submits a job and waits until it has settled.
    #[track_caller]
    pub fn outcome(&self, task: &str, input: Value) -> Value {
        self.settled(&self.submit(task, input))
    }

    /// Runs `rienda ARGS` where `ID` stands for the job's id, and waits until the job has settled again.
    #[track_caller]
    pub fn act(&self, job: &Value, args: &[&str]) -> Value {
        let id = job["id"].as_str().unwrap();
        self.ask(&args.iter().map(|arg| if *arg == "ID" { id } else { arg }).collect::<Vec<_>>());
        self.settled(id)
    }

    #[track_caller]
    pub fn until_fate(&self, id: &str, expected: &str) -> Value {
        until(expected, || Some(self.job(id)).filter(|job| fate(job) == expected))
    }

    /// Runs a command that must exit with `code`.
    #[track_caller]
    pub fn fails(&self, code: i32, args: &[&str]) -> Ran {
        let ran = self.run(args);
        assert_eq!(ran.code, code, "{args:?}: {ran:?}");
        ran
    }

    /// `kill -9`, and a new daemon.
    pub fn crash(&mut self) {
        self.stop(Signal::SIGKILL);
        self.serve();
    }

    /// Replaces some text in the config, and has the daemon take it up.
    #[track_caller]
    pub fn reconfigure(&self, old: &str, new: &str) {
        let config = self.read("config.toml");
        assert_mentions(&config, &[old]);
        self.write("config.toml", config.replace(old, new));
        self.ask(&["reload"]);
    }

    /// Waits until a child has written a whole line to the file.
    #[track_caller]
    pub fn until_written(&self, name: &str) -> String {
        until(name, || Some(self.read(name)).filter(|text| text.ends_with('\n')))
    }
}
