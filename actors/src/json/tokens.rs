//! JSON text as its brackets, commas, colons, strings, numbers and words.

/// Checks nothing: text that is not JSON gives tokens that mean nothing. No token is empty.
pub fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes() {
            [] => return None,
            [b'"', ..] => string_length(rest),
            [first, ..] if is_punctuation(*first) => Some(1),
            word => word.iter().position(|byte| is_punctuation(*byte) || byte.is_ascii_whitespace()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(token)
    })
}

fn is_punctuation(byte: u8) -> bool {
    matches!(byte, b'[' | b']' | b'{' | b'}' | b',' | b':')
}

fn string_length(text: &str) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match text.as_bytes().get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => 2,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::tokens;

    #[test]
    fn a_string_is_one_token_whatever_it_holds() {
        let found: Vec<_> = tokens(r#" {"a\"[": [-1.5e3 ,null,"\\"]} "#).collect();
        assert_eq!(found, ["{", r#""a\"[""#, ":", "[", "-1.5e3", ",", "null", ",", r#""\\""#, "]", "}"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_taken_apart_with_only_its_spaces_lost(text in r#"["\\é1e ,\[}]{0,12}"#) {
            prop_assert_eq!(tokens(&text).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
