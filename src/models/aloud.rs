//! Keeps a `<think>` block out of the text that is shown as it comes, as it is kept out of the answer.

use super::sloppy::THINK;

pub enum Aloud {
    /// What has come may yet be the opening tag.
    Opening(String),
    /// Inside the block, holding as much text as may be the start of the closing tag.
    Thinking(String),
    /// The space between the block and the answer.
    Pausing,
    Speaking,
}

impl Default for Aloud {
    fn default() -> Self {
        Self::Opening(String::new())
    }
}

impl Aloud {
    /// Returns what can now be shown.
    pub fn hear(&mut self, piece: &str) -> String {
        let (open, close) = THINK;
        let (next, rest) = match self {
            Self::Speaking => return piece.to_owned(),
            Self::Pausing if piece.trim().is_empty() => return String::new(),
            Self::Pausing => (Self::Speaking, piece.trim_start().to_owned()),
            Self::Opening(held) => {
                *held += piece;
                if piece.trim().is_empty() || open.starts_with(held.trim_start()) {
                    return String::new();
                }
                match held.trim_start().strip_prefix(open) {
                    Some(rest) => (Self::Thinking(String::new()), rest.to_owned()),
                    None => (Self::Speaking, std::mem::take(held)),
                }
            }
            Self::Thinking(tail) => {
                *tail += piece;
                let Some((_, rest)) = tail.split_once(close) else {
                    tail.drain(..tail.floor_char_boundary(tail.len().saturating_sub(close.len())));
                    return String::new();
                };
                (Self::Pausing, rest.to_owned())
            }
        };
        *self = next;
        self.hear(&rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::sloppy::without_thinking;

    #[test]
    fn what_is_shown_in_pieces_is_what_the_answer_keeps() {
        for text in ["\n<think>¿a </b>?</think>\n\nSí, <think>", " <b>Hello</b> there", "<think>never ends", "a"] {
            let letters: Vec<_> = text.chars().collect();
            for size in 1..=letters.len() {
                let mut aloud = Aloud::default();
                let shown: String = letters.chunks(size).map(|it| aloud.hear(&String::from_iter(it))).collect();
                assert_eq!(shown, without_thinking(text));
            }
        }
    }
}
