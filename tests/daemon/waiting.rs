//! Why jobs wait: behind a stalled lane, and after crashes.

use super::*;

fn submit_rows(rig: &Rig, task: &str, rows: usize) {
    rig.write("rows.jsonl", (0..rows).map(|row| format!("\"{row}\"\n")).collect::<String>());
    rig.ask(&["submit", task, "--file", "rows.jsonl"]);
}

#[test]
fn a_reason_finds_the_jobs_behind_a_stalled_lane() {
    let model = Mock::new(|_| Reply::error(429, "insufficient_quota"));
    let idle = "[providers.idle]\napi = 'simulated'\n[agents.b]\nmodel = 'idle/m'";
    let rig = Rig::serving(&format!(
        "daemon = {{ listen = '127.0.0.1:0', token = 't' }}\n{}{idle}",
        config(&model, &Mock::tool())
    ));
    rig.ask(&["provider", "pause", "idle"]);
    assert_eq!(fate(&rig.outcome("a", json!("first"))), "dead quota");
    // More than a page of other jobs comes between.
    submit_rows(&rig, "b", 1100);
    submit_rows(&rig, "a", 3);

    let fates = |args: &[&str]| rig.ask(args).iter().map(fate).collect::<Vec<_>>();
    assert_eq!(fates(&["jobs", "--reason", "quota"]), ["dead quota", "queued quota", "queued quota", "queued quota"]);
    assert_eq!(fates(&["dead", "list", "--reason", "quota"]), ["dead quota"]);
    let get = |query: &str| rig.http(&format!("GET /v1/jobs?{query}"), &[("authorization", "Bearer t")], "");
    assert_eq!(get("reason=quota&state=queued&limit=2").1.matches(r#""reason":"quota""#).count(), 2);
    assert_eq!(get("reason=qouta").0, 400);
    assert_eq!(fates(&["cancel", "--reason", "quota"]), ["cancelled"; 3]);

    assert_eq!(fates(&["jobs", "--reason", "paused"]).len(), 1100);
}

#[test]
fn after_three_kills_jobs_resume_by_halves_and_say_why_they_wait() {
    let model = Mock::new(|_| Reply::never());
    let mut rig = Rig::serving(&config(&model, &Mock::tool()));
    submit_rows(&rig, "a", 16);
    let mut sent = 0;
    for together in [16, 16, 16, 8] {
        sent += together;
        model.until_asked(sent);
        assert_eq!(rig.ask(&["jobs", "--state", "running"]).len(), together);
        rig.crash();
    }
    model.until_asked(sent + 4);
    let waiting = rig.ask(&["jobs", "--reason", "crash"]);
    assert_eq!(waiting.len(), 12);
    assert_mentions(&waiting[0]["message"], &["died several times", "at a time"]);

    model.answer(|_| Reply::says("finished"));
    rig.crash();
    until_true("all to finish", || rig.ask(&["status"])[0]["jobs"]["done"] == 16);
}

#[test]
fn only_a_crash_while_alone_counts_against_a_job() {
    let model = Mock::new(|_| Reply::never());
    let mut rig = Rig::serving(&config(&model, &Mock::tool()));
    let suspect = rig.submit("a", json!("suspect"));
    for sent in 1..=3 {
        model.until_asked(sent);
        rig.crash();
    }
    let bystander = rig.submit("a", json!("bystander"));
    model.until_asked(5);
    model.answer(
        |request| if request.json().to_string().contains("suspect") { Reply::never() } else { Reply::says("hi") },
    );
    for sent in 6..=8 {
        rig.crash();
        model.until_asked(sent);
        assert_eq!(fate(&rig.job(&suspect)), "running");
        assert_mentions(&rig.until_fate(&bystander, "queued crash")["message"], &["tried alone"]);
    }
    rig.crash();
    assert_eq!([&suspect, &bystander].map(|id| fate(&rig.settled(id))), ["dead crash", "done"]);
}
