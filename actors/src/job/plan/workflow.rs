//! A workflow: each step begins once those that it comes after are over.

use super::step::{Course, Items};
use super::{Planned, Planner, Stop};
use crate::definition::{Graph, Workflow};
use crate::fault::Reason;
use crate::json::Json;
use crate::template::Scope;

/// How far each step has got.
#[derive(Default)]
pub struct Flow {
    graph: Graph,
    steps: Vec<Progress>,
}

#[derive(Default)]
enum Progress {
    #[default]
    Pending,
    Begun(Box<Begun>),
    /// A step that was skipped has no result, and templates read it as null.
    Over(Option<Json>),
}

struct Begun {
    /// Has only the steps that this one comes after, so what a template reads never depends on timing.
    scope: Scope,
    course: Course,
    items: Option<Items>,
}

impl Flow {
    fn result(&self, place: usize) -> Option<&Json> {
        if let Progress::Over(result) = &self.steps[place] { result.as_ref() } else { None }
    }
}

impl Planner<'_> {
    pub(super) fn workflow(&self, workflow: &Workflow, flow: &mut Option<Box<Flow>>) -> Planned<Json> {
        let steps = &workflow.steps;
        let flow = flow.get_or_insert_with(|| {
            Box::new(Flow { graph: Graph::new(steps), steps: steps.iter().map(|_| Progress::Pending).collect() })
        });
        self.together((0..flow.graph.order.len()).map(|turn| self.advance(workflow, flow.graph.order[turn], flow)))?;
        let Some(output) = &workflow.output else {
            return Ok((0..steps.len()).rev().find_map(|place| flow.result(place)).cloned().unwrap_or_default());
        };
        let output = output.render(&self.scope_with(workflow, 0..steps.len(), flow));
        Ok(output
            .map_err(|why| Stop::Fail(Reason::Invalid, format!("the workflow's `output` cannot be made: {why}")))?)
    }

    /// A step that must still wait for others needs nothing itself.
    fn advance(&self, workflow: &Workflow, place: usize, flow: &mut Flow) -> Planned<()> {
        let is_over = |earlier: &usize| matches!(flow.steps[*earlier], Progress::Over(_));
        if matches!(flow.steps[place], Progress::Pending) && flow.graph.after[place].iter().all(is_over) {
            let scope = self.scope_with(workflow, flow.graph.before(place), flow);
            flow.steps[place] = Progress::Begun(Box::new(Begun { scope, course: Course::default(), items: None }));
        }
        if let Progress::Begun(begun) = &mut flow.steps[place] {
            let (step, Begun { scope, course, items }) = (&workflow.steps[place], &mut **begun);
            let result = match &step.each {
                Some(each) => self.each(step, each, scope, items)?,
                None => self.single(step, scope, course)?,
            };
            flow.steps[place] = Progress::Over(result);
        }
        Ok(())
    }

    fn scope_with(&self, workflow: &Workflow, places: impl IntoIterator<Item = usize>, flow: &Flow) -> Scope {
        let result = |place: usize| (&*workflow.steps[place].name, flow.result(place).cloned().unwrap_or_default());
        self.scope(&self.job.input).with_table("steps", places.into_iter().map(result))
    }
}
