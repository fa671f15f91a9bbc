//! States that a release wrote, kept as text in `fixtures/released/`. Every later release opens each
//! of them and finishes its jobs.

mod numbers;

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Request, Rig, Server, assert_mentions, fate, until_true};

/// Each job's task, its key, which is also its input, and how it stood when its daemon was killed.
const JOBS: [(&str, &str, &str); 11] = [
    ("order", "done", "done"),
    ("order", "dead", "dead tool"),
    ("order", "in-doubt", "held in_doubt"),
    ("order", "mid-workflow", "running"),
    ("order", "mid-undo", "running"),
    ("generous", "cancelled", "cancelled"),
    ("generous", "approval", "held approval"),
    ("helper", "earlier", "done"),
    ("helper", "mid-turn", "running"),
    ("helper", "in-line", "queued"),
    ("script", "mid-program", "running"),
];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released")
}

/// Those that hold [`JOBS`].
fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    folders.filter(|folder| !folder.ends_with("numbers")).collect()
}

/// As in `charge in-doubt`.
fn call(request: &Request) -> String {
    format!("{} {}", &request.path[1..], request.json()["order"].as_str().unwrap())
}

fn receipt(request: &Request) -> Reply {
    Reply::json(200, json!({"receipt": call(request)}))
}

struct Scene {
    rig: Rig,
    model: Mock,
    tool: Mock,
}

impl Scene {
    fn new(release: &Path, postgres: Option<&Server>) -> Self {
        let database = postgres.map_or_else(String::new, |server| format!("database = '{}'\n", server.verified_url()));
        let config = fs::read_to_string(release.join("config.toml")).unwrap();
        let mut rig = Rig::new(&config.replace("[daemon]\n", &format!("[daemon]\n{database}")));
        let (model, tool) = (Mock::new(Reply::chat), Mock::new(receipt));
        rig.env.extend([("MODEL_URL".into(), model.url.clone()), ("TOOL_URL".into(), tool.url.clone())]);
        rig.write("rows.jsonl", "\"row 1\"\n\"row 2\"\n");
        Self { rig, model, tool }
    }

    /// With the dump that it was made from.
    fn on_sqlite(release: &Path) -> (Self, String) {
        let (scene, dump) = (Self::new(release, None), fs::read_to_string(release.join("sqlite.sql")).unwrap());
        fs::create_dir(scene.rig.path("state")).unwrap();
        Connection::open(scene.rig.path("state/rienda.db")).unwrap().execute_batch(&dump).unwrap();
        (scene, dump)
    }

    fn on_postgres(release: &Path, server: &Server) -> (Self, String) {
        let dump = release.join("postgres.sql");
        server.client("psql", &["--set", "ON_ERROR_STOP=1", "--single-transaction", "--file", dump.to_str().unwrap()]);
        (Self::new(release, Some(server)), fs::read_to_string(dump).unwrap())
    }

    /// Makes the job, or finds it.
    fn job(&self, key: &str) -> Value {
        let (task, ..) = JOBS.iter().find(|job| job.1 == key).unwrap();
        let thread: &[&str] = if *task == "helper" { &["--thread", "chat"] } else { &[] };
        self.rig.ask(&[&["submit", task, "--key", key, "--input", &json!(key).to_string()], thread].concat()).remove(0)
    }

    fn batch(&self) -> Vec<Value> {
        self.rig.ask(&["submit", "later", "--file", "rows.jsonl", "--batch", "nightly"])
    }

    fn start_and_be_killed(mut self) -> Rig {
        const CUT_OFF: [&str; 3] = ["ship mid-workflow", "release mid-undo", "ship mid-program"];
        self.tool.answer(|request| match &*call(request) {
            "ship dead" | "ship mid-undo" => Reply::json(422, json!({"error": "no such address"})),
            "charge in-doubt" => Reply::json(500, json!({})),
            call if CUT_OFF.contains(&call) => Reply::never(),
            _ => receipt(request),
        });
        let is_cut_off = |request: &Request| request.json().to_string().contains("charge mid-turn");
        self.model.answer(move |request| if is_cut_off(request) { Reply::never() } else { Reply::chat(request) });
        self.rig.serve();
        self.rig.ask(&["provider", "pause", "shut"]);
        self.batch();
        for (_, key, stands) in JOBS {
            if key == "cancelled" {
                self.rig.act(&self.rig.settled(self.job(key)["id"].as_str().unwrap()), &["cancel", "ID"]);
            }
            until_true(key, || fate(&self.job(key)) == stands);
        }
        until_true("the requests that are cut off", || {
            let calls: Vec<_> = self.tool.requests().iter().map(call).collect();
            CUT_OFF.iter().all(|it| calls.contains(&(*it).into())) && self.model.requests().iter().any(is_cut_off)
        });
        self.rig.stop(Signal::SIGKILL);
        self.rig
    }

    fn read_with_no_daemon(&self) {
        let file = || fs::read(self.rig.path("state/rienda.db")).ok();
        let (before, jobs) = (file(), self.rig.ask(&["jobs"]));
        for (_, key, stood) in JOBS {
            let id = jobs.iter().find(|job| job["key"] == key).unwrap()["id"].as_str().unwrap();
            assert_eq!(fate(&self.rig.job(id)), stood, "{key}");
        }
        assert_eq!(self.rig.ask(&["jobs", "--reason", "paused", "--batch", "nightly"]).len(), 2);
        self.rig.ask(&["report"]);
        assert!(file() == before, "reading changed the file");
    }

    fn finish(mut self, dump: &str) {
        self.read_with_no_daemon();
        self.rig.serve();
        let (rig, ids) = (&self.rig, self.batch().into_iter().map(|job| job["id"].as_str().unwrap().to_owned()));
        for (_, key, stood) in JOBS {
            let expected = match (key, stood) {
                ("mid-undo", _) => "dead tool",
                (_, "running" | "queued") => "done",
                _ => stood,
            };
            let id = self.job(key)["id"].as_str().unwrap().to_owned();
            assert_mentions(dump, &[&id]);
            assert_eq!(fate(&rig.settled(&id)), expected, "{key}");
        }
        assert_eq!(self.job("done")["output"], json!({"receipt": "ship done"}));
        assert_mentions(&self.job("mid-undo")["message"], &["Undone: charge, reserve"]);
        assert_mentions(&self.model.bodies().pop().unwrap()["messages"], &["done earlier", "done mid-turn", "in-line"]);

        // What was cut off goes again under the id that it had, with the results that were recorded.
        let resent = self.tool.requests().into_iter().filter(|request| call(request) != "charge in-line");
        resent.for_each(|request| assert_mentions(dump, &[&request.headers["idempotency-key"]]));
        assert!(self.tool.bodies().contains(&json!({"order": "mid-undo", "receipt": "reserve mid-undo"})));

        let ids: Vec<_> = ids.inspect(|id| assert_eq!(fate(&rig.job(id)), "queued paused")).collect();
        rig.ask(&["provider", "resume", "shut"]);
        assert_eq!(
            ids.iter().map(|id| rig.settled(id)["output"].clone()).collect::<Vec<_>>(),
            ["done row 1", "done row 2"]
        );
        for (key, command) in [
            ("approval", &["approve", "ID"][..]),
            ("in-doubt", &["resolve", "ID", "--ran"]),
            ("dead", &["dead", "retry", "ID"]),
        ] {
            assert_eq!(fate(&rig.act(&self.job(key), command)), "done", "{key}");
        }
        // The key of the first charge is still known.
        assert_eq!(fate(&rig.outcome("helper", json!("done"))), "done");

        let mut calls: Vec<_> = self.tool.requests().iter().map(call).collect();
        calls.sort();
        let expected = "charge dead, charge in-line, gift approval, release mid-undo, reserve dead, \
                        ship dead, ship in-doubt, ship mid-program, ship mid-workflow";
        assert_eq!(calls.join(", "), expected);
    }
}

#[test]
fn each_released_state_opens_on_sqlite_and_its_jobs_finish() {
    for release in releases() {
        let (scene, dump) = Scene::on_sqlite(&release);
        scene.finish(&dump);
    }
}

#[test]
fn each_released_state_opens_on_postgres_and_its_jobs_finish() {
    for release in releases() {
        let Some(server) = Server::new() else { return };
        let (scene, dump) = Scene::on_postgres(&release, &server);
        scene.finish(&dump);
    }
}

#[test]
#[ignore = "it writes the dumps of a new release, into the folder that has only a config"]
fn write_the_states_of_this_release() {
    let release = releases().into_iter().find(|release| !release.join("sqlite.sql").exists()).expect("a new folder");
    write_dumps(&release, Scene::start_and_be_killed);
}

fn write_dumps(release: &Path, play: impl Fn(Scene) -> Rig) {
    let rig = play(Scene::new(release, None));
    fs::write(release.join("sqlite.sql"), dump(&Connection::open(rig.path("state/rienda.db")).unwrap())).unwrap();

    let server = Server::new().expect("PostgreSQL");
    play(Scene::new(release, Some(&server)));
    let dump = server.client("pg_dump", &["--no-owner", "--exclude-table-data", "hosts"]);
    // `\restrict` is unknown to an older psql.
    let is_kept =
        |line: &&str| !line.is_empty() && !["--", "\\restrict", "\\unrestrict"].iter().any(|it| line.starts_with(it));
    fs::write(release.join("postgres.sql"), dump.lines().filter(is_kept).collect::<Vec<_>>().join("\n") + "\n")
        .unwrap();
}

/// Triggers come after the rows, which they would count twice.
fn dump(db: &Connection) -> String {
    let texts = |sql: &str| -> Vec<String> {
        db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let mut lines = texts("SELECT sql FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'");
    for table in texts("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'") {
        let cells =
            texts(&format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')")).join(" || ', ' || ");
        lines.extend(texts(&format!("SELECT 'INSERT INTO {table} VALUES (' || {cells} || ')' FROM {table}")));
    }
    lines.extend(texts("SELECT sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL"));
    lines.extend(texts("SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version"));
    lines.join(";\n") + ";\n"
}
