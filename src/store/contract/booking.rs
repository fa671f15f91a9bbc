//! Draws, settlements and balances.

use futures_util::future::join_all;
use rienda_actors::money::Money;
use rienda_actors::store::{AccountKey, Bookings, Draw, Settlement, Sweep};

use super::*;

fn account(name: &str) -> AccountKey {
    AccountKey { name: name.into(), period: at(0), ends_at: at(100) }
}

/// It is expected back until second 60.
fn draw(hold: &str, amount: i64, limits: &[(&str, i64)]) -> Bookings {
    let limits = limits.iter().map(|(name, most)| (account(name), Money::from_ticks(*most))).collect();
    let draw = Draw { hold: hold.into(), amount: Money::from_ticks(amount), until: at(60), limits };
    Bookings { draw: Some(Box::new(draw)), ..Bookings::default() }
}

fn settle(hold: Option<&str>, cost: i64, also: &[&str]) -> Bookings {
    let also = also.iter().map(|name| account(name)).collect();
    Bookings {
        settlements: vec![Settlement { hold: hold.map(Into::into), cost: Money::from_ticks(cost), also }],
        draw: None,
    }
}

impl Subject {
    async fn write_booking(&self, name: &str, bookings: Bookings) -> Written {
        let draft = self.draft(name, Summary::default()).await;
        self.write(Write { bookings, entries: vec!["1".into()], ..draft }).await.unwrap()
    }

    /// What is used, and the part of that which is held.
    async fn figures(&self, name: &str, second: i64) -> (i64, i64) {
        let balances = self.balances(vec![account("unknown"), account(name)], at(second)).await.unwrap();
        assert_eq!(balances[0], Default::default());
        (balances[1].used.ticks(), balances[1].held.ticks())
    }
}

pub async fn a_draw_commits_with_its_write_or_refuses_it_whole(store: Subject) {
    store.add(jobs(["a", "b"])).await;
    assert_eq!(store.write_booking("a", draw("a", 6, &[("day", 10), ("month", 100)])).await, Written::Committed);
    let refused = Bookings { draw: draw("b", 5, &[("month", 100), ("day", 10)]).draw, ..settle(None, 1, &["month"]) };
    assert_eq!(store.write_booking("b", refused).await, Written::Short);
    assert_eq!((store.get("b").await.journal.len(), store.figures("month", 0).await), (0, (6, 6)));
    assert_eq!(store.write_booking("b", draw("b", 4, &[("day", 10)])).await, Written::Committed);
    assert!(store.book(draw("free", 0, &[("day", 3)]), Vec::new()).await.unwrap(), "nothing fits a lowered limit too");
}

pub async fn a_repeated_draw_is_stale_and_counts_once(store: Subject) {
    store.add([job("a")]).await;
    let write = Write { bookings: draw("a", 6, &[("day", 10)]), ..store.draft("a", Summary::default()).await };
    store.commit(write.clone()).await;
    assert_eq!((store.write(write).await.unwrap(), store.figures("day", 0).await), (Written::Stale, (6, 6)));
}

pub async fn racing_draws_never_pass_a_limit(store: Subject) {
    let names: Vec<_> = (0..40).map(|n| format!("j{n}")).collect();
    store.add(names.iter().map(|name| job(name))).await;
    let limits = [("day", 100), ("month", 1000)];
    let writes = join_all(names.iter().map(|name| store.write_booking(name, draw(name, 3, &limits))));
    let alone = join_all((0..40).map(|n| store.book(draw(&n.to_string(), 3, &[limits[1], limits[0]]), Vec::new())));
    let (writes, alone) = tokio::join!(writes, alone);
    let made = writes.iter().filter(|it| **it == Written::Committed).count()
        + alone.into_iter().filter(|it| it.clone().unwrap()).count();
    assert_eq!((made, store.figures("day", 0).await, store.figures("month", 0).await), (33, (99, 99), (99, 99)));
}

pub async fn a_settlement_puts_the_cost_in_place_of_the_hold(store: Subject) {
    store.add([job("a")]).await;
    store.write_booking("a", draw("a", 6, &[("day", 20), ("batch", 20)])).await;
    let again = Bookings { draw: draw("a", 7, &[("day", 20)]).draw, ..settle(Some("a"), 2, &["batch", "report"]) };
    assert_eq!(store.write_booking("a", again).await, Written::Committed);
    let figures =
        async || [store.figures("day", 0).await, store.figures("batch", 0).await, store.figures("report", 0).await];
    assert_eq!(figures().await, [(9, 7), (2, 0), (2, 0)]);
    for _ in 0..2 {
        assert!(store.book(settle(Some("a"), 30, &[]), Vec::new()).await.unwrap());
        assert_eq!(figures().await, [(32, 0), (2, 0), (2, 0)]);
    }
}

pub async fn a_hold_that_nobody_settles_stays_counted(store: Subject) {
    store.book(draw("lost", 6, &[("day", 10)]), Vec::new()).await.unwrap();
    assert_eq!(store.balances(vec![account("day")], at(0)).await.unwrap()[0].held_until, Some(at(60)));
    assert_eq!(store.figures("day", 60).await, (6, 0));
    store.sweep(Sweep { jobs_before: at(70), keys_before: at(70), tallies_before: at(70) }).await.unwrap();
    assert!(!store.book(draw("next", 6, &[("day", 10)]), Vec::new()).await.unwrap());
}

pub async fn accounts_are_listed_by_prefix_until_they_are_swept(store: Subject) {
    for _ in 0..11 {
        store.book(settle(None, Money::MOST.ticks(), &["r%_a", "other r%_"]), Vec::new()).await.unwrap();
    }
    let listed = async |since| {
        Vec::from_iter(store.statements("r%_", at(since)).await.unwrap().into_iter().map(|it| (it.name, it.used)))
    };
    assert_eq!((listed(0).await, listed(1).await), (vec![("r%_a".into(), Money::MOST)], vec![]));
    store.sweep(Sweep { jobs_before: at(101), keys_before: at(101), tallies_before: at(0) }).await.unwrap();
    assert_eq!(listed(0).await, []);
}

pub async fn a_batch_keeps_its_latest_max_cost(store: Subject) {
    for (name, given, kept) in [("b", Some(5), 5), ("again", None, 5), ("once more", Some(50), 50)] {
        let max_cost = given.map(Money::from_ticks);
        store
            .offer(Submission { max_cost, ..batch(name, "rows", Attach::WhileUnfinished, [job(name)]) })
            .await
            .unwrap();
        assert_eq!(store.batch("b").await.unwrap().max_cost, Some(Money::from_ticks(kept)));
    }
    assert_eq!(store.batch("again").await, None);
}
