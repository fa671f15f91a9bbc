//! Submissions are whole or absent, and keys and batches make them safe to repeat.

use futures_util::future::join_all;
use rienda_actors::store::StoreError;

use super::*;

pub async fn a_job_is_stored_as_it_was_given(store: Subject) {
    let input = "{\"b\": 1.10, \"a\": \"ñ'; -- \\u0000\"}";
    let new = NewJob { thread: Some("chat".into()), input: input.into(), ..keyed("a", "k", "d") };
    let accepted = store.offer(Submission { priority: -3, wake_at: Some(at(9)), ..submission([new]) }).await;
    assert_eq!(accepted, Ok(Accepted { batch: None, jobs: vec![id("a")], created: 1 }));

    let Stored { row, input: stored, journal } = store.get("a").await;
    assert_eq!((&*stored, journal.len()), (input, 0));
    assert_eq!((&*row.task, row.key.as_deref(), row.thread.as_deref()), ("task", Some("k"), Some("chat")));
    assert_eq!((row.batch, row.priority, row.created_at), (None, -3, at(0)));
    assert_eq!(row.summary, Summary { wake_at: Some(at(9)), ..queued(LANE) });
    assert_eq!(store.definition(&row.definition).await.unwrap().unwrap(), "{\"v\": 1}");
    assert!(store.load(&id("other")).await.unwrap().is_none());
    assert_eq!(store.definition("other").await.unwrap(), None);
}

pub async fn a_submission_that_fails_midway_leaves_nothing(store: Subject) {
    let rows = [Ok(keyed("a", "k", "d")), Err(StoreError("row 2 cannot be read".into()))];
    let broken = Submission { jobs: Box::new(rows.into_iter()), ..batch("b", "rows", Attach::ByName, []) };
    assert_eq!(store.submit(broken).await.unwrap_err().0, "row 2 cannot be read");
    assert_eq!(store.all_ids().await, NONE);
    assert_eq!(store.counts(None).await.unwrap()[&State::Queued], 0);

    let same_names = batch("b", "other rows", Attach::ByName, [keyed("a", "k", "other input")]);
    assert_eq!(store.offer(same_names).await.unwrap().created, 1);
}

pub async fn a_failed_submission_spares_those_beside_it(store: Subject) {
    store.add([keyed("old", "k", "d")]).await;
    let (before, clash, same_id, after) = tokio::join!(
        store.submit(submission([job("before")])),
        store.submit(submission([job("x"), keyed("y", "k", "other")])),
        store.submit(submission(jobs(["z", "old"]))),
        store.submit(submission([job("after")])),
    );
    assert!(matches!((before, clash, same_id, after), (Ok(Ok(_)), Ok(Err(_)), Err(_), Ok(Ok(_)))));
    let mut stored = store.all_ids().await;
    stored.sort();
    assert_eq!(stored, ["after", "before", "old"]);
}

pub async fn a_key_names_one_job_of_its_task(store: Subject) {
    let twice = store.add([keyed("a", "k", "d"), keyed("b", "k", "d")]).await;
    assert_eq!((twice.jobs, twice.created), (vec![id("a"), id("a")], 1));

    store.set("a", finished(State::Done, 1)).await;
    let again = store.add([keyed("c", "k", "d")]).await;
    assert_eq!((again.jobs, again.created), (vec![id("a")], 0));

    store.offer(Submission { task: "another".into(), ..submission([keyed("d", "k", "other")]) }).await.unwrap();
    assert_eq!(store.all_ids().await, ["a", "d"]);
}

pub async fn a_key_with_another_input_refuses_the_whole_submission(store: Subject) {
    store.add([keyed("a", "k", "d")]).await;
    let refused = store.offer(submission([job("b"), keyed("c", "k", "other"), job("d")])).await;
    assert_eq!(refused, Err(Clash::Key("k".into())));
    assert_eq!(store.all_ids().await, ["a"]);
}

pub async fn racing_submissions_of_a_key_make_one_job(store: Subject) {
    let answers = join_all((0..20).map(|n| store.add([keyed(&n.to_string(), "k", "d")]))).await;
    assert_eq!(answers.iter().map(|it| it.created).sum::<u64>(), 1);
    assert!(answers.iter().all(|it| it.jobs == answers[0].jobs));
}

pub async fn a_named_batch_always_attaches_and_refuses_other_rows(store: Subject) {
    let first = store.offer(batch("b", "rows", Attach::ByName, [job("a")])).await;
    assert_eq!(first, Ok(Accepted { batch: Some("b".into()), jobs: vec![], created: 1 }));
    assert_eq!(store.get("a").await.row.batch.unwrap(), "b");
    store.set("a", finished(State::Done, 1)).await;
    store.close_batch("b").await.unwrap();

    let again = store.offer(batch("b", "rows", Attach::ByName, [job("x")])).await;
    assert_eq!(again, Ok(Accepted { batch: Some("b".into()), jobs: vec![], created: 0 }));
    assert_eq!(store.offer(batch("b", "other", Attach::ByName, [job("y")])).await, Err(Clash::Batch("b".into())));
    store.offer(batch("c", "rows", Attach::ByName, [job("z")])).await.unwrap();
    assert_eq!(store.all_ids().await, ["a", "z"]);
}

/// Offers a batch whose one job has the batch's name, and returns the batch that it became or joined.
async fn joined(store: &Subject, name: &str, digest: &str, attach: Attach) -> String {
    store.offer(batch(name, digest, attach, [job(name)])).await.unwrap().batch.unwrap()
}

pub async fn equal_rows_attach_while_any_is_unfinished(store: Subject) {
    let attach = Attach::WhileUnfinished;
    store.offer(batch("first", "rows", attach, jobs(["a", "b"]))).await.unwrap();
    store.set("a", finished(State::Done, 1)).await;
    store.set("b", state(State::Held)).await;
    assert_eq!(joined(&store, "second", "rows", attach).await, "first");
    assert_eq!(joined(&store, "third", "other rows", attach).await, "third");

    store.set("b", finished(State::Dead, 1)).await;
    assert_eq!(joined(&store, "fourth", "rows", attach).await, "fourth");
    assert_eq!(joined(&store, "fifth", "rows", attach).await, "fourth");
}

pub async fn a_run_attaches_until_the_batch_is_finished_and_closed(store: Subject) {
    let attach = Attach::UntilClosed;
    joined(&store, "first", "rows", attach).await;
    store.set("first", finished(State::Done, 1)).await;
    assert_eq!(joined(&store, "second", "rows", attach).await, "first", "nobody has seen its results");

    store.close_batch("first").await.unwrap();
    assert_eq!(joined(&store, "third", "rows", attach).await, "third");
    store.close_batch("third").await.unwrap();
    assert_eq!(joined(&store, "fourth", "rows", attach).await, "third", "it is closed but unfinished");
}

pub async fn a_row_with_a_known_key_stands_for_the_earlier_job(store: Subject) {
    store.add([keyed("old", "k", "d")]).await;
    store.set("old", finished(State::Done, 1)).await;
    let rows = [job("a"), keyed("x", "k", "d"), job("b"), keyed("y", "k", "d")];
    assert_eq!(store.offer(batch("b", "rows", Attach::ByName, rows)).await.unwrap().created, 2);

    assert_eq!(store.ids(of_batch("b")).await, ["a", "old", "b", "old"]);
    let counts = store.counts(Some("b")).await.unwrap();
    assert_eq!((counts[&State::Queued], counts[&State::Done]), (2, 2));
}

pub async fn a_batch_attaches_under_any_of_its_digests(store: Subject) {
    store.offer(batch("b", "old", Attach::ByName, [keyed("a", "k", "d")])).await.unwrap();
    for (name, attach) in [("b", Attach::ByName), ("other", Attach::UntilClosed)] {
        let batch = Some(NewBatch {
            name: name.into(),
            digest: "new".into(),
            aliases: vec!["old".into()],
            attach,
            ..NewBatch::default()
        });
        let accepted = store.offer(Submission { batch, ..submission([job("x")]) }).await;
        assert_eq!(accepted, Ok(Accepted { batch: Some("b".into()), jobs: vec![], created: 0 }));
    }
    let Submission { task, definition, .. } = submission([]);
    assert_eq!(store.definitions().await.unwrap(), [definition.hash]);
    let known = store.known_keys(&task, vec!["new".into(), "k".into()]).await.unwrap();
    assert!(matches!(&*known, [(Keyed { key, digest }, job)] if key == "k" && digest == "d" && *job == id("a")));
}
