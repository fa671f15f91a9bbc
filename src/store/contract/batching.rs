//! Batches that are sampled, redone, limited or large.

use rienda_actors::fault::Reason;
use rienda_actors::store::{Ended, Redo};

use super::*;

fn changed(mut submission: Submission, change: impl FnOnce(&mut NewBatch)) -> Submission {
    change(submission.batch.as_mut().unwrap());
    submission
}

pub async fn a_sample_stays_open_until_its_file_adds_the_other_rows(store: Subject) {
    let sample = batch("first", "rows", Attach::WhileUnfinished, [NewJob { position: Some(2), ..job("tried") }]);
    store.offer(changed(sample, |it| (it.is_sample, it.about) = (true, Some("about".into())))).await.unwrap();
    store.set("tried", finished(State::Done, 1)).await;
    assert!(store.batch("first").await.unwrap().is_sample);

    let all = Submission { at: at(60), ..batch("second", "rows", Attach::WhileUnfinished, jobs(["a", "b", "c"])) };
    let accepted = store.offer(all).await.unwrap();
    assert_eq!((accepted.batch.as_deref(), accepted.created), (Some("first"), 2));
    assert_eq!(store.ids(of_batch("first")).await, ["a", "tried", "c"]);
    let (added, listed) =
        (store.get("c").await.row, store.batches(Batches::Before { cursor: i64::MAX, limit: 9 }).await.unwrap());
    assert_eq!((added.batch.as_deref(), added.created_at, added.run_at), (Some("first"), at(0), Some(at(60))));
    assert_eq!(Vec::from_iter(listed.iter().map(|it| (it.is_sample, it.about.as_deref()))), [(false, Some("about"))]);
    assert_eq!(store.take().await, ["a", "c"]);
}

pub async fn a_redo_replaces_the_rows_that_ended_so(store: Subject) {
    let discarded = Summary { reason: Some(Reason::Tool), ..finished(State::Cancelled, 1) };
    let ends = [
        finished(State::Done, 1),
        finished(State::Dead, 1),
        discarded,
        finished(State::Cancelled, 1),
        state(State::Held),
    ];
    for (redo, expected) in [(Redo::Unfinished, "---n-"), (Redo::Dead, "-nn--"), (Redo::All, "nnnn-")] {
        let name = |age: &str, row: usize| format!("{age} {redo:?} {row}");
        let rows = |age| batch(&name(age, 9), &name("", 0), Attach::Always, (0..5).map(|row| job(&name(age, row))));
        store.offer(rows("-")).await.unwrap();
        for (row, end) in ends.iter().enumerate() {
            store.set(&name("-", row), end.clone()).await;
        }
        store.offer(changed(rows("n"), |it| it.redo = Some(redo))).await.unwrap();
        assert_eq!(String::from_iter(store.ids(of_batch(&name("-", 9))).await.iter().map(|id| &id[..1])), expected);
    }
}

pub async fn a_redone_row_takes_its_key_along(store: Subject) {
    store.add([keyed("old", "k", "d")]).await;
    store.set("old", finished(State::Dead, 1)).await;
    let twice = batch("b", "rows", Attach::Always, [keyed("new", "k", "d"), keyed("twin", "k", "d")]);
    assert_eq!(store.offer(changed(twice, |it| it.redo = Some(Redo::Dead))).await.unwrap().created, 1);
    assert_eq!(store.ids(of_batch("b")).await, ["new", "new"]);
    assert_eq!(
        (store.add([keyed("later", "k", "d")]).await.jobs, store.get("old").await.row.key),
        (vec![id("new")], None)
    );
}

pub async fn a_job_can_be_stored_with_its_end(store: Subject) {
    let ended = Ended::invalid("why".into(), at(5));
    let rows = [NewJob { ended: Some(ended.clone().into()), ..job("a") }, job("b")];
    store.offer(batch("b", "rows", Attach::ByName, rows)).await.unwrap();
    let Stored { row, journal, .. } = store.get("a").await;
    assert_eq!(
        (row.summary.finished_at, row.summary.detail.message, journal),
        (Some(at(5)), Some("why".into()), ended.journal)
    );
    let counts = store.counts(None).await.unwrap();
    assert_eq!((counts[&State::Dead], counts[&State::Queued], store.take().await), (1, 1, vec!["b".to_owned()]));
}

pub async fn a_batch_knows_when_its_max_dead_is_reached(store: Subject) {
    let offer = async |most| {
        store
            .offer(changed(batch("b", "rows", Attach::ByName, jobs(["a", "b", "c"])), |it| it.max_dead = most))
            .await
            .unwrap();
        store.batch("b").await.unwrap().has_reached_max_dead
    };
    assert!(!offer(Some(1)).await);
    store.set("a", finished(State::Dead, 1)).await;
    assert_eq!([offer(Some(1)).await, offer(Some(2)).await, offer(None).await], [true, false, false]);
}

pub async fn a_large_batch_is_stored_whole_or_not_at_all(store: Subject) {
    let rows = |last: NewJob| (0..2500).map(|row| keyed(&format!("row {row}"), &row.to_string(), "d")).chain([last]);
    store.add([keyed("known", "taken", "d")]).await;
    for clashing in ["taken", "7"] {
        let refused =
            store.offer(batch("b", "rows", Attach::UntilClosed, rows(keyed("last", clashing, "other")))).await;
        assert_eq!(refused, Err(Clash::Key(clashing.into())));
        assert_eq!((store.all_ids().await, store.batch("b").await), (vec!["known".to_owned()], None));
    }
    let offer = async |name| {
        store.offer(batch(name, "rows", Attach::UntilClosed, rows(keyed("last", "taken", "d")))).await.unwrap()
    };
    let (one, other) = tokio::join!(offer("b"), offer("c"));
    assert_eq!((&one.batch, one.created + other.created), (&other.batch, 2500));
    let ids = store.ids(of_batch(&one.batch.unwrap())).await;
    assert_eq!((ids.len(), &*ids[1234], &*ids[2500]), (2501, "row 1234", "known"));
    assert_eq!(store.counts(None).await.unwrap()[&State::Queued], 2501);
}
