//! A job's text as its models write it.
//!
//! Only answers that are on their way are kept, as drafts. A reader takes finished ones from the journal, so a
//! reader that is late, slow or on another host misses nothing, and no job ever waits for a reader.

use std::collections::BTreeMap;

use futures_util::future::{BoxFuture, FutureExt, select_all};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::definition::whole_server;
use crate::draft::Pages;
pub use crate::draft::{Draft, Drafts};
use crate::job::{JobId, Record, StepId};
use crate::program;

impl Drafts {
    pub fn watch(&self, job: JobId) -> Watcher {
        Watcher { job, drafts: self.subscribe(), turns: BTreeMap::new(), asked: 0, planned: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum News {
    Text {
        text: String,
        step: StepId,
    },
    /// A call is being sent.
    Tool {
        tool: String,
        step: StepId,
    },
    /// The step's text so far is void.
    Restart {
        step: StepId,
    },
}

/// One reader's place in a job. It must [hear](Self::hear) each record in order.
pub struct Watcher {
    job: JobId,
    drafts: watch::Receiver<Pages>,
    /// The turns that have been asked for, and have no outcome yet.
    turns: BTreeMap<StepId, Turn>,
    /// How many model requests it has heard of.
    asked: u32,
    /// The tools of the calls that have not been sent.
    planned: BTreeMap<StepId, String>,
}

#[derive(Default)]
struct Turn {
    request: u32,
    /// The turn's draft, which stays readable after its attempt has ended.
    page: Option<watch::Receiver<String>>,
    told: usize,
}

impl Watcher {
    pub fn hear(&mut self, record: &Record) -> Option<News> {
        let void = |turn: Option<Turn>, step: &StepId| (turn?.told > 0).then(|| News::Restart { step: step.clone() });
        match record {
            Record::Asked { step, .. } => {
                self.asked += 1;
                void(self.turns.insert(step.clone(), Turn { request: self.asked, ..Turn::default() }), step)
            }
            Record::Failed { step, .. } | Record::Interrupted { step } | Record::Withdrawn { step } => {
                void(self.turns.remove(step), step)
            }
            Record::Answered { step, answer, .. } => {
                let turn = self.turns.remove(step).unwrap_or_default();
                let page = turn.page.as_ref().filter(|_| turn.told > 0).map(|page| page.borrow());
                // If the answer was tidied and no longer begins with what the reader has seen, finish from the draft.
                let whole = page.as_deref().filter(|page| !answer.text.starts_with(&page[..turn.told]));
                text(&whole.unwrap_or(&answer.text)[turn.told..], step)
            }
            Record::Planned { step, tool, .. } if !program::is_start(tool) && whole_server(tool).is_none() => {
                self.planned.insert(step.clone(), program::shown(tool).to_owned());
                None
            }
            Record::Sent { step, .. } | Record::Spawned { step, .. } => {
                self.planned.remove(step).map(|tool| News::Tool { tool, step: step.clone() })
            }
            _ => None,
        }
    }

    /// All that has been written since the last time, however long ago that was.
    pub fn read(&mut self) -> Vec<News> {
        let pages = self.drafts.borrow_and_update();
        for turn in self.turns.values_mut().filter(|turn| turn.page.is_none()) {
            turn.page = pages.get(&(self.job.clone(), turn.request)).cloned();
        }
        drop(pages);
        let fresh = |(step, turn): (&StepId, &mut Turn)| {
            let page = turn.page.as_mut()?.borrow_and_update();
            text(&page[std::mem::replace(&mut turn.told, page.len())..], step)
        };
        self.turns.iter_mut().filter_map(fresh).collect()
    }

    /// Returns when there may be more to [read](Self::read).
    pub async fn written(&mut self) {
        async fn change<T>(channel: &mut watch::Receiver<T>) {
            if channel.changed().await.is_err() {
                std::future::pending().await
            }
        }
        let is_expecting = self.turns.values().any(|turn| turn.page.is_none());
        let begun: BoxFuture<()> =
            if is_expecting { change(&mut self.drafts).boxed() } else { std::future::pending().boxed() };
        let pages = self.turns.values_mut().filter_map(|turn| turn.page.as_mut()).map(|page| change(page).boxed());
        select_all(pages.chain([begun])).await;
    }
}

fn text(text: &str, step: &StepId) -> Option<News> {
    (!text.is_empty()).then(|| News::Text { text: text.to_owned(), step: step.clone() })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::SeedableRng;

    use super::*;
    use crate::conversation::{Answer, Usage};
    use crate::lane::LaneId;
    use crate::time::Timestamp;

    fn step() -> StepId {
        "turn-1".into()
    }

    fn asked() -> Record {
        Record::Asked { step: step(), model: LaneId::new("p", "m"), instead_of: None, reserved: None }
    }

    fn answered(text: &str) -> Record {
        let answer = Arc::new(Answer { text: text.into(), ..Answer::default() });
        Record::Answered { step: step(), model: LaneId::new("p", "m"), answer, usage: Usage::default() }
    }

    fn said(words: &str) -> Option<News> {
        text(words, &step())
    }

    fn watching() -> (Drafts, Watcher, impl Fn(u32) -> Draft) {
        let job = JobId::new(Timestamp::UNIX_EPOCH, &mut rand::rngs::StdRng::seed_from_u64(1));
        let drafts = Drafts::default();
        let mut watcher = drafts.watch(job.clone());
        assert_eq!(watcher.hear(&asked()), None);
        (drafts.clone(), watcher, move |request| drafts.begin(job.clone(), request))
    }

    #[test]
    fn a_slow_reader_gets_all_of_the_text_once_and_nothing_is_kept_for_it() {
        let (drafts, mut watcher, begin) = watching();
        assert!(watcher.read().is_empty() && watcher.written().now_or_never().is_none());
        let draft = begin(1);
        ["a", "ñ"].into_iter().for_each(|piece| draft.write(piece));
        assert!(watcher.written().now_or_never().is_some());
        assert_eq!(watcher.read().pop(), said("añ"));
        draft.write("o");
        drop(draft);
        assert!(drafts.subscribe().borrow().is_empty());
        assert_eq!(watcher.hear(&answered("año")), said("o"));
        assert!(watcher.read().is_empty() && watcher.written().now_or_never().is_none());
    }

    #[test]
    fn only_text_that_was_told_is_taken_back() {
        let (_, mut watcher, begin) = watching();
        let lost = Record::Interrupted { step: step() };
        assert_eq!([watcher.hear(&lost), watcher.hear(&asked())], [None, None]);
        let first = begin(2);
        first.write("wrong");
        watcher.read();
        assert_eq!([watcher.hear(&lost), watcher.hear(&asked())], [Some(News::Restart { step: step() }), None]);
        let second = begin(3);
        drop(first);
        second.write("right");
        assert_eq!(watcher.read().pop(), said("right"));
    }

    #[test]
    fn the_text_of_an_attempt_is_not_taken_for_that_of_the_one_before() {
        let (_, mut watcher, begin) = watching();
        let second = begin(2);
        second.write("right");
        assert!(watcher.read().is_empty());
        assert_eq!([watcher.hear(&Record::Interrupted { step: step() }), watcher.hear(&asked())], [None, None]);
        assert_eq!(watcher.read().pop(), said("right"));
    }

    #[test]
    fn an_answer_that_was_tidied_ends_as_it_began_or_comes_whole() {
        for (reads_early, rest) in [(true, " 1}"), (false, r#"{"a":1}"#)] {
            let (_, mut watcher, begin) = watching();
            let draft = begin(1);
            draft.write(r#"{ "a":"#);
            assert_eq!(reads_early.then(|| watcher.read().len()), reads_early.then_some(1));
            draft.write(" 1}");
            drop(draft);
            assert_eq!(watcher.hear(&answered(r#"{"a":1}"#)), said(rest));
        }
    }
}
