//! What is kept beside the jobs, and what retention removes.

use rienda_actors::store::{Note, Sweep, Tally, Unsent};

use super::writing::taken_by;
use super::*;
use crate::store::erase::ERASED;

pub async fn a_note_changes_only_from_what_it_was(store: Subject) {
    assert_eq!(store.note("halts").await.unwrap(), None);
    let swaps = [
        (Some("0"), "0", false),
        (None, "1", true),
        (None, "2", false),
        (Some("1"), "3", true),
        (Some("1"), "4", false),
    ];
    for (was, value, is_taken) in swaps {
        let (was, alerts) = (was.map(Into::into), vec![alert(AlertKind::Quota, value)]);
        assert_eq!(
            store.swap_note(Note { name: "halts".into(), was, value: value.into(), alerts }).await.unwrap(),
            is_taken
        );
    }
    assert_eq!(store.note("halts").await.unwrap().unwrap(), "3");
    let raised = never_sent(alert(AlertKind::Quota, "3"), 2);
    assert_eq!(store.unsent_alerts().await.unwrap(), [raised]);
}

fn never_sent(alert: Alert, count: u64) -> Unsent {
    Unsent { topic: alert.topic(), alert, count, last_sent: None }
}

async fn raise(store: &Subject, alert: &Alert) {
    let (was, alerts) = (store.note("halts").await.unwrap(), vec![alert.clone()]);
    assert!(store.swap_note(Note { name: "halts".into(), was, value: "unchanged".into(), alerts }).await.unwrap());
}

pub async fn alerts_of_a_topic_become_the_latest_and_a_count(store: Subject) {
    let (latest, other) = (alert(AlertKind::Quota, "second"), alert(AlertKind::Auth, "other"));
    for alert in [&alert(AlertKind::Quota, "first"), &latest, &other] {
        raise(&store, alert).await;
    }
    let mut unsent = store.unsent_alerts().await.unwrap();
    unsent.sort_by_key(|it| it.count);
    let expected = [(other, 1), (latest, 2)].map(|(alert, count)| never_sent(alert, count));
    assert_eq!(unsent, expected);
}

pub async fn an_alert_raised_during_a_send_stays_unsent(store: Subject) {
    let alert = alert(AlertKind::Quota, "no credit");
    raise(&store, &alert).await;
    raise(&store, &alert).await;
    store.alerts_sent(&alert.topic(), 1, at(5)).await.unwrap();
    assert_eq!(
        store.unsent_alerts().await.unwrap(),
        [Unsent { last_sent: Some(at(5)), ..never_sent(alert.clone(), 1) }]
    );
    store.alerts_sent(&alert.topic(), 1, at(6)).await.unwrap();
    assert_eq!(store.unsent_alerts().await.unwrap(), []);
}

pub async fn tallies_add_up_by_period_and_series(store: Subject) {
    let tally = |second, series: &str, amount| Tally { period: at(second), series: series.into(), amount };
    store.add_tallies(vec![tally(20, "a", 1), tally(10, "a", 2), tally(0, "a", 4), tally(20, "a", 8)]).await.unwrap();
    store.add_tallies(vec![tally(10, "a", 16), tally(0, "b", 32)]).await.unwrap();
    let later = [tally(10, "a", 18), tally(20, "a", 9)];
    assert_eq!(store.tallies(at(10)).await.unwrap(), later);
    assert_eq!(store.tallies(at(0)).await.unwrap().len(), 4);

    store.sweep(Sweep { tallies_before: at(10), ..before(0, 0) }).await.unwrap();
    assert_eq!(store.tallies(at(0)).await.unwrap(), later);
}

pub fn before(jobs: i64, keys: i64) -> Sweep {
    Sweep { jobs_before: at(jobs), keys_before: at(keys), tallies_before: at(0) }
}

async fn sweep_all(store: &Subject, sweep: Sweep) {
    for _ in 0..100 {
        if !store.sweep(sweep).await.unwrap() {
            return;
        }
    }
    panic!("the sweep never ends");
}

pub async fn a_sweep_takes_only_old_settled_jobs_that_are_done_or_cancelled(store: Subject) {
    let summaries = [
        ("done", finished(State::Done, 9)),
        ("cancelled", finished(State::Cancelled, 9)),
        ("recent", finished(State::Done, 10)),
        ("dead", finished(State::Dead, 1)),
        ("unsettled", Summary { unsettled: true, ..finished(State::Cancelled, 1) }),
        ("held", state(State::Held)),
        ("queued", queued(LANE)),
    ];
    for (name, summary) in summaries {
        store.add([job(name)]).await;
        store.set(name, summary).await;
    }
    sweep_all(&store, before(10, 10)).await;
    assert_eq!(store.all_ids().await, ["recent", "dead", "unsettled", "held", "queued"]);
    assert_eq!(store.counts(None).await.unwrap().values().sum::<u64>(), 5);
    assert!(store.definition("first").await.unwrap().is_some());
}

pub async fn a_job_key_outlives_its_job_and_then_expires(store: Subject) {
    store.add([keyed("a", "k", "d"), keyed("dead", "kept", "d")]).await;
    store.set("a", finished(State::Done, 1)).await;
    store.set("dead", finished(State::Dead, 1)).await;
    sweep_all(&store, before(10, 1)).await;
    assert_eq!(store.all_ids().await, ["dead"]);

    assert_eq!(store.offer(submission([keyed("b", "k", "other")])).await, Err(Clash::Key("k".into())));
    assert_eq!(store.add([keyed("b", "k", "d")]).await, Accepted { batch: None, jobs: vec![id("a")], created: 0 });
    assert_eq!(store.get("a").await.row.summary.state, State::Done, "there is a job to show");
    let counts = store.counts(None).await.unwrap();
    assert_eq!((counts[&State::Queued], counts[&State::Done]), (0, 1));
    assert_eq!(store.take().await, NONE);

    sweep_all(&store, before(10, 2)).await;
    assert_eq!(store.add([keyed("c", "k", "d"), keyed("d", "kept", "d")]).await.jobs, [id("c"), id("dead")]);
}

pub async fn an_effect_key_outlives_its_job_and_then_expires(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    store.change_key("a", claimed()).await;
    store.set("a", Summary { unsettled: true, ..finished(State::Done, 1) }).await;
    sweep_all(&store, before(10, 10)).await;
    assert_eq!(store.change_key("b", claimed()).await, taken_by("a", None), "doubt does not expire");

    store.change_key("a", settled()).await;
    store.set("a", finished(State::Done, 1)).await;
    sweep_all(&store, before(10, 1)).await;
    assert_eq!(store.all_ids().await, ["b"]);
    assert_eq!(store.change_key("b", claimed()).await, taken_by("a", Some(ERASED)), "its result has gone with it");

    sweep_all(&store, before(10, 2)).await;
    assert_eq!(store.change_key("b", claimed()).await, Written::Committed);
}

pub async fn a_batch_goes_with_its_last_job(store: Subject) {
    store.offer(batch("b", "rows", Attach::ByName, jobs(["late", "early"]))).await.unwrap();
    store.set("early", finished(State::Done, 1)).await;
    store.set("late", finished(State::Done, 20)).await;
    sweep_all(&store, before(10, 0)).await;
    store.add([job("newcomer")]).await;
    assert_eq!(store.ids(of_batch("b")).await, ["late"]);

    let reuse = || batch("b", "other rows", Attach::ByName, [job("new")]);
    assert_eq!(store.offer(reuse()).await, Err(Clash::Batch("b".into())));
    sweep_all(&store, before(30, 0)).await;
    store.offer(reuse()).await.unwrap();
    assert_eq!(store.ids(of_batch("b")).await, ["new"]);
}

pub async fn a_sweep_says_when_more_is_left(store: Subject) {
    let names: Vec<_> = (0..600).map(|n| n.to_string()).collect();
    let rows = || names.iter().map(|name| keyed(name, name, "d"));
    store.add(rows()).await;
    let version = store.get("0").await.row.version;
    let finishing = names.iter().map(|name| store.commit(write(name, version, finished(State::Done, 1))));
    futures_util::future::join_all(finishing).await;

    sweep_all(&store, before(10, 10)).await;
    assert_eq!(store.all_ids().await, NONE);
    assert_eq!(store.add(rows()).await.created, 600);
}
