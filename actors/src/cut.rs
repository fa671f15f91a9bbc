//! What a request leaves out to fit a model's context: its oldest history, then the bodies of tool results.
//!
//! No turn is ever removed, so every call keeps its result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::conversation::{Conversation, Message, ToolResult};
use crate::json::Json;

/// Goes in the system prompt, so that users' own words stay as they are.
const HISTORY_MARKER: &str = "[Earlier messages of this conversation were left out to fit the context.]";
/// An upper bound on the size of a result's marker. A shorter result gains nothing by a cut.
const MARKER_BYTES: usize = 128;

/// This is a stored format. So is the text of the markers, since providers' signatures cover it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// How many exchanges of the thread's history are left out, oldest first.
    pub exchanges: usize,
    /// A later entry for the same call replaces an earlier one.
    pub results: Vec<Shortened>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortened {
    /// `turn` and `call` count from 1, as steps do.
    pub turn: u32,
    pub call: usize,
    /// The bytes at its start that are still sent.
    pub kept: usize,
}

type Place = (u32, usize);

impl Cut {
    pub fn is_empty(&self) -> bool {
        self.exchanges == 0 && self.results.is_empty()
    }

    pub fn add(&mut self, more: &Self) {
        self.exchanges += more.exchanges;
        self.results.extend(&more.results);
    }

    /// The first turn that has something cut ahead of it, which spoils its signature and all later ones.
    pub fn first_spoiled(&self) -> Option<u32> {
        if self.exchanges > 0 { Some(1) } else { self.results.iter().map(|result| result.turn + 1).min() }
    }

    /// `conversation` must not have been cut before.
    pub fn apply(&self, conversation: &mut Conversation) {
        let dropped = exchanges(conversation).count().min(self.exchanges);
        if dropped > 0 {
            conversation.messages.drain(..dropped);
            let system = conversation.system.take().map_or_else(String::new, |system| system + "\n\n");
            conversation.system = Some(system + HISTORY_MARKER);
        }
        let turns = conversation.messages.iter_mut().filter_map(|message| match message {
            Message::Turn(turn) => Some(turn),
            _ => None,
        });
        let kept = self.kept();
        for (number, turn) in (1..).zip(turns) {
            for (call, result) in (1..).zip(&mut turn.results) {
                if let Some(kept) = kept.get(&(number, call)) {
                    result.value = shortened(&result.value, *kept);
                }
            }
        }
    }

    /// What more to cut from a conversation that already has this cut, so that its [`removable`] part fits `room`.
    pub fn further(&self, conversation: &Conversation, room: usize) -> Self {
        let mut excess = removable(conversation).saturating_sub(room);
        let is_needed = |bytes: &usize| {
            let is_over = excess > 0;
            excess = excess.saturating_sub(*bytes);
            is_over
        };
        let exchanges = exchanges(conversation).take_while(is_needed).count();
        if excess == 0 {
            return Self { exchanges, results: Vec::new() };
        }
        let (results, kept): (Vec<_>, _) = (results(conversation).collect(), self.kept());
        let newest = results.last().map(|((turn, _), _)| *turn);
        let (read, unread) = results.split_at(results.partition_point(|((turn, _), _)| Some(*turn) < newest));
        let [read_bytes, unread_bytes] = [read, unread].map(|part| part.iter().map(|(_, it)| body(it)).collect());
        let shorten = |(&((turn, call), result), share): (&(Place, &ToolResult), usize)| {
            let length = || kept.get(&(turn, call)).copied().unwrap_or_else(|| result.value.text().len());
            let whole = result.value.as_str().len();
            let kept = || (length() as u64 * share.min(whole) as u64 / whole as u64) as usize;
            (share < body(result)).then(|| Shortened { turn, call, kept: kept() })
        };
        Self {
            exchanges,
            results: results.iter().zip(shares(read_bytes, unread_bytes, room)).filter_map(shorten).collect(),
        }
    }

    fn kept(&self) -> BTreeMap<Place, usize> {
        self.results.iter().map(|result| ((result.turn, result.call), result.kept)).collect()
    }
}

/// The part of a conversation's [size](Conversation::size) that a cut can take away.
pub fn removable(conversation: &Conversation) -> usize {
    exchanges(conversation).chain(results(conversation).map(|(_, result)| body(result))).sum()
}

/// The size of each exchange of the history.
fn exchanges(conversation: &Conversation) -> impl Iterator<Item = usize> {
    conversation.messages.iter().take_while(|message| matches!(message, Message::Earlier(_))).map(Message::size)
}

fn results(conversation: &Conversation) -> impl Iterator<Item = (Place, &ToolResult)> {
    let turns = conversation.messages.iter().filter_map(|message| match message {
        Message::Turn(turn) => Some(turn),
        _ => None,
    });
    (1..).zip(turns).flat_map(|(number, turn)| (1..).map(move |call| (number, call)).zip(&turn.results))
}

fn body(result: &ToolResult) -> usize {
    result.size().saturating_sub(MARKER_BYTES)
}

/// Divides the room among results of these sizes. Those that the model has read give way oldest first. The
/// last turn's are sure of half of it, and give way largest first.
fn shares(read: Vec<usize>, unread: Vec<usize>, room: usize) -> Vec<usize> {
    let cap = cap(unread.clone(), room.saturating_sub(read.iter().sum()).max(room / 2));
    let mut shares: Vec<_> = read.into_iter().chain(unread.into_iter().map(|bytes| bytes.min(cap))).collect();
    let mut left = room;
    for share in shares.iter_mut().rev() {
        *share = left.min(*share);
        left -= *share;
    }
    shares
}

/// The most that any one of these may have, if all must fit the room.
fn cap(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (place, size) in sizes.iter().enumerate() {
        let even = room / (sizes.len() - place);
        if *size > even {
            return even;
        }
        room -= size;
    }
    usize::MAX
}

/// The result becomes plain text, and so loses its files.
fn shortened(result: &Json, kept: usize) -> Json {
    let (text, files) = (result.text(), if result.weight_of_files() > 0 { "its files and " } else { "" });
    let (start, rest) = text.split_at(text.floor_char_boundary(kept));
    let (gap, gone, all) = (if start.is_empty() { "" } else { "\n" }, rest.len(), text.len());
    Json::of(&format!(
        "{start}{gap}[To fit the context, this result lost {files}{gone} of its {all} bytes, left out here.]"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Turn;

    #[test]
    fn old_results_give_way_to_new_ones_and_large_ones_to_small() {
        assert_eq!(shares(vec![400, 400, 400], vec![400], 1000), [0, 200, 400, 400]);
        assert_eq!(shares(vec![100], vec![50, 90_000, 70_000], 1000), [100, 50, 425, 425]);
        assert_eq!(shares(vec![9000, 300], vec![9000], 1000), [200, 300, 500]);
        assert_eq!(shares(vec![10], vec![10], 0), [0, 0]);
    }

    #[test]
    fn a_result_that_is_cut_loses_its_files_and_says_so() {
        let value = serde_json::json!({"$file": "id", "name": "log", "type": "text/plain", "size": 900_000}).into();
        let turn =
            Turn { answer: Default::default(), signed_for: None, results: vec![ToolResult { value, is_error: false }] };
        let mut conversation = Conversation { messages: vec![Message::Turn(turn)], ..Conversation::default() };
        Cut::default().further(&conversation, 5000).apply(&mut conversation);
        assert!(conversation.size() < 5000 && format!("{conversation:?}").contains("lost its files"));
    }
}
