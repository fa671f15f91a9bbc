//! What a workflow has done so far, read from its facts alone, for its undos and hooks.

use super::Planner;
use crate::definition::Step;
use crate::json::Json;
use crate::step::StepId;
use crate::template::Scope;

pub struct Done {
    /// Has every step with a result, even one that a person resolved after the step was skipped.
    pub scope: Scope,
    /// The latest is last.
    pub pieces: Vec<Piece>,
}

/// One call, or one run of an agent: a whole step, or an item or a round of one.
pub struct Piece {
    pub id: StepId,
    /// The index of its step in the workflow.
    pub step: usize,
    pub result: Option<Json>,
    item: Json,
    previous: Json,
}

impl Piece {
    pub fn scope(&self, around: &Scope) -> Scope {
        let result = self.result.clone().unwrap_or_default();
        around.clone().with("item", &self.item).with("previous", &self.previous).with("result", &result)
    }
}

impl Planner<'_> {
    pub(super) fn done_so_far(&self) -> Done {
        let (facts, mut pieces, mut results) = (&self.job.facts, Vec::new(), Vec::new());
        for (place, step) in self.job.definition.task.steps().iter().enumerate() {
            let (id, mut course) = (step.id(), |id, item| self.course_so_far(id, (place, step), item, &mut pieces));
            let result = match facts.flow.lists.get(&id) {
                Some(list) => Some(Json::list(
                    (1..).zip(list.items()).map(|(at, item)| course(id.item(at), item).unwrap_or_default()),
                )),
                None => course(id.clone(), Json::default()),
            };
            if result.is_some() || facts.skipped.contains(&id) {
                results.push((&*step.name, result.unwrap_or_default()));
            }
        }
        pieces.sort_by_cached_key(|piece| facts.place_of(&piece.id));
        Done { scope: self.scope(&self.job.input).with_table("steps", results), pieces }
    }

    /// Adds the rounds that have begun, and returns the last result.
    fn course_so_far(
        &self,
        id: StepId,
        (place, step): (usize, &Step),
        item: Json,
        pieces: &mut Vec<Piece>,
    ) -> Option<Json> {
        let (facts, mut last) = (&self.job.facts, None);
        let rounds = (1..).map_while(|round| {
            if step.repeat.is_some() { Some(id.round(round)) } else { (round == 1).then(|| id.clone()) }
        });
        for id in rounds.take_while(|id| facts.has_begun_step(id)) {
            let result = match self.agent_of(step) {
                Some(agent) => self.agent_output(&id, agent),
                None => facts.calls.get(&id).and_then(|call| call.result().cloned()),
            };
            let previous = last.clone().unwrap_or_default();
            last = result.clone().or(last);
            pieces.push(Piece { id, step: place, result, item: item.clone(), previous });
        }
        last
    }
}
