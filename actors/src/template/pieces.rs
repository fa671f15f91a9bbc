//! The filter `pieces`, which splits a text for a platform that limits the length of a message.

use minijinja::{Error, ErrorKind};

/// Platforms count UTF-16 units, of which one character takes up to two. They refuse a blank message.
pub(super) fn pieces(text: &str, limit: usize) -> Result<Vec<String>, Error> {
    if limit < 2 {
        return Err(Error::new(ErrorKind::InvalidOperation, "`pieces` takes a length of at least 2"));
    }
    let (mut pieces, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (piece, after) = cut(rest, limit);
        pieces.extend((!piece.trim().is_empty()).then(|| piece.to_owned()));
        rest = after;
    }
    Ok(pieces)
}

/// Cuts at a line's end, or else at a space, unless that would leave the piece less than half full.
fn cut(text: &str, limit: usize) -> (&str, &str) {
    let mut units = 0;
    let overflow = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > limit
    });
    let Some((end, next)) = overflow else { return (text, "") };
    let window = &text[..end + next.len_utf8()];
    let gap = ['\n', ' '].into_iter().find_map(|gap| window.rfind(gap).filter(|at| *at >= end / 2));
    gap.map_or(text.split_at(end), |at| (&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_cut_at_a_line_or_else_a_space_or_else_a_character() {
        for (text, expected) in [
            ("one two", &["one two"][..]),
            ("one two\n3 four five", &["one two", "3 four", "five"]),
            ("0123456789 next", &["0123456789", "next"]),
            ("a 0123456789", &["a 01234567", "89"]),
            ("a😀😀😀😀😀", &["a😀😀😀😀", "😀"]),
            (" \n", &[]),
        ] {
            assert_eq!(pieces(text, 10).unwrap(), expected);
        }
        assert!(pieces("😀", 1).is_err());
    }

    #[test]
    fn no_piece_is_too_long_and_only_gaps_are_lost() {
        let text = "añ 😀😀\n\n  漢字漢字漢字 z\r\n".repeat(9);
        for limit in 2..60 {
            let pieces = pieces(&text, limit).unwrap();
            assert!(pieces.iter().all(|piece| piece.encode_utf16().count() <= limit));
            assert_eq!(pieces.concat().replace(char::is_whitespace, ""), text.replace(char::is_whitespace, ""));
        }
    }
}
