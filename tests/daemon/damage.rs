//! Rows that cannot be read, on both stores.

use serde_json::Value;

use super::*;
use crate::support::Schema;

/// A daemon with the provider paused, whose tables can be changed behind its back.
struct Scene {
    rig: Rig,
    tool: Mock,
    inbox: Mock,
    schema: Option<Schema>,
}

impl Scene {
    fn on_each_store() -> impl Iterator<Item = Self> {
        [None].into_iter().chain(Schema::new().map(Some)).map(|schema| {
            let (tool, inbox) = (Mock::tool(), Mock::tool());
            let url = schema.iter().map(|schema| format!("daemon.database = '{}'\n", schema.url)).collect::<String>();
            let config = config(&Mock::new(Reply::chat), &tool) + "[agents.b]\nmodel = 'p/m'";
            let rig = Rig::serving(&format!("{url}alerts.url = '{}'\n{config}", inbox.url));
            rig.ask(&["provider", "pause", "p"]);
            Self { rig, tool, inbox, schema }
        })
    }

    /// `JOB` stands for the job's `n`.
    fn change(&self, id: &str, sql: &str) {
        let sql = sql.replace("JOB", &format!("(SELECT n FROM jobs WHERE id = '{id}')"));
        match &self.schema {
            Some(schema) => schema.run(format!("SET search_path = {}; {sql}", schema.name)),
            None => database(&self.rig).execute_batch(&sql).unwrap(),
        }
    }

    fn damaged(&self, task: &str, sql: &str) -> String {
        let id = self.rig.submit(task, json!("damaged"));
        self.change(&id, sql);
        id
    }

    fn until_alert(&self, kind: &str) -> Value {
        crate::support::until(kind, || self.inbox.bodies().into_iter().find(|alert| alert["kind"] == kind))
    }
}

#[test]
fn a_job_that_cannot_be_read_is_set_aside_and_the_rest_go_on() {
    for scene in Scene::on_each_store() {
        let mut damages = vec![
            "UPDATE jobs SET detail = '{broken' WHERE n = JOB",
            "UPDATE jobs SET progress = -1 WHERE n = JOB",
            "UPDATE jobs SET created_at = 9000000000000000000 WHERE n = JOB",
            "UPDATE jobs SET definition = 'gone' WHERE n = JOB",
            "UPDATE inputs SET body = '[1,' WHERE job = JOB",
            "DELETE FROM inputs WHERE job = JOB",
            r#"INSERT INTO journal VALUES (JOB, 1, '{"at": "2027-01-01T00:00:00Z", "kind": "from_a_later_release"}')"#,
        ];
        if scene.schema.is_none() {
            damages.push("UPDATE inputs SET body = CAST(x'22ff22' AS TEXT) WHERE job = JOB");
            damages.push("UPDATE jobs SET thread = CAST(x'ff' AS TEXT), queue = CAST(x'ff' AS TEXT) WHERE n = JOB");
            damages.push("UPDATE jobs SET format = 99 WHERE n = JOB");
        }
        let (rig, ids) = (&scene.rig, damages.iter().map(|sql| scene.damaged("a", sql)).collect::<Vec<_>>());
        let sound = rig.submit("a", json!("sound"));
        assert_eq!(rig.ask(&["jobs"]).len(), ids.len() + 1);
        rig.ask(&["provider", "resume", "p"]);

        assert_eq!(fate(&rig.settled(&sound)), "done");
        for (id, sql) in ids.iter().zip(damages) {
            assert_eq!(fate(&rig.settled(id)), "held unreadable", "{sql}");
            assert!(!rig.job(id)["journal"].to_string().contains("crash"));
        }
        assert_eq!((rig.ask(&["jobs", "--reason", "unreadable"]).len(), scene.tool.count()), (ids.len(), 1));
        assert_mentions(&scene.until_alert("unreadable")["text"], &["rienda release", "rienda dead discard"]);
    }
}

#[test]
fn a_job_that_is_set_aside_is_released_once_mended_or_else_discarded() {
    for scene in Scene::on_each_store() {
        let [mended, lost] = [(); 2].map(|()| scene.damaged("a", "INSERT INTO journal VALUES (JOB, 1, 'garbage')"));
        let rig = &scene.rig;
        rig.ask(&["provider", "resume", "p"]);
        let jobs = [&mended, &lost].map(|id| rig.settled(id));
        for command in ["release", "cancel"] {
            assert_mentions(&rig.fails(1, &[command, &lost]).stderr, &["cannot be read", "dead discard"]);
        }

        scene.change(&mended, "DELETE FROM journal WHERE job = JOB");
        assert_eq!(fate(&rig.act(&jobs[0], &["release", "ID"])), "done");
        assert_eq!((fate(&rig.act(&jobs[1], &["dead", "discard", "ID"])), scene.tool.count()), ("cancelled".into(), 1));
    }
}

#[test]
fn words_of_a_later_release_fail_no_listing_count_or_alert() {
    for scene in Scene::on_each_store() {
        let failure = r#"{"at": "2027-01-01T00:00:00Z", "step": "s", "attempt": 1, "target": "t", "class": "new", "message": ""}"#;
        let held = format!(r#"state = 'held', queue = NULL, reason = 'new', detail = '{{"failures": [{failure}]}}'"#);
        let (rig, id) = (&scene.rig, scene.damaged("b", &format!("UPDATE jobs SET {held} WHERE n = JOB")));
        rig.write("rows.jsonl", "1\n");
        let row = rig.ask(&["submit", "b", "--file", "rows.jsonl", "--batch", "rows"]).remove(0);
        scene.change(row["id"].as_str().unwrap(), "UPDATE jobs SET state = 'new', queue = NULL WHERE n = JOB");
        scene.change(
            &id,
            r#"INSERT INTO alerts VALUES ('one', '{"kind": "new", "text": "news"}', 1, NULL), ('two', '{', 1, NULL)"#,
        );

        assert_eq!(rig.ask(&["jobs"]).iter().map(fate).collect::<Vec<_>>(), ["held other", "held unreadable"]);
        assert_eq!(rig.job(&id)["failures"][0]["class"], "other");
        rig.fails(1, &["submit", "b", "--file", "rows.jsonl", "--batch", "rows", "--wait"]);
        rig.ask(&["reload"]);
        scene.inbox.until_asked(2);
        let mut rig = scene.rig;
        rig.stop(Signal::SIGTERM);
        let kinds: Vec<_> = scene.inbox.bodies().iter().map(|alert| alert["kind"].clone()).collect();
        assert_eq!(kinds, ["other"; 2], "each goes once");
    }
}

#[test]
fn a_result_that_is_lost_is_no_success() {
    for scene in Scene::on_each_store() {
        scene.rig.ask(&["provider", "resume", "p"]);
        let job = scene.rig.outcome("b", json!("x"));
        let id = job["id"].as_str().unwrap();
        scene.change(id, "UPDATE jobs SET detail = '{' WHERE n = JOB");
        assert_mentions(&scene.rig.fails(1, &["wait", id]).stderr, &["stored as done", "cannot be read"]);
    }
}
