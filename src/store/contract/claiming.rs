//! Which jobs a claim takes, and in what order.

use futures_util::future::join_all;
use rienda_actors::fault::Reason;

use super::*;

async fn add_mixed(store: &Subject) {
    store.offer(Submission { priority: -1, ..submission([job("low")]) }).await.unwrap();
    store.add(jobs(["old", "begun", "new", "failing"])).await;
    store.offer(Submission { priority: 1, ..submission([job("urgent")]) }).await.unwrap();
    for (name, progress) in [("begun", 1), ("failing", 3), ("urgent", 2)] {
        store.set(name, Summary { progress, ..queued(LANE) }).await;
    }
}

pub async fn jobs_go_by_priority_then_progress_then_age(store: Subject) {
    add_mixed(&store).await;
    assert_eq!(store.take().await, ["urgent", "failing", "begun", "old", "new", "low"]);
}

/// Such a claim may return fewer jobs than were wanted, so long as it reports the backlog.
pub async fn untried_jobs_can_go_first_within_a_priority(store: Subject) {
    add_mixed(&store).await;
    let mut order = Vec::new();
    loop {
        let claimed = store.claim_at(0, vec![Want { untried_first: true, ..want(LANE, 2) }]).await;
        assert!((1..=2).contains(&claimed.jobs.len()));
        order.extend(claimed_ids(&claimed));
        if claimed.backlog.is_empty() {
            break;
        }
    }
    assert_eq!(order, ["urgent", "old", "new", "begun", "failing", "low"]);
}

pub async fn wants_are_served_in_order_up_to_the_limit(store: Subject) {
    for (queue, names) in [("a", ["a1", "a2"]), ("b", ["b1", "b2"]), ("c", ["c1", "c2"]), ("d", ["d1", "d2"])] {
        store.offer(Submission { queue: Queue(queue.into()), ..submission(jobs(names)) }).await.unwrap();
    }
    let wants = vec![want("c", 5), want("empty", 5), want("a", 1), want("b", 5), want("d", 5)];
    let mut claimed = store.claim(Claim { limit: 4, ..claim(0, wants) }).await.unwrap();
    assert_eq!(claimed_ids(&claimed), ["c1", "c2", "a1", "b1"]);
    claimed.backlog.sort();
    assert_eq!(claimed.backlog, ["a", "b", "d"].map(|queue| (Queue(queue.into()), 0)));

    let (queue, first) = &claimed.jobs[0];
    assert_eq!(first.row.host, "host");
    assert_eq!((&*queue.0, &*first.input, &first.row.summary), ("c", "\"input of c1\"", &state(State::Running)));
}

pub async fn a_want_ends_with_the_job_that_uses_up_its_bytes(store: Subject) {
    let of_size = |name, bytes| NewJob { input: "1".repeat(bytes), ..job(name) };
    store.offer(Submission { queue: Queue("other".into()), ..submission([job("small")]) }).await.unwrap();
    let queue = [of_size("huge", 500_000), of_size("grown", 10), of_size("b", 90), of_size("c", 1), of_size("d", 1)];
    store.offer(batch("all", "rows", Attach::ByName, queue)).await.unwrap();
    store.commit(Write { entries: vec!["ñ".repeat(225); 2], ..store.draft("grown", queued(LANE)).await }).await;
    store.invite("guest", &Group::Batch("all".into())).await.unwrap();

    let wants = || vec![Want { bytes: 1000, ..want(LANE, ALL) }, Want { bytes: 1000, ..want("other", ALL) }];
    let first = store.claim_at(0, wants()).await;
    assert_eq!(claimed_ids(&first), ["huge", "small"]);
    assert_eq!((first.jobs[0].1.bytes(), first.backlog), (500_000, vec![(Queue(LANE.into()), 0)]));
    let as_guest = store.claim(Claim { guest: Some("guest".into()), ..claim(0, wants()) }).await.unwrap();
    assert_eq!(claimed_ids(&as_guest), ["grown", "b"]);
    assert_eq!(store.take().await, ["c", "d"]);
}

pub async fn racing_claims_never_share_a_job(store: Subject) {
    store.add((10..40).map(|n| job(&n.to_string()))).await;
    let claims = join_all((0..10).map(|_| store.claim_at(0, vec![want(LANE, 4)]))).await;
    let mut taken: Vec<_> = claims.iter().flat_map(claimed_ids).chain(store.take().await).collect();
    taken.sort();
    assert_eq!(taken, store.all_ids().await);
}

pub async fn a_sleeper_wakes_into_the_immediate_queue_when_due(store: Subject) {
    store.add(jobs(["soon", "late"])).await;
    for (name, second) in [("soon", 10), ("late", 20)] {
        let asleep = Summary { wake_at: Some(at(second)), reason: Some(Reason::Server), ..Summary::default() };
        store.commit(Write { entries: vec!["1".into()], ..store.draft(name, asleep).await }).await;
    }
    let early = store.claim_at(9, vec![want("", ALL)]).await;
    assert_eq!((early.jobs.len(), early.backlog, early.next_wake), (0, vec![], Some(at(10))));

    let unwanted = store.claim_at(10, vec![]).await;
    assert_eq!((unwanted.backlog, unwanted.next_wake), (vec![(Queue::immediate(), 0)], Some(at(20))));

    let due = store.claim_at(20, vec![want("", ALL)]).await;
    assert_eq!((claimed_ids(&due), due.next_wake), (vec!["soon".to_owned(), "late".to_owned()], None));
    let (_, woken) = &due.jobs[0];
    assert_eq!((&woken.row.summary, &woken.journal), (&state(State::Running), &vec!["1".to_owned()]));
}

pub async fn a_deadline_takes_a_job_out_of_a_stalled_queue(store: Subject) {
    store.offer(Submission { wake_at: Some(at(10)), ..submission(jobs(["started", "stalled"])) }).await.unwrap();
    assert_eq!(claimed_ids(&store.claim_at(0, vec![want(LANE, 1)]).await), ["started"]);

    let due = store.claim_at(10, vec![want("", ALL)]).await;
    assert_eq!(claimed_ids(&due), ["stalled"], "a job that is running must not be claimed again");
    assert_eq!(due.backlog, []);
}

pub async fn held_and_finished_jobs_are_never_claimed(store: Subject) {
    store.offer(Submission { wake_at: Some(at(10)), ..submission(jobs(["a", "b", "c", "d"])) }).await.unwrap();
    store.set("a", state(State::Held)).await;
    for (name, state) in [("b", State::Done), ("c", State::Dead), ("d", State::Cancelled)] {
        store.set(name, finished(state, 1)).await;
    }
    assert_eq!(store.take_at(100).await, NONE);
}

async fn take_as_guest(store: &Subject, untried_first: bool) -> Claimed {
    let wants = vec![Want { untried_first, ..want(LANE, ALL) }];
    store.claim(Claim { guest: Some("guest".into()), ..claim(0, wants) }).await.unwrap()
}

pub async fn a_guest_claims_only_what_it_was_invited_to(store: Subject) {
    store.offer(batch("old", "1", Attach::ByName, jobs(["o1", "o2"]))).await.unwrap();
    store.offer(batch("new", "2", Attach::ByName, jobs(["n1", "n2"]))).await.unwrap();
    store.add([job("single")]).await;
    store.set("n2", Summary { progress: 1, ..queued(LANE) }).await;
    store.invite("another", &Group::Batch("old".into())).await.unwrap();
    for newly in [2, 0] {
        assert_eq!(store.invite("guest", &Group::Batch("new".into())).await.unwrap(), newly);
    }
    assert_eq!(claimed_ids(&take_as_guest(&store, true).await), ["n1"]);
    let last = take_as_guest(&store, false).await;
    assert_eq!((claimed_ids(&last), last.backlog), (vec!["n2".to_owned()], Vec::new()));
    let left = [(Group::Batch("old".into()), 2), (Group::Job(id("single")), 1)];
    assert_eq!(store.uninvited("guest", ALL).await.unwrap(), left);
    assert_eq!(store.take().await, ["o1", "o2", "single"]);
}

pub async fn an_invitation_takes_in_the_jobs_that_are_in_the_way(store: Subject) {
    store.add(["t1", "t2", "t3", "t4"].map(|name| threaded(name, "chat"))).await;
    store.add([job("owner")]).await;
    store.change_key("owner", KeyState::Claimed { args_digest: "d".into() }).await;
    store.commit(Write { behind: Some(effect_key()), ..store.draft("t1", queued(LANE)).await }).await;
    assert_eq!(store.invite("guest", &Group::Job(id("t3"))).await.unwrap(), 4);
    assert_eq!(store.uninvited("guest", ALL).await.unwrap(), [(Group::Job(id("t4")), 1)]);
    assert_eq!(claimed_ids(&take_as_guest(&store, false).await), ["owner"]);
}

pub async fn a_claim_raises_a_jobs_format_and_never_lowers_it(store: Subject) {
    store.add([job("a")]).await;
    for (format, becomes) in
        [(Format::FIRST, Format::FIRST), (Format::NEWEST, Format::NEWEST), (Format::FIRST, Format::NEWEST)]
    {
        let claimed = store.claim(Claim { format, ..claim(0, vec![want(LANE, 1)]) }).await.unwrap();
        assert_eq!(claimed.jobs[0].1.row.format, becomes);
        store.set("a", queued(LANE)).await;
    }
}

pub async fn a_want_stops_at_its_least_priority_and_the_backlog_gives_the_next(store: Subject) {
    for (name, priority) in [("low", -2), ("middle", 3), ("high", 7)] {
        store.offer(Submission { priority, ..submission([job(name)]) }).await.unwrap();
    }
    let claimed = store.claim_at(0, vec![Want { least_priority: 4, ..want(LANE, ALL) }]).await;
    assert_eq!((claimed_ids(&claimed), claimed.backlog), (vec!["high".to_owned()], vec![(Queue(LANE.into()), 3)]));
}
