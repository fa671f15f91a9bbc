//! Lists, counts and a thread's history.

use rienda_actors::fault::Reason;
use rienda_actors::store::Group;

use super::*;

pub async fn lists_come_in_pages_oldest_first(store: Subject) {
    let names = ["e", "d", "c", "b", "a"];
    store.offer(batch("b", "rows", Attach::ByName, jobs(names))).await.unwrap();
    for filter in [Filter::default(), of_batch("b")] {
        let mut after = 0;
        for expected in names.chunks(2) {
            let page = store.list(&filter, after, 2).await.unwrap();
            assert_eq!(page.iter().map(|job| job.row.id.as_str()).collect::<Vec<_>>(), expected);
            assert_eq!(page[0].input, job(expected[0]).input);
            after = page.last().unwrap().cursor;
        }
        assert!(store.list(&filter, after, 2).await.unwrap().is_empty());
    }
}

pub async fn every_filter_narrows_a_list(store: Subject) {
    store.offer(batch("b", "rows", Attach::ByName, [job("a"), threaded("b", "it's")])).await.unwrap();
    store.offer(Submission { task: "another".into(), ..submission([job("c")]) }).await.unwrap();
    store.set("a", Summary { reason: Some(Reason::Quota), ..finished(State::Dead, 1) }).await;
    store.set("c", Summary { reason: Some(Reason::Auth), ..finished(State::Dead, 1) }).await;

    let any = Filter::default;
    let cases: [(Filter, &[&str]); 7] = [
        (Filter { id: Some(id("b")), ..any() }, &["b"]),
        (Filter { state: Some(State::Dead), ..any() }, &["a", "c"]),
        (Filter { reason: Some(Reason::Auth), ..any() }, &["c"]),
        (Filter { task: Some("task".into()), ..any() }, &["a", "b"]),
        (Filter { thread: Some("it's".into()), ..any() }, &["b"]),
        (Filter { state: Some(State::Dead), ..of_batch("b") }, &["a"]),
        (of_batch("missing"), &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(store.ids(filter.clone()).await, expected, "{filter:?}");
    }
}

pub async fn a_name_with_a_nul_finds_nothing(store: Subject) {
    store.offer(batch("a", "rows", Attach::ByName, [job("a")])).await.unwrap();
    assert!(store.load(&id("a\0")).await.unwrap().is_none());
    assert_eq!(store.ids(of_batch("a\0")).await, NONE);
    assert_eq!(store.counts(Some("a\0")).await.unwrap()[&State::Queued], 0);
    assert_eq!(store.waits(&Group::Batch("a\0".into())).await.unwrap(), []);
    store.close_batch("a\0").await.unwrap();
}

pub async fn counts_follow_each_change_of_state(store: Subject) {
    // Queued, running, held, done, dead and cancelled.
    let counts = async |batch| store.counts(batch).await.unwrap().into_values().collect::<Vec<_>>();
    assert_eq!(counts(None).await, [0; 6]);
    store.offer(batch("b", "rows", Attach::ByName, jobs(["a", "b", "c", "d"]))).await.unwrap();
    store.take().await;
    store.add([job("e")]).await;
    store.set("a", state(State::Held)).await;
    store.set("b", finished(State::Done, 1)).await;
    store.set("c", finished(State::Dead, 1)).await;
    store.set("c", finished(State::Cancelled, 2)).await;

    assert_eq!(counts(None).await, [1, 1, 1, 1, 0, 1]);
    assert_eq!(counts(Some("b")).await, [0, 1, 1, 1, 0, 1]);
    assert_eq!(counts(Some("missing")).await, [0; 6]);
}

pub async fn recall_gives_the_last_done_jobs_of_a_thread_and_the_others_among_them(store: Subject) {
    let ends = [
        ("a", State::Done, 1),
        ("b", State::Done, 2),
        ("c", State::Dead, 3),
        ("d", State::Done, 4),
        ("e", State::Done, 4),
    ];
    for (name, state, second) in ends {
        store.add([threaded(name, "chat")]).await;
        let entries = vec![format!("\"{name}\""), "0".into()];
        store.commit(Write { entries, ..store.draft(name, finished(state, second)).await }).await;
    }
    store.add([threaded("unfinished", "chat"), threaded("other", "elsewhere")]).await;
    store.set("other", finished(State::Done, 9)).await;

    let recall = async |since, through, jobs| {
        let journals = store.recall(&Past { thread: "chat".into(), since, through, jobs }).await.unwrap();
        assert!(journals.iter().all(|journal| journal[1..] == ["0"]));
        journals.iter().map(|journal| journal[0].trim_matches('"')).collect::<String>()
    };
    assert_eq!(recall(at(0), Timestamp::MAX, 3).await, "bcde");
    assert_eq!(recall(at(0), Timestamp::MAX, 2).await, "de");
    assert_eq!(recall(at(0), at(2), 3).await, "ab");
    assert_eq!(recall(at(2), Timestamp::MAX, 9).await, "cde");
    assert_eq!(recall(at(0), Timestamp::MAX, 0).await, "");
}
