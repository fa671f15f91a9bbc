//! One step of a workflow: whether it runs, its items, their rounds, and what each round does.

use super::agent::{Dialogue, Run};
use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::definition::{Agent, Repeat, Step};
use crate::fault::Reason;
use crate::job::need::Need;
use crate::job::record::Record;
use crate::json::{self, Json};
use crate::pause::{self, Pause};
use crate::step::StepId;
use crate::template::{JsonTemplate, Scope};

const MOST_ITEMS: usize = 10_000;

/// How far a step, or one of its items, has got.
#[derive(Default)]
pub struct Course {
    /// How many rounds are over, and how many of them count against `max`.
    rounds: u32,
    spent: u16,
    previous: Json,
    dialogue: Dialogue,
}

pub struct Items {
    list: Vec<Json>,
    /// One for each item that has been taken up.
    results: Vec<Json>,
    /// The items that were taken up and are not over, by their index.
    open: Vec<(usize, Course)>,
    are_chosen: bool,
}

/// A step, or one of its items.
struct Part<'a> {
    id: StepId,
    step: &'a Step,
    item: Option<&'a Json>,
    scope: &'a Scope,
}

impl Part<'_> {
    fn scope(&self) -> Scope {
        self.item.iter().fold(self.scope.clone(), |scope, item| scope.with("item", item))
    }
}

impl Planner<'_> {
    pub(super) fn single(&self, step: &Step, scope: &Scope, course: &mut Course) -> Planned<Option<Json>> {
        let part = Part { id: step.id(), step, item: None, scope };
        self.unless_skipped(&part, true, || self.rounds(&part, course))
    }

    pub(super) fn each(
        &self,
        step: &Step,
        each: &JsonTemplate,
        scope: &Scope,
        items: &mut Option<Items>,
    ) -> Planned<Option<Json>> {
        let whole = Part { id: step.id(), step, item: None, scope };
        let Items { list, results, open, are_chosen } = match items {
            Some(items) => items,
            None => {
                let are_chosen = step.chooses_items();
                let Some(list) = self.unless_skipped(&whole, !are_chosen, || self.items(&whole, each))? else {
                    return Ok(None);
                };
                items.insert(Items { list, results: Vec::new(), open: Vec::new(), are_chosen })
            }
        };
        let (mut next, mut has_failed) = (0, false);
        let has_begun = |place: &usize| self.job.facts.has_begun_step(&whole.id.item(*place));
        let last_begun = std::cell::LazyCell::new(|| (1..=list.len()).rfind(has_begun).unwrap_or(0));
        self.together(std::iter::from_fn(|| {
            if next == open.len() && open.len() < step.concurrency() && results.len() < list.len() {
                // After a failure no new item begins. Those that began earlier must settle, also past a skipped one.
                if has_failed && results.len() >= *last_begun {
                    return None;
                }
                open.push((results.len(), Course::default()));
                results.push(Json::default());
            }
            let (index, course) = open.get_mut(next)?;
            let part = Part { id: whole.id.item(*index + 1), item: Some(&list[*index]), ..whole };
            match self.unless_skipped(&part, *are_chosen, || self.rounds(&part, course)) {
                Ok(result) => results[open.remove(next).0] = result.unwrap_or_default(),
                Err(stopped) => {
                    (next, has_failed) = (next + 1, has_failed || !matches!(*stopped, Stop::Wait(_)));
                    return Some(Err(stopped));
                }
            }
            Some(Ok(()))
        }))?;
        Ok(Some(Json::list(std::mem::take(results))))
    }

    fn items(&self, part: &Part, each: &JsonTemplate) -> Planned<Vec<Json>> {
        if let Some(items) = self.job.facts.flow.lists.get(&part.id) {
            return Ok(items.items().collect());
        }
        let items = list(each, part.scope, MOST_ITEMS).map_err(|why| Stop::Fail(Reason::Invalid, why))?;
        stop(Stop::Record(Record::Listed { step: part.id.clone(), items }))
    }

    /// `None` if its `when` is false, or it is optional and has failed.
    fn unless_skipped<T>(&self, part: &Part, asks_when: bool, run: impl FnOnce() -> Planned<T>) -> Planned<Option<T>> {
        let (facts, Part { id, step, .. }) = (&self.job.facts, part);
        if facts.skipped.contains(id) {
            return Ok(None);
        }
        let skip = |in_doubt, why| Stop::Record(Record::Skipped { step: id.clone(), in_doubt, why });
        let when = step.when.as_ref().filter(|_| asks_when && !facts.has_begun_step(id));
        let stopped = match when.map_or(Ok(true), |when| when.decide(&part.scope())) {
            Ok(true) => match run() {
                Ok(result) => return Ok(Some(result)),
                Err(stopped) => *stopped,
            },
            Ok(false) => skip(false, "its `when` is false".into()),
            Err(why) => Stop::Fail(Reason::Invalid, format!("its `when` cannot be decided: {why}")),
        };
        stop(match stopped {
            Stop::Fail(_, why) if step.optional => skip(false, why),
            Stop::Fail(reason, why) => Stop::Fail(reason, format!("step {id}: {why}")),
            Stop::Wait(mut needs) | Stop::Settling(mut needs) if step.optional => {
                let is_doubt = |need: &Need| matches!(need, Need::Person(hold) if hold.reason == Reason::InDoubt);
                let doubts: Vec<_> = needs.extract_if(.., |(_, need)| is_doubt(need)).collect();
                match doubts.into_iter().next() {
                    Some((_, Need::Person(hold))) => match self.once_settled(needs, skip(true, hold.message)) {
                        Stop::Settling(needs) => Stop::Wait(needs),
                        skip => skip,
                    },
                    _ => Stop::Wait(needs),
                }
            }
            other => other,
        })
    }

    fn rounds(&self, part: &Part, course: &mut Course) -> Planned<Json> {
        let (facts, Part { id, step, .. }) = (&self.job.facts, part);
        let Some(Repeat { until, max, every }) = &step.repeat else {
            return self.act(id, part, &|| part.scope(), &mut course.dialogue);
        };
        loop {
            let (round, previous) = (id.round(course.rounds + 1), &course.previous);
            let scope = || part.scope().with("previous", previous);
            let result = self.act(&round, part, &scope, &mut course.dialogue)?;
            // Each `dead retry` allows `max` more.
            let spent = course.spent + u16::from(facts.place_of(&round) > facts.flow.rewound_at);
            if !facts.has_begun_step(&id.round(course.rounds + 2)) {
                let undecided =
                    |why| Stop::Fail(Reason::Invalid, format!("its `repeat.until` cannot be decided: {why}"));
                if until.decide(&scope().with("result", &result)).map_err(undecided)? {
                    return Ok(result);
                }
                if spent >= max.get() {
                    return stop(Stop::Fail(
                        Reason::Budget,
                        format!("its `repeat.until` is still false after {max} rounds"),
                    ));
                }
                if let Some(every) = every {
                    let sleep = || Ok(Json::of(&Pause { sleep: Some(every.to_string()), ..Pause::default() }));
                    self.call(Use::new(&round.pause(), pause::TOOL, Purpose::Step), sleep).map(drop)?;
                }
            }
            *course = Course { rounds: course.rounds + 1, spent, previous: result, dialogue: Dialogue::default() };
        }
    }

    fn act(&self, id: &StepId, part: &Part, scope: &dyn Fn() -> Scope, dialogue: &mut Dialogue) -> Planned<Json> {
        let step = part.step;
        if let Some(agent) = self.agent_of(step) {
            let plain = part.item.unwrap_or(&self.job.input);
            let input = || step.input.as_ref().map_or(Ok(plain.clone()), |input| input.render(&scope()));
            return self.agent(&Run { step: id, agent, retry: step.retry, input: &input }, dialogue);
        }
        let (used, tool) =
            (|tool| Use { retry: step.retry, ..Use::new(id, tool, Purpose::Step) }, step.tool.as_deref());
        let answer = match tool {
            Some(tool) => self.call(used(tool), || step.args.clone().unwrap_or_default().render(&scope()))?,
            None => self.call(used(pause::TOOL), || step.pause_args(&scope()))?,
        };
        answer.or_else(|why| match tool {
            Some(tool) => stop(Stop::Fail(Reason::Tool, format!("{tool} refused: {why}"))),
            None => stop(Stop::Fail(Reason::Invalid, why)),
        })
    }

    pub(super) fn agent_of(&self, step: &Step) -> Option<&Agent> {
        self.job.definition.agents.get(step.agent.as_ref()?)
    }
}

/// Renders an `each`, which must give a list of at most `most` items.
pub(super) fn list(each: &JsonTemplate, scope: &Scope, most: usize) -> Result<Json, String> {
    let items = each.render(scope).map_err(|why| format!("its `each` cannot be made: {why}"))?;
    match items.items().count() {
        _ if !items.is_list() => {
            Err(format!("its `each` came to {}, which is not a list", json::clip(items.as_str(), 80)))
        }
        count if count > most => Err(format!("its `each` has {count} items, and {most} is the most; split the work")),
        _ => Ok(items),
    }
}
