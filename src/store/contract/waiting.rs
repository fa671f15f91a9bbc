//! Jobs that wait for other jobs: for their thread, or for an effect key.

use rienda_actors::store::{Group, Wait};

use super::*;

async fn add_chat(store: &Subject) {
    store.add(["a", "b", "c"].map(|name| threaded(name, "chat"))).await;
    assert_eq!(store.take().await, ["a"]);
}

pub async fn a_thread_runs_one_job_at_a_time_oldest_first(store: Subject) {
    add_chat(&store).await;
    store.offer(Submission { priority: 9, ..submission([threaded("urgent", "chat")]) }).await.unwrap();
    assert_eq!(store.claim_at(0, vec![]).await.backlog, [], "what cannot be claimed is no backlog");
    store.add([threaded("other", "elsewhere")]).await;
    assert_eq!(store.take().await, ["other"]);

    for (done, next) in [("a", "b"), ("b", "c"), ("c", "urgent")] {
        store.set(done, finished(State::Done, 1)).await;
        assert_eq!(store.take().await, [next]);
    }
    store.set("urgent", finished(State::Done, 1)).await;
    store.add([threaded("later", "chat")]).await;
    assert_eq!(store.take().await, ["later"]);
}

pub async fn a_held_job_blocks_its_thread_and_a_dead_one_does_not(store: Subject) {
    add_chat(&store).await;
    store.set("a", state(State::Held)).await;
    assert_eq!(store.take().await, NONE);
    store.set("a", finished(State::Dead, 1)).await;
    assert_eq!(store.take().await, ["b"]);
}

pub async fn cancelling_a_waiting_job_does_not_pass_the_thread_on(store: Subject) {
    add_chat(&store).await;
    store.set("b", finished(State::Cancelled, 1)).await;
    store.set("c", Summary { wake_at: Some(at(5)), ..queued(LANE) }).await;
    assert_eq!(store.take_at(5).await, NONE);
    store.set("a", finished(State::Done, 6)).await;
    assert_eq!(store.take_at(6).await, ["c"]);
}

pub async fn a_retried_job_waits_for_the_one_that_has_its_thread(store: Subject) {
    add_chat(&store).await;
    store.set("a", finished(State::Dead, 1)).await;
    assert_eq!(store.take().await, ["b"]);
    store.set("a", queued(LANE)).await;
    assert_eq!(store.take().await, NONE);

    store.set("b", finished(State::Dead, 2)).await;
    assert_eq!(store.take().await, ["a"]);
    store.set("a", finished(State::Done, 3)).await;
    store.set("c", finished(State::Cancelled, 3)).await;
    store.set("b", queued(LANE)).await;
    assert_eq!(store.take().await, ["b"], "the thread is free");
}

async fn park_behind_key(store: &Subject, name: &str, wake_at: Option<Timestamp>) {
    let write = store.draft(name, Summary { wake_at, ..queued("") }).await;
    store.commit(Write { behind: Some(effect_key()), ..write }).await;
}

async fn add_owner_and_waiter(store: &Subject) {
    store.add(jobs(["owner", "waiter"])).await;
    store.take().await;
    store.change_key("owner", claimed()).await;
}

pub async fn a_job_behind_a_key_stays_until_the_key_is_settled_or_freed(store: Subject) {
    add_owner_and_waiter(&store).await;
    for ending in [KeyState::Free, settled()] {
        store.change_key("owner", claimed()).await;
        park_behind_key(&store, "waiter", None).await;
        assert_eq!(store.take().await, NONE);
        store.change_key("owner", ending).await;
        assert_eq!(store.take().await, ["waiter"]);
    }
}

pub async fn a_job_is_not_left_behind_a_key_that_has_just_settled(store: Subject) {
    add_owner_and_waiter(&store).await;
    for ending in [settled(), KeyState::Free] {
        store.change_key("owner", ending).await;
        park_behind_key(&store, "waiter", None).await;
        assert_eq!(store.take().await, ["waiter"]);
    }
}

pub async fn a_deadline_ends_the_wait_for_a_key(store: Subject) {
    add_owner_and_waiter(&store).await;
    park_behind_key(&store, "waiter", Some(at(10))).await;
    assert_eq!(store.take_at(9).await, NONE);
    assert_eq!(store.take_at(10).await, ["waiter"]);
}

pub async fn a_job_behind_another_waits_for_what_that_one_does(store: Subject) {
    store.add([job("owner"), threaded("waiter", "chat")]).await;
    store.change_key("owner", claimed()).await;
    store.set("owner", state(State::Held)).await;
    park_behind_key(&store, "waiter", None).await;
    let rows = [threaded("next", "chat"), job("plain"), job("done")];
    store.offer(batch("b", "rows", Attach::ByName, rows)).await.unwrap();
    store.set("done", finished(State::Done, 1)).await;

    let held = Wait { state: State::Held, queue: None, reason: None, is_circular: false, example: id("owner") };
    let in_line = Wait {
        state: State::Queued,
        queue: Some(Queue(LANE.into())),
        reason: None,
        is_circular: false,
        example: id("plain"),
    };
    let mut of_batch = store.waits(&Group::Batch("b".into())).await.unwrap();
    of_batch.sort_by_key(|wait| wait.state);
    assert_eq!(of_batch, [in_line, held.clone()]);
    assert_eq!(store.waits(&Group::Job(id("next"))).await.unwrap(), [held]);
    assert_eq!(store.waits(&Group::Job(id("done"))).await.unwrap(), []);
}

pub async fn jobs_behind_each_other_are_reported_as_circular(store: Subject) {
    add_chat(&store).await;
    store.change_key("b", claimed()).await;
    park_behind_key(&store, "a", None).await;
    let waits = store.waits(&Group::Job(id("c"))).await.unwrap();
    assert!(!waits.is_empty() && waits.iter().all(|wait| wait.is_circular), "{waits:?}");
}
