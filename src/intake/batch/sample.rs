//! Which rows a sample has.

use std::collections::BTreeSet;

/// The fractional part of the golden ratio, times 2⁶⁴.
const STRIDE: u64 = 0x9E37_79B9_7F4A_7C15;

/// Positions from 1. Each lands in the widest gap that the earlier ones have left, so they are spread over the file,
/// fall in step with no pattern in it, and are all in any larger sample too.
pub fn positions(rows: u64, size: u64) -> BTreeSet<u64> {
    let (mut chosen, mut point) = (BTreeSet::new(), 0u64);
    while (chosen.len() as u64) < size.min(rows) {
        point = point.wrapping_add(STRIDE);
        chosen.insert(((u128::from(point) * u128::from(rows)) >> 64) as u64 + 1);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_spread_out_and_within_any_larger_one() {
        assert_eq!(Vec::from_iter(positions(100, 5)), [10, 24, 48, 62, 86]);
        for rows in [1, 2, 7, 64, 1000] {
            assert!(positions(rows, 5).is_subset(&positions(rows, 6)));
            assert!(positions(rows, u64::MAX).into_iter().eq(1..=rows));
        }
    }
}
