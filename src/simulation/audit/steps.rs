//! The drawn graphs, and agents that delegate: each piece runs in its turn and once, and is undone in order.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::fault::Reason;
use rienda_actors::job::{Kinship, Record, Role, State, StepId, Verdict, is_courier};
use rienda_actors::json::Json;
use serde_json::Value;

use super::{Breach, Evidence, orders};
use crate::simulation::graph::{Graph, Kind, Step, When};
use crate::simulation::outside::Seen;

type Checked = Result<(), String>;

pub fn audit(evidence: &Evidence) -> Result<(), Breach> {
    let jobs = evidence.jobs.iter().enumerate();
    for (number, job) in jobs.filter(|(_, job)| !orders::TASKS.contains(&&*job.row.task) && !is_courier(&job.row.task))
    {
        let seat = serde_json::from_str::<Value>(&job.input).unwrap()["seat"].as_u64().unwrap();
        let (graph, output) = (evidence.workload.graph(&job.row.task), job.row.summary.detail.output.to_value());
        let mut run = Run { graph, seat, output, ..Run::default() };
        let mut events = evidence.outside.seen.iter().enumerate();
        events
            .try_for_each(|(now, event)| match event {
                Seen::Wrote { job, entry } if *job == number => run.read(&entry.record, now),
                Seen::Effect { job, call_id, args, .. } if *job == number => run.see_effect(call_id, args),
                _ => Ok(()),
            })
            // An effect may have landed after the end.
            .and_then(|()| run.check_end())
            .map_err(|why| (number, why))?;
    }
    Ok(())
}

/// One job so far. A piece is a step, or an item or a round of one.
#[derive(Default)]
struct Run<'a> {
    graph: Option<&'a Graph>,
    seat: u64,
    output: Value,
    /// By call id.
    calls: BTreeMap<&'a str, &'a StepId>,
    /// What has happened and was not undone. For a tool's effect it has the call id.
    standing: BTreeMap<&'a str, Option<&'a str>>,
    /// Those that stand as the effect of another call with the same key.
    borrowed: BTreeSet<&'a str>,
    /// Those that were passed over in doubt, and so cannot be undone.
    doubtful: BTreeSet<&'a str>,
    /// Those that stand although their undo was tried.
    stubborn: BTreeSet<&'a str>,
    /// When each last sent something, and when it last heard something.
    sent: BTreeMap<&'a str, usize>,
    heard: BTreeMap<&'a str, usize>,
    end: Option<(State, Option<Reason>)>,
    has_just_crashed: bool,
}

/// The piece that a call or a turn belongs to.
fn piece_of(step: &str) -> &str {
    step.split_once(".turn-").map_or(step, |(piece, _)| piece)
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl<'a> Run<'a> {
    fn step(&self, piece: &str) -> Option<&'a Step> {
        self.graph?.steps.iter().find(|step| piece.split('.').next() == Some(&step.name))
    }

    fn is_call(&self, piece: &str) -> bool {
        self.step(piece).is_some_and(|step| matches!(step.kind, Kind::Call(_)))
    }

    fn read(&mut self, record: &'a Record, now: usize) -> Checked {
        let has_just_crashed = std::mem::replace(&mut self.has_just_crashed, matches!(record, Record::Crashed { .. }));
        match record {
            Record::Planned { step, call_id, args, .. } => {
                self.calls.insert(call_id, step);
                return match step.role() {
                    Role::Work => self.check_turn(step, args),
                    Role::Undo => self.begin_undo(step.parent().unwrap()),
                    Role::Check | Role::Hook => Ok(()),
                };
            }
            Record::Asked { step, .. } => {
                self.sent.insert(piece_of(step), now);
                return self.check_turn(step, &Json::default());
            }
            Record::Sent { step, .. } | Record::Spawned { step, .. } => drop(self.sent.insert(piece_of(step), now)),
            Record::Answered { step, .. }
            | Record::Returned { step, .. }
            | Record::Resolved { step, verdict: Verdict::Ran(_), .. } => drop(self.heard.insert(piece_of(step), now)),
            Record::Skipped { step, in_doubt: true, .. } => {
                // Its earlier rounds are certain.
                let calls = self.sent.iter().filter(|(it, _)| StepId::from(**it).is_within(step));
                let pieces = calls.filter(|(it, _)| StepId::from(**it).role() == Role::Work);
                self.doubtful.extend(pieces.max_by_key(|(_, sent)| **sent).map(|(piece, _)| *piece));
            }
            Record::Borrowed { step, .. } => drop(self.borrowed.insert(step)),
            Record::Retried { .. } => self.end = None,
            // Even undoing crashes, so it was given up with nothing undone.
            Record::Finished { state, .. } if has_just_crashed => self.end = Some((*state, Some(Reason::UndoFailed))),
            Record::Finished { state, reason, .. } if self.end.is_none() => {
                self.end = Some((*state, *reason));
                return self.check_end();
            }
            _ => {}
        }
        // What has no effect outside stands by the journal. The audit of children holds that to the truth.
        let piece = match record {
            Record::Answered { step, answer, .. } if answer.calls.is_empty() => piece_of(step),
            Record::Spawned { step, how: Kinship::Detached, .. } | Record::Borrowed { step, .. } => step,
            Record::Returned { step, .. } | Record::Elapsed { step } if piece_of(step) == &**step => step,
            _ => return Ok(()),
        };
        let is_piece = self.step(piece).is_some_and(|step| step.pieces(self.seat).iter().any(|it| it == piece));
        if is_piece && !self.is_call(piece) { self.stand(piece, None) } else { Ok(()) }
    }

    fn stand(&mut self, piece: &'a str, call_id: Option<&'a str>) -> Checked {
        ensure(self.standing.insert(piece, call_id).is_none(), || format!("{piece} happened again while it stood"))
    }

    fn see_effect(&mut self, call_id: &'a str, args: &Value) -> Checked {
        let step = *self.calls.get(call_id).ok_or_else(|| format!("{call_id} had an effect, and no intent"))?;
        let piece = match step.role() {
            Role::Work => return self.stand(step, Some(call_id)),
            Role::Undo => step.parent().unwrap(),
            Role::Check | Role::Hook => return Ok(()),
        };
        let stood = self.standing.get(piece).filter(|_| !self.borrowed.contains(piece));
        let receipt = stood.ok_or_else(|| format!("{piece} was undone, and did not stand"))?;
        ensure(args["at"] == piece && args["of"]["receipt"].as_str() == *receipt, || {
            format!("{piece} was undone with the arguments of another: {args}")
        })?;
        self.standing.retain(|inner, _| piece_of(inner) != piece);
        self.stubborn.remove(piece);
        self.doubtful.remove(piece);
        Ok(())
    }

    /// It is a piece that the graph has, and all that it comes after is over.
    fn check_turn(&self, id: &str, args: &Json) -> Checked {
        let piece = piece_of(id).trim_end_matches(".pause");
        let Some((graph, step)) = self.graph.zip(self.step(piece)) else { return Ok(()) };
        ensure(step.pieces(self.seat).iter().any(|it| it == piece), || format!("{piece} must not run"))?;
        ensure(args.get("at").is_none_or(|at| at.text() == piece), || format!("{piece} was given {args}"))?;
        let earlier = graph.before(step).into_iter().map(|place| &graph.steps[place]);
        let mut missing = earlier.filter(|it| !matches!(it.when, When::HasResult(_))).filter_map(|it| self.lacking(it));
        missing.next().map_or(Ok(()), |missing| Err(format!("{piece} began before {missing} was over")))
    }

    fn lacking(&self, step: &Step) -> Option<String> {
        step.pieces(self.seat).into_iter().find(|piece| !step.is_optional && !self.standing.contains_key(&**piece))
    }

    fn owed_undos(&self) -> impl Iterator<Item = &'a str> {
        let has_undo = |piece: &&str| piece_of(piece) == *piece && self.step(piece).is_some_and(|step| step.has_undo);
        let is_excused = |piece: &&str| self.borrowed.contains(piece) || self.doubtful.contains(piece);
        self.standing.keys().copied().filter(has_undo).filter(move |piece| !is_excused(piece))
    }

    fn begin_undo(&mut self, piece: &'a str) -> Checked {
        self.stubborn.insert(piece);
        let heard = self.heard.get(piece).max(self.sent.get(piece));
        let later = self.owed_undos().find(|it| !self.stubborn.contains(it) && self.sent.get(it) > heard);
        later.map_or(Ok(()), |later| Err(format!("{piece} was undone before {later}, which is later")))
    }

    fn check_end(&self) -> Checked {
        match self.end.zip(self.graph) {
            Some(((State::Done, _), graph)) => graph.steps.iter().try_for_each(|step| self.check_result(graph, step)),
            Some(((_, reason), _)) if reason != Some(Reason::UndoFailed) => {
                self.owed_undos().next().map_or(Ok(()), |piece| Err(format!("it failed, and {piece} was not undone")))
            }
            _ => Ok(()),
        }
    }

    /// Of a job that is done. A call's result is the receipt of its last round, in the place of its item.
    fn check_result(&self, graph: &Graph, step: &Step) -> Checked {
        if matches!(step.when, When::HasResult(earlier) if self.output[&graph.steps[earlier].name].is_null()) {
            return Ok(());
        }
        self.lacking(step).map_or(Ok(()), |piece| Err(format!("it is done, and lacks {piece}")))?;
        let result = &self.output[&step.name];
        let items = step.items.map_or(vec![(None, result)], |items| {
            (1..=items).map(|item| (Some(item), &result[item as usize - 1])).collect()
        });
        items.into_iter().filter(|_| self.is_call(&step.name)).try_for_each(|(item, result)| {
            let receipt = step.course(item, self.seat).last().and_then(|last| *self.standing.get(&**last)?);
            let is_right = result["receipt"].as_str() == receipt || (step.is_optional && result.is_null());
            ensure(is_right, || format!("{} came to {result} for item {item:?}, and not to {receipt:?}", step.name))
        })
    }
}
