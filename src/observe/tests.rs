use std::path::Path;

use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::LaneId;
use rienda_actors::store::{Counts, Tally};
use rienda_actors::time::{DAY, HOUR, MINUTE, Timestamp};

use super::labels::{MOST_FAILURES, MOST_LANES, OTHER};
use super::report::{AttemptFigures, Latency};
use super::*;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn observatory(config: &str) -> Observatory {
    let store = Arc::new(crate::store::Sqlite::in_memory().unwrap());
    Observatory::new(&Config::parse(Path::new("config.toml"), config.into()).unwrap(), store)
}

/// A first attempt through the gateway, answered at once.
fn request(lane: &LaneId) -> Observed<'_> {
    let (waited, took) = (Duration::ZERO, Duration::ZERO);
    Observed { job: None, lane, attempt: 1, is_fallback: false, waited, sent_at: START, took, fault: None, usage: None }
}

fn model(name: impl ToString) -> LaneId {
    LaneId::new("acme", &name.to_string())
}

fn refusal(code: impl ToString) -> Fault {
    Fault { status: Some(429), ..Fault::new(Class::RateLimit, "slow down").with_code(code.to_string()) }
}

impl Observatory {
    fn summed(&self, until: Timestamp) -> TrafficReport {
        TrafficReport::new(START, until, &self.ledger.take())
    }

    fn scraped(&self) -> String {
        self.metrics.render(START, &Counts::new(), &[], &[])
    }
}

#[test]
fn each_attempt_has_its_own_answers_and_waits() {
    let (observatory, lane) = (observatory(""), model("large"));
    let (plain, asking) = (refusal("busy"), Fault { wait_s: Some(3.0), ..refusal("busy") });
    for (attempt, fault) in [(1, None), (1, Some(&plain)), (2, Some(&asking)), (3, None), (10, None), (200, None)] {
        observatory.request(&Observed { attempt, fault, waited: Duration::from_secs(2), ..request(&lane) });
    }
    let figures = observatory.summed(START).lanes.remove(0);
    let expected = [(1, 2, 1), (2, 1, 0), (3, 1, 1), (10, 2, 2)].map(|(attempt, sent, answered)| AttemptFigures {
        attempt,
        requests: sent,
        answered,
        waited_ms: sent * 2000,
    });
    assert_eq!(figures.attempts, expected);
    assert_eq!((figures.requests, figures.failed, figures.waited_ms), (6, 2, 12_000));
    assert_eq!((figures.failures[0].requests, figures.failures[0].mean_wait_asked_ms), (2, Some(3000)));
}

#[test]
fn latency_is_of_answers_alone_and_never_understated() {
    let (observatory, lane, fault) = (observatory(""), model("large"), refusal("busy"));
    for millis in [[180; 94].as_slice(), &[1001; 5], &[45_000]].concat() {
        observatory.request(&Observed { took: Duration::from_millis(millis), ..request(&lane) });
        observatory.request(&Observed { fault: Some(&fault), ..request(&lane) });
    }
    assert_eq!(observatory.summed(START + HOUR).lanes[0].latency_ms, Some(Latency { p50: 200, p95: 1500, p99: 1500 }));
}

#[test]
fn a_chart_of_any_span_is_short_has_no_gaps_and_counts_everything() {
    let (lane, fault) = (model("large"), refusal("busy"));
    for span in [Duration::ZERO, MINUTE * 145, MINUTE * 146, HOUR * 29, DAY * 7, DAY * 30, DAY * 400] {
        let observatory = observatory("");
        let first = START + MINUTE * 7;
        observatory.request(&Observed { sent_at: first, ..request(&lane) });
        observatory.request(&Observed { sent_at: first + span, fault: Some(&fault), ..request(&lane) });
        let chart = observatory.summed(first + span).chart;
        assert!(chart.bars.len() <= 30, "{span:?}");
        assert!(chart.bars.windows(2).all(|pair| pair[0].at + Duration::from_secs(chart.period_s) == pair[1].at));
        assert_eq!(chart.bars.iter().map(|bar| bar.requests).sum::<u64>(), 2, "{span:?}");
        assert_eq!(chart.bars.last().unwrap().failed, 1, "{span:?}");
    }
}

#[test]
fn stored_series_keep_their_meaning_and_unknown_ones_are_passed_over() {
    let series = [r#"{"sent":[{"provider":"acme","model":"large"},2]}"#, r#"{"dead":["ask","quota"]}"#, r#""later""#];
    let report =
        TrafficReport::new(START, START, &series.map(|it| Tally { period: START, series: it.into(), amount: 3 }));
    assert_eq!(report.lanes[0].attempts, [AttemptFigures { attempt: 2, requests: 3, ..Default::default() }]);
    assert_eq!(report.tasks[0].dead["quota"], 3);
}

#[test]
fn tokens_without_a_job_belong_to_no_task_and_cannot_overflow() {
    let (observatory, lane) = (observatory(""), model("large"));
    let usage = Some(Usage::new(u64::MAX, 5));
    (0..2).for_each(|_| observatory.request(&Observed { usage, ..request(&lane) }));
    let figures = observatory.summed(START).tasks.remove(0);
    assert_eq!((figures.task, figures.output_tokens), (None, 10));
    assert!(figures.input_tokens >= u32::MAX.into());
}

#[test]
fn endless_names_make_a_bounded_number_of_series_and_lose_no_request() {
    let observatory = observatory("");
    for number in 0..3000 {
        observatory.request(&Observed { fault: Some(&refusal(number)), ..request(&model(number)) });
    }
    observatory.request(&request(&model("real")));
    let series = observatory.scraped().lines().filter(|line| line.starts_with("rienda_requests_total")).count();
    assert!(series <= MOST_FAILURES + 2, "{series}");
    let lanes = observatory.summed(START).lanes;
    assert!(lanes.len() <= MOST_LANES);
    assert_eq!(lanes.iter().map(|it| it.requests).sum::<u64>(), 3001);
    assert!(lanes.iter().any(|it| &*it.lane.model == "real"), "a model that answers still gets its name");
}

#[test]
fn a_name_cannot_break_out_of_its_label() {
    let observatory = observatory("");
    for code in [r#"a"} 1 \"#, "two\nlines", &"long".repeat(100)] {
        observatory.request(&Observed { fault: Some(&refusal(code)), ..request(&model("large")) });
    }
    let scraped = observatory.scraped();
    assert!(scraped.contains(r#"code="a\"} 1 \\"} 1"#), "{scraped}");
    assert!(scraped.contains(&format!(r#"code="{OTHER}"}} 2"#)), "{scraped}");
}

#[test]
fn a_full_queue_drops_spans_and_counts_them_and_no_config_queues_none() {
    for (config, dropped) in [("[traces]\nurl = 'http://127.0.0.1:1'", 7), ("", 0)] {
        let (observatory, lane) = (observatory(config), model("large"));
        (0..traces::QUEUE + 7).for_each(|_| observatory.request(&request(&lane)));
        assert!(observatory.scraped().contains(&format!("\nrienda_spans_dropped_total {dropped}\n")));
    }
}

#[test]
fn a_call_without_a_job_is_a_trace_of_its_own() {
    let lane = model("large");
    let span =
        || spans::Spans::new(&Default::default()).request(&request(&lane), &Labels::default().request(&request(&lane)));
    let (one, other) = (span(), span());
    assert!(one.parent_span_id.is_empty());
    assert_ne!(one.trace_id, other.trace_id);
}
