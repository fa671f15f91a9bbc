//! Reads a response for a job, as JSON or as events, into the body of a plain one.

use rienda_actors::fault::{Class, Fault};
use rienda_actors::live::Draft;
use rienda_actors::world::Reply;
use serde_json::Value;

use super::aloud::Aloud;
use super::wire::no_answer;
use super::{Incoming, LARGEST_ANSWER, too_large};
use crate::text::size;

/// Each token comes wrapped in some hundred bytes, so a stream is far longer than its answer.
const LONGEST_STREAM: usize = 256 << 20;
/// Measuring an answer copies it, so that is done only once in this many bytes of the stream.
const STRIDE: usize = LARGEST_ANSWER / 4;

impl Incoming {
    /// Leaves the body in `head`.
    pub(super) async fn listen(&mut self, draft: &Draft) -> Reply<Value> {
        if self.scanner.is_none() {
            let broken = self.gather().await.err();
            return self.conclude(broken);
        }
        let broken = self.assemble(draft).await.err();
        self.conclude(broken).and_then(|_| Ok(serde_json::from_slice(&self.head.body).unwrap_or_default()))
    }

    async fn gather(&mut self) -> Result<(), Fault> {
        while let Some(piece) = self.piece().await? {
            self.head.body.extend_from_slice(&piece.bytes);
            self.within_limit(self.head.body.len())?;
        }
        Ok(())
    }

    async fn assemble(&mut self, draft: &Draft) -> Result<(), Fault> {
        let (mut assembly, mut aloud, mut length) = (self.api.assembly(), Aloud::default(), 0);
        while let Some(piece) = self.piece().await? {
            for event in &piece.events {
                if event.is_garbled() {
                    return Err(Fault::new(Class::Network, "an event of the stream is cut off, or cannot be read"));
                }
                draft.write(&aloud.hear(&assembly.add(event)?));
            }
            let before = length;
            length += piece.bytes.len();
            match &self.scanner {
                Some(scanner) if scanner.error.is_some() => return Ok(()),
                Some(scanner) if scanner.has_overflowed() => self.within_limit(usize::MAX)?,
                _ if length > LONGEST_STREAM => {
                    return Err(no_answer(&format!("its stream is longer than {}", size(LONGEST_STREAM as u64))));
                }
                _ if length / STRIDE > before / STRIDE => self.within_limit(assembly.body().as_str().len())?,
                _ => {}
            }
        }
        self.head.body = assembly.body().as_str().into();
        self.within_limit(self.head.body.len())
    }

    fn within_limit(&self, length: usize) -> Result<(), Fault> {
        let refused = || Fault { status: Some(self.head.status), ..too_large(Class::Server) };
        if length > LARGEST_ANSWER { Err(refused()) } else { Ok(()) }
    }
}
