use std::sync::Arc;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::extent::Extent;
use crate::fault::Class;
use crate::price::{PriceList, Rates};
use crate::store::Balance;
use crate::usage::Parts;

fn money(amount: f64) -> Money {
    amount.try_into().unwrap()
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

/// A token in costs a thousandth, and one out costs one.
fn prices(max_input_tokens: Option<u64>, max_output_tokens: Option<u64>) -> PriceList {
    let price =
        Price { rates: Rates::flat(money(1e3), money(1e6)), max_input_tokens, max_output_tokens, ..Price::default() };
    PriceList { own: [("m".to_owned(), Arc::new(price))].into(), ..PriceList::default() }
}

fn worst(body: Value, prices: &PriceList) -> Result<f64, String> {
    Extent::of_body(body.as_object().unwrap(), 0)?.worst_case(&LaneId::new("p", "m"), prices).map(f64::from)
}

#[test]
fn the_output_is_bounded_by_the_largest_cap_times_the_copies() {
    for (body, expected) in [
        (json!({"max_tokens": 10}), 10.1),
        (json!({"max_tokens": 10, "max_completion_tokens": 20, "n": 3}), 60.1),
        (json!({"generationConfig": {"maxOutputTokens": 5, "candidateCount": 2}}), 10.1),
        (json!({"prompt": ["a", "b"], "max_tokens": 10, "best_of": 2}), 40.1),
        (json!({"max_tokens": -1}), 500.1),
        (json!({"max_tokens": 1, "max_completion_tokens": "9999"}), 500.1),
        (json!({"max_tokens": null}), 500.1),
    ] {
        assert_eq!(worst(body.clone(), &prices(None, Some(500))), Ok(expected), "{body}");
    }
    assert!(worst(json!({}), &prices(None, None)).unwrap_err().contains("models.\"m\".max_output_tokens ="));
    let reasoning = PriceList { reasons_past_cap: true, ..prices(None, Some(500)) };
    assert_eq!(worst(json!({"max_tokens": 10}), &reasoning), Ok(500.1));
}

#[test]
fn what_the_bytes_do_not_show_takes_the_whole_input_limit() {
    for body in [
        json!({"messages": [{"content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]}]}),
        json!({"messages": [{"content": [{"type": "document", "source": {"type": "file"}}]}]}),
        json!({"contents": [{"parts": [{"fileData": {}}]}]}),
        json!({"input": [{"type": "item_reference", "id": "x"}]}),
        json!({"previous_response_id": "r"}),
    ] {
        assert_eq!(worst(body.clone(), &prices(Some(9000), Some(1))), Ok(10.0), "{body}");
        assert!(worst(body, &prices(None, Some(1))).unwrap_err().contains("max_input_tokens"));
    }
    let named_alike = json!({
        "previous_response_id": null,
        "tools": [{"name": "read", "input_schema": {"properties": {"file": {}}}}],
        "messages": [{"content": [{"type": "tool_use", "input": {"file": "a.txt"}}]}],
    });
    assert_eq!(worst(named_alike, &prices(None, Some(1))), Ok(2.0));
}

#[test]
fn what_has_no_bound_is_refused_by_name() {
    for (body, name) in [
        (json!({"tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}]}), "web_search"),
        (json!({"tools": [{"functionDeclarations": []}, {"googleSearch": {}}]}), "googleSearch"),
        (json!({"tools": {"google_search": {}}}), "google_search"),
        (json!({"web_search_options": {}}), "web_search_options"),
        (json!({"service_tier": "priority"}), "service_tier"),
    ] {
        assert!(worst(body, &prices(Some(1), Some(1))).unwrap_err().contains(name));
    }
    assert!(worst(json!({"service_tier": "flex", "tools": [{"type": "function"}]}), &prices(None, Some(1))).is_ok());
}

#[test]
fn only_a_request_that_was_refused_or_never_sent_is_free() {
    let cost = |fault: Fault| charge(None, Some(money(2.0)), None, Some(&fault)).and_then(|usage| usage.cost);
    let said = |class, status| Fault { status: Some(status), ..Fault::new(class, "") };
    for free in [said(Class::RateLimit, 429), said(Class::Overloaded, 529), Fault::shortage(""), Fault::unsent("")] {
        assert_eq!(cost(free), None);
    }
    let broke = Fault::new(Class::Network, "");
    for billed in [broke, said(Class::Server, 502), said(Class::Timeout, 408), said(Class::Overloaded, 200)] {
        assert_eq!(cost(billed), Some(money(2.0)));
    }
    let (prices, guess) = (prices(None, None), Usage { is_guess: true, ..Usage::new(0, 1) });
    let cost = |reserved, usage| charge(Some(&prices.own["m"]), reserved, Some(usage), None).unwrap().cost.unwrap();
    assert_eq!((cost(Some(money(2.0)), guess), cost(None, guess)), (money(2.0), money(1.0)));
    assert_eq!(cost(Some(money(2.0)), Usage { cost: Some(money(7.0)), ..Usage::new(0, 1) }), money(7.0));
}

#[test]
fn a_child_is_under_each_budget_of_its_ancestors_once() {
    let sponsor = |run: &str, task: &str, thread: Option<&str>| Sponsor {
        run: run.into(),
        task: task.into(),
        thread: thread.map(Into::into),
        batch: None,
        since: Timestamp::UNIX_EPOCH,
    };
    let sponsors = vec![sponsor("1", "chat", Some("t")), sponsor("2", "free", None), sponsor("3", "chat", None)];
    let one = Some(money(1.0));
    let budgets = Budgets {
        tasks: [("chat".into(), Budget { job: one, thread_day: one, day: one, month: None })].into(),
        clients: [("shop".into(), Budget { month: one, ..Budget::default() })].into(),
        providers: [("other".into(), Budget { day: one, ..Budget::default() })].into(),
    };
    let limits = budgets.over(&Payer { client: Some("shop".into()), batch: None, sponsors }, "p", None);
    let job = |run: &str| Account::Job { task: "chat".into(), run: run.into(), since: Timestamp::UNIX_EPOCH };
    let (task, client) = (Account::Task("chat".into(), Term::Day), Account::Client("shop".into(), Term::Month));
    let expected = [job("1"), Account::of_thread("chat", "t"), task, job("3"), client];
    assert_eq!(Vec::from_iter(limits.into_iter().map(|limit| limit.account)), expected);
}

#[test]
fn periods_end_at_the_zones_midnight_also_where_clocks_change() {
    let zone = TimeZone::get("America/Santiago").unwrap();
    let [day, month] = [Term::Day, Term::Month].map(|term| Account::Task("t".into(), term));
    let evening = at("2026-09-06T03:30:00Z");
    assert_eq!(day.key(&zone, evening).period, at("2026-09-05T00:00:00Z"));
    assert_eq!(day.renews_at(&zone, evening), Some(at("2026-09-06T04:00:00Z")));
    assert_eq!(day.key(&zone, at("2026-09-06T04:00:00Z")).period, at("2026-09-06T00:00:00Z"));
    assert_eq!(month.renews_at(&zone, evening), Some(at("2026-10-01T03:00:00Z")));
}

#[test]
fn a_queue_is_let_in_as_far_as_its_budget_has_room() {
    let expense = Expense { account: Account::Task("t".into(), Term::Day), need: money(2.0), has_recourse: false };
    let gate = |expense: &Expense, used, held| {
        let balance = Balance { used: money(used), held: money(held), held_until: None };
        let gate = expense.gate(Some(money(10.0)), balance, &TimeZone::UTC, at("2026-01-01T12:00:00Z"));
        (gate.room, gate.stall.map(|stall| stall.hopeless_from.is_some()))
    };
    assert_eq!(
        [gate(&expense, 3.0, 0.0), gate(&expense, 9.0, 1.0), gate(&expense, 9.0, 0.5)],
        [(3, None), (0, Some(false)), (0, Some(true))]
    );
    let dying = Expense { has_recourse: true, ..expense };
    assert_eq!([gate(&dying, 9.0, 1.0), gate(&dying, 9.0, 0.5)], [(0, Some(false)), (usize::MAX, None)]);
}

proptest! {
    #[test]
    fn an_expense_is_near_its_need_and_never_fits_the_room_that_refused_it(need in 1..1_000_000_000_000i64, short in 0.0..1f64) {
        let room = Money::from_ticks(((need - 1) as f64 * (1.0 - short.powi(8))) as i64);
        let queue = Expense::queue([Expense::new(Account::Task("a b/c".into(), Term::Day), Money::from_ticks(need), room)]);
        let asked = Expense::all_of(&queue)[0].need;
        prop_assert!(asked > room && (need - need / 8..=need).contains(&asked.ticks()) && queue.lanes().next().is_none());
    }

    #[test]
    fn no_usage_within_a_requests_extent_costs_more_than_its_worst_case(
        rates in prop::array::uniform16(0..1_000_000_000_000i64),
        tokens in prop::array::uniform8(0..3000u32),
        above in 0..4000u64,
    ) {
        let rates = |from: usize| {
            let [input, cached_input, cache_write, long_cache_write, audio_input, output, reasoning, audio_output] =
                std::array::from_fn(|kind| Money::from_ticks(rates[from + kind]));
            Rates { input, cached_input, cache_write, long_cache_write, audio_input, output, reasoning, audio_output }
        };
        let price = Price { rates: rates(0), long_context: vec![(above, rates(8))], ..Price::default() };
        let [input, output, read, written, long_cache_write, audio_input, reasoning, audio_output] = tokens;
        let parts = Parts { long_cache_write, audio_input, reasoning, audio_output };
        let usage = Usage { parts, ..Usage::new(input.into(), output.into()).with_cache(read.into(), written.into()) };
        let (cost, body) = (price.cost(&usage), json!({"max_tokens": 3000, "modalities": ["audio"]}));
        let prices = PriceList { own: [("m".to_owned(), Arc::new(price))].into(), ..PriceList::default() };
        let extent = Extent::of_body(body.as_object().unwrap(), 3000).unwrap();
        prop_assert!(cost <= extent.worst_case(&LaneId::new("p", "m"), &prices).unwrap());
    }
}
