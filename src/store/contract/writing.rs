//! The one job write: its fence, and the effect keys that commit with it.

use futures_util::future::join_all;
use rienda_actors::fault::Reason;
use rienda_actors::job::Detail;
use rienda_actors::store::KeyOwner;
use serde_json::json;

use super::*;

pub async fn a_write_appends_to_the_journal_and_replaces_the_summary(store: Subject) {
    store.add([job("a")]).await;
    store.take().await;
    let detail =
        Detail { message: Some("why".into()), output: json!({"b": 0.1, "a": [null]}).into(), ..Detail::default() };
    let summaries = [
        Summary { progress: 2, unsettled: true, detail: detail.clone(), ..state(State::Running) },
        state(State::Running),
        Summary { reason: Some(Reason::RateLimit), wake_at: Some(at(5)), progress: 3, ..queued("other/lane") },
        Summary { reason: Some(Reason::InDoubt), unsettled: true, ..state(State::Held) },
        Summary { detail, ..finished(State::Done, 7) },
    ];
    let mut journal = Vec::new();
    for summary in summaries {
        let entries: Vec<_> = (journal.len()..).take(3).map(|n| format!("{{\"n\": {n}}}")).collect();
        journal.extend(entries.clone());
        let write = Write { entries, ..store.draft("a", summary.clone()).await };
        // An actor counts its own writes, and does not read the version back.
        let next_version = write.version + 1;
        store.commit(write).await;

        let stored = store.get("a").await;
        assert_eq!((stored.row.summary, &stored.journal, stored.row.version), (summary, &journal, next_version));
    }
}

/// A write that touches everything that a write can.
async fn full_write(store: &Subject, name: &str) -> Write {
    Write {
        entries: vec!["1".into()],
        definition: Some(Frozen { hash: "second".into(), body: "{}".into() }),
        keys: vec![key_change(name, claimed())],
        alerts: vec![alert(AlertKind::InDoubt, "look")],
        ..store.draft(name, state(State::Held)).await
    }
}

async fn assert_untouched(store: &Subject, name: &str) {
    let Stored { row, journal, .. } = store.get(name).await;
    assert_eq!((row.summary, &*row.definition, journal.len()), (queued(LANE), "first", 0));
    assert_eq!(store.unsent_alerts().await.unwrap(), []);
}

pub async fn a_stale_write_changes_nothing(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    let late = full_write(&store, "a").await;
    store.set("a", queued(LANE)).await;
    assert_eq!(store.write(late.clone()).await.unwrap(), Written::Stale);
    assert_eq!(store.write(Write { job: id("missing"), ..late }).await.unwrap(), Written::Stale);
    assert_untouched(&store, "a").await;
    assert_eq!(store.change_key("b", claimed()).await, Written::Committed);
}

pub async fn one_of_racing_writes_wins(store: Subject) {
    store.add([job("a")]).await;
    let write = full_write(&store, "a").await;
    let answers = join_all((0..20).map(|_| store.write(write.clone()))).await;
    assert_eq!(answers.into_iter().map(Result::unwrap).filter(|it| *it == Written::Committed).count(), 1);
    assert_eq!(store.get("a").await.journal, ["1"]);
    assert_eq!(store.unsent_alerts().await.unwrap()[0].count, 1);
}

pub async fn a_claim_fences_out_earlier_readers(store: Subject) {
    store.add([job("a")]).await;
    let cancel = store.draft("a", finished(State::Cancelled, 1)).await;
    let (_, first) = store.claim_at(0, vec![want(LANE, 1)]).await.jobs.remove(0);
    assert_eq!(first.row.claim, first.row.version);
    assert_eq!(store.write(cancel).await.unwrap(), Written::Stale);

    store.commit(write("a", first.row.version, queued(LANE))).await;
    assert_eq!(store.get("a").await.row.claim, first.row.claim);
    store.take().await;
    assert!(store.get("a").await.row.claim > first.row.claim);
}

pub async fn a_write_can_move_a_job_to_another_definition(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    store.commit(full_write(&store, "a").await).await;
    assert_eq!(store.get("a").await.row.definition, "second");
    assert_eq!(store.definition("second").await.unwrap().unwrap(), "{}");
    assert_eq!(store.get("b").await.row.definition, "first");
}

pub fn taken_by(call: &str, result: Option<&str>) -> Written {
    Written::KeyTaken(KeyOwner { call_id: call.into(), args_digest: "args".into(), result: result.map(Into::into) })
}

pub async fn an_effect_key_has_one_owner(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    assert_eq!(store.change_key("a", claimed()).await, Written::Committed);
    assert_eq!(store.change_key("a", claimed()).await, Written::Committed, "its owner may send again");
    assert_eq!(store.write(full_write(&store, "b").await).await.unwrap(), taken_by("a", None));
    assert_untouched(&store, "b").await;

    let of_another_tool =
        KeyChange { key: EffectKey { tool: "ship".into(), ..effect_key() }, ..key_change("b", claimed()) };
    store.commit(Write { keys: vec![of_another_tool], ..store.draft("b", queued(LANE)).await }).await;
}

pub async fn only_its_owner_settles_or_frees_an_effect_key(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    store.change_key("a", claimed()).await;
    store.change_key("b", settled()).await;
    store.change_key("b", KeyState::Free).await;
    assert_eq!(store.change_key("b", claimed()).await, taken_by("a", None));

    store.change_key("a", settled()).await;
    assert_eq!(store.change_key("b", claimed()).await, taken_by("a", Some("\"receipt\"")));
    store.change_key("a", KeyState::Free).await;
    assert_eq!(store.change_key("b", claimed()).await, Written::Committed);
}
