//! Random lives of a job, from fixed seeds.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;

fn any_job(rng: &mut StdRng) -> Bench {
    let hook = json!({"tool": "mail", "args": {"why": "{{ job.reason }}"}});
    let any_step = |rng: &mut StdRng, place: usize| {
        let args = json!({"order": "{{ steps | length }}", "all": "{{ steps }}"});
        let mut step = match rng.random_bool(0.4) {
            true => json!({"agent": "a", "input": args}),
            false => json!({"tool": TOOLS.choose(rng), "args": args}),
        };
        if rng.random_bool(0.6) {
            step["undo"] = json!({"tool": "refund", "args": args});
        }
        match rng.random_range(0..12) {
            0 => step = json!({"sleep": "1m"}),
            1 => step = json!({"wait_for": "s", "timeout": "1m"}),
            _ => {}
        }
        let earlier: Vec<_> = (0..place).filter(|_| rng.random()).map(|place| format!("s{place}")).collect();
        let repeat = json!({"until": "{{ previous is not none }}", "max": rng.random_range(1..4), "every": "1s"});
        let when = json!("{{ steps | length != 1 }}");
        for (key, value) in [("after", json!(earlier)), ("each", json!([1, 2, 3])), ("repeat", repeat), ("when", when)]
        {
            if rng.random_bool(0.3) {
                step[key] = value;
            }
        }
        with(
            with(with(step, "concurrency", json!(2)), "name", json!(format!("s{place}"))),
            "optional",
            json!(rng.random_bool(0.3)),
        )
    };
    let mut bench = Bench::new(match rng.random_range(0..4) {
        0 => json!({"agent": with(with(agent(), "on_held", hook), "output_schema", json!({"type": "integer"}))}),
        1 => json!({"program": {"name": "task", "tools": TOOLS, "on_held": hook}}),
        _ => {
            let steps: Vec<_> = (0..4).map(|place| any_step(rng, place)).collect();
            json!({"workflow": {"steps": steps, "on_held": hook, "on_dead": [hook, hook], "on_done": hook, "deadline": "1h"}})
        }
    });
    for tool in TOOLS {
        configure(&mut bench, tool, rng);
        bench.tool(tool).effect = [Effect::None, Effect::Idempotent, Effect::Once].choose(rng).copied();
    }
    bench.tool("ship").task = rng.random_bool(0.5).then(|| "task".into());
    bench
}

/// Sets what a reload may change without making a repeat of the tool unsafe.
fn configure(bench: &mut Bench, tool: &str, rng: &mut StdRng) {
    let policy = bench.tool(tool);
    (policy.parallel, policy.key) = (Some(rng.random_bool(0.7)), None);
    policy.approval = tool == "charge" && rng.random_bool(0.3);
    policy.check = rng.random_bool(0.3).then(|| "find".into());
    if tool != "find" && rng.random_bool(0.3) {
        bench.key_by_order(tool);
    }
}

fn any_outcome(rng: &mut StdRng) -> Outcome {
    let found = returns(json!({"ran": rng.random_bool(0.5), "result": rng.random::<u8>()}));
    [found.clone(), found.clone(), found, not_run(), refused(), unknown()].choose(rng).unwrap().clone()
}

fn any_answer(rng: &mut StdRng) -> Result<Answer, Fault> {
    let any_call = |_| (*TOOLS.choose(rng).unwrap(), *["A", "B"].choose(rng).unwrap());
    let asked: Vec<_> = (0..4).map(any_call).collect();
    [Ok(calls(&asked)), Ok(calls(&asked[..2])), Ok(says("7")), Ok(says("seven")), Err(fault(Class::Server))]
        .choose(rng)
        .unwrap()
        .clone()
}

/// Does one thing that could happen next. `flying` are the requests that have been sent and not answered.
fn anything(bench: &mut Bench, flying: &mut Vec<Attempt>, needs: &Needs, rng: &mut StdRng) {
    flying.retain(|sent| needs.iter().any(|(step, need)| *step == sent.step && matches!(need, Need::Outcome)));
    let call_id = |step: &StepId| bench.job.facts.calls.get(step).map(|call| call.id.clone());
    match (rng.random_range(0..40), needs.choose(rng)) {
        (0, _) => {
            flying.clear();
            bench.crash();
        }
        (1, _) if rng.random_bool(0.2) => drop(bench.try_to(json!({"do": "cancel"}))),
        (2, _) => configure(bench, TOOLS.choose(rng).unwrap(), rng),
        (3, _) | (_, None) => drop(bench.try_to(json!({"do": (["retry", "ran"].choose(rng)), }))),
        (_, Some((step, Need::Send(work)))) => {
            flying.extend(bench.send(step));
            if work.starts_program() {
                bench.job.start_replay(&bench.settings, bench.now);
            }
        }
        (..30, Some((step, Need::Outcome))) if *step == StepId::run() => {
            let (tool, order) = (*TOOLS.choose(rng).unwrap(), ["A", "B"].choose(rng));
            bench.job.add_call(tool.into(), json!({"order": order}).into(), None, bench.now);
        }
        (_, Some((step, Need::Outcome))) => {
            let attempt = flying.remove(flying.iter().position(|sent| sent.step == *step).unwrap());
            match call_id(step) {
                Some(_) => bench.settle(&attempt, any_outcome(rng)),
                None => bench.job.settle_ask(&attempt, any_answer(rng), None, bench.now, rng),
            }
        }
        (_, Some((step, Need::Reply(_)))) => bench.job.replied(step),
        (_, Some((_, Need::Time(until, _)))) => bench.now = *until,
        (_, Some((step, Need::Person(hold)))) => {
            let command = match hold.reason {
                crate::fault::Reason::Approval => {
                    json!({"do": (["approve", "reject"].choose(rng)), "call": call_id(step)})
                }
                crate::fault::Reason::Diverged => json!({"do": "release"}),
                _ if rng.random() => json!({"do": "ran", "call": call_id(step), "result": 1}),
                _ => json!({"do": (["not_run", "fail"].choose(rng)), "call": call_id(step)}),
            };
            bench.try_to(command).unwrap();
        }
        (_, Some((step, Need::Spawn(_)))) if bench.job.has_key(step) => bench.tool("ship").key = None,
        (_, Some((step, Need::Spawn(_)))) => bench.spawn(step),
        (roll, Some((step, Need::Post(post)))) => match post.until {
            None => bench.child_ends(step, if roll < 30 { State::Done } else { State::Dead }),
            Some(_) if roll < 25 => bench.mail(&[(step, Json::of(&roll))]),
            Some(until) => {
                bench.now = bench.now.max(until);
                bench.mail(&[]);
            }
        },
        (_, Some((_, Need::Recall { .. } | Need::Backlog))) => unreachable!("it has no thread"),
    }
}

/// Runs `look` at each point of many lives, with what the job then needs.
fn live(mut look: impl FnMut(u64, &mut Bench, &mut dyn FnMut(&mut Bench) -> Needs) -> Needs) {
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut bench, mut flying) = (any_job(rng), Vec::new());
        for _ in 0..80 {
            bench.commit(&Place::Running);
            let needs = look(seed, &mut bench, &mut |bench| bench.job.poll(&bench.settings, bench.now));
            let waits = bench.job.facts.end.is_none().then_some(Place::Running);
            assert_eq!(bench.commit(&waits.unwrap_or(Place::Parked(Vec::new()))), None, "seed {seed}");
            anything(&mut bench, &mut flying, &needs, rng);
        }
    }
}

#[test]
fn the_incremental_plan_equals_a_fresh_fold_at_every_prefix() {
    let mut kinds = BTreeSet::new();
    live(|seed, bench, poll| {
        let mut fresh = Job::load(bench.stored.clone(), bench.job.definition.clone()).unwrap();
        fresh.replay = bench.job.replay.clone();
        let (needs, fresh_needs) = (poll(bench), fresh.poll(&bench.settings, bench.now));
        assert_eq!(format!("{needs:?}"), format!("{fresh_needs:?}"), "seed {seed}");
        let [write, fresh_write] =
            [&bench.job, &fresh].map(|job| format!("{:?}", job.write(&Place::Running, bench.now)));
        assert_eq!(write, fresh_write, "seed {seed}");
        kinds.extend(fresh.unsaved().iter().map(|entry| <&str>::from(&entry.record)));
        needs
    });
    let decisions = [
        "planned",
        "interrupted",
        "resolved",
        "skipped",
        "held",
        "aborted",
        "rewound",
        "diverged",
        "listed",
        "awaited",
        "elapsed",
        "undelivered",
    ];
    assert!(decisions.iter().all(|kind| kinds.contains(kind)), "the lives were too tame: {kinds:?}");
}

#[test]
fn a_job_always_needs_something_until_it_ends_and_then_has_nothing_in_flight() {
    live(|seed, bench, poll| {
        let (needs, facts) = (poll(bench), &bench.job.facts);
        assert_eq!(needs.is_empty(), facts.end.is_some(), "seed {seed}");
        let open = bench.waits.iter().filter(|(_, state)| matches!(state, WaitState::Open(_))).map(|(step, _)| &**step);
        let ended = |step: &&str| facts.calls.wait_changes.iter().any(|change| change.name == *step);
        assert!(
            open.filter(|step| !ended(step)).all(|step| facts.waiting().any(|(own, _)| **own == *step)),
            "seed {seed}"
        );
        assert!(facts.end.is_none() || facts.waiting().next().is_none(), "seed {seed}");
        let awaited = needs.iter().filter(|(_, need)| matches!(need, Need::Outcome)).map(|(step, _)| step);
        assert_eq!(awaited.collect::<BTreeSet<_>>(), facts.in_flight().collect(), "seed {seed}");
        assert_eq!(needs.iter().map(|(step, _)| step).collect::<BTreeSet<_>>().len(), needs.len(), "seed {seed}");
        needs
    });
}
