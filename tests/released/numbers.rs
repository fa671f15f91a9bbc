//! A state whose keys and digests were made by a release that rounded long numbers and respelled others.

use super::*;

const NUMBERS: [&str; 4] = ["1.50", "1e3", "123456789012345678901234567890", "0.1234567890123456789012345"];

fn folder() -> PathBuf {
    fixtures().join("numbers")
}

fn order(number: &str) -> String {
    format!(r#"{{"order": {number}}}"#)
}

fn id(job: &Value) -> &str {
    job["id"].as_str().unwrap()
}

fn paid(_: &Request) -> Reply {
    Reply::json(200, json!({"paid": 1.5}))
}

struct Numbers(Scene);

impl Numbers {
    fn new(scene: Scene) -> Self {
        let lines = |tool: &str| NUMBERS.map(|number| format!("{tool}{}\n", order(number))).concat();
        scene.rig.write("rows.jsonl", lines(""));
        scene.rig.write("steady.txt", lines("gift ") + "ship {}\n");
        scene.rig.write("fickle.txt", format!("gift {}\n", order("3.50")));
        scene.tool.answer(paid);
        Self(scene)
    }

    /// Makes the job, or finds it.
    fn job(&self, task: &str, key: &str, input: &str) -> Value {
        let thread: &[&str] = if task == "chat" { &["--thread", "chat"] } else { &[] };
        self.0.rig.ask(&[&["submit", task, "--key", key, "--input", input], thread].concat()).remove(0)
    }

    fn say(&self, text: &str) -> Value {
        self.job("chat", text, &json!(text).to_string())
    }

    fn fate_of(&self, job: &Value) -> String {
        fate(&self.0.rig.settled(id(job)))
    }

    fn be_killed_while_shipping(&mut self, program: &str) -> Value {
        let shipped = || self.0.tool.paths().iter().filter(|path| *path == "/ship").count();
        self.0.tool.answer(|request| if request.path == "/ship" { Reply::never() } else { paid(request) });
        let (before, job) = (shipped(), self.job(program, program, "{}"));
        until_true("the program to ship", || shipped() > before);
        self.0.rig.stop(Signal::SIGKILL);
        self.0.tool.answer(paid);
        job
    }

    fn start_and_be_killed(mut self) -> Rig {
        let model = self.0.model.clone();
        self.0.model.answer(move |request| match model.count() {
            1 => Reply::chat(request),
            2 => Reply::with_headers(429, &[("retry-after-ms", "1250")], json!({"error": {"message": "slow down"}})),
            _ => Reply::never(),
        });
        self.0.rig.write("fickle.txt", format!("gift {}\nship {{}}\n", order("2.50")));
        self.0.rig.serve();
        let fickle = self.be_killed_while_shipping("fickle");
        self.0.rig.write("fickle.txt", format!("gift {}\n", order("3.50")));
        self.0.rig.serve();
        assert_eq!(self.fate_of(&fickle), "held diverged");

        self.0.rig.ask(&["provider", "pause", "shut"]);
        self.0.batch();
        NUMBERS.iter().for_each(|number| assert_eq!(self.fate_of(&self.job("pay", number, &order(number))), "done"));
        self.say("first");
        self.say("second");
        until_true("the chat to be cut off", || self.0.model.count() == 3);
        self.be_killed_while_shipping("steady");
        self.0.rig
    }

    fn finish(mut self, dump: &str) {
        self.0.rig.serve();
        let Scene { rig, model, tool } = &self.0;
        let known = |job: Value| {
            assert_mentions(dump, &[id(&job)]);
            job
        };
        for number in NUMBERS {
            assert_eq!(fate(&known(self.job("pay", number, &order(number)))), "done", "{number}");
            let again = self.job("pay", &format!("again {number}"), &order(number));
            assert_eq!(rig.settled(id(&again))["output"], json!({"paid": 1.5}), "{number}");
        }
        assert_eq!(self.fate_of(&known(self.job("steady", "steady", "{}"))), "done");

        assert_mentions(dump, &[":1.25", r#""history":[{"prompt":"first""#]);
        assert_eq!(self.fate_of(&known(self.say("second"))), "done");
        let third = self.say("third");
        assert_eq!(self.fate_of(&third), "done");
        let said = |body: &Value| {
            let texts = body["messages"].as_array().unwrap().iter().map(|message| message["content"].as_str().unwrap());
            texts.collect::<Vec<_>>().join(", ")
        };
        let said: Vec<_> = model.bodies().iter().map(said).collect();
        assert_eq!(said, ["first, done first, second", "first, done first, second, done second, third"]);
        assert_mentions(&rig.run(&["show", id(&third)]).stdout, &["recalled 2 exchanges"]);

        let rows: Vec<_> = self.0.batch().into_iter().map(known).collect();
        rig.ask(&["provider", "resume", "shut"]);
        assert_eq!(rows.iter().map(|row| self.fate_of(row)).collect::<Vec<_>>(), ["done"; 4]);
        assert_eq!((Vec::from_iter(self.0.batch().into_iter().map(known)).len(), model.count()), (4, 6));

        let fickle = known(self.job("fickle", "fickle", "{}"));
        assert_eq!(fate(&fickle), "held diverged");
        // That release recorded no call to allow, so the job first shows which one it is.
        assert_mentions(&rig.act(&fickle, &["release", "ID"])["message"], &["--call"]);
        assert_eq!(fate(&rig.act(&fickle, &["release", "ID"])), "done");
        assert_eq!(tool.paths(), ["/ship", "/gift"]);
        assert_eq!(tool.bodies()[1], json!({"order": 3.5}));
    }
}

#[test]
fn keys_with_numbers_in_them_still_hold_on_sqlite() {
    let (scene, dump) = Scene::on_sqlite(&folder());
    Numbers::new(scene).finish(&dump);
}

#[test]
fn keys_with_numbers_in_them_still_hold_on_postgres() {
    let Some(server) = Server::new() else { return };
    let (scene, dump) = Scene::on_postgres(&folder(), &server);
    Numbers::new(scene).finish(&dump);
}

#[test]
#[ignore = "it shows how the dumps were written, by the release that RELEASED_BINARY names"]
fn write_the_numbers_of_a_release() {
    assert!(!folder().join("sqlite.sql").exists(), "released states never change");
    write_dumps(&folder(), |mut scene| {
        scene.rig.binary = std::env::var_os("RELEASED_BINARY").expect("RELEASED_BINARY").into();
        Numbers::new(scene).start_and_be_killed()
    });
}
