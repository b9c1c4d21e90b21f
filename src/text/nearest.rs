//! Did-you-mean, at a cost that outside input cannot raise.

use std::cmp::Ordering;

/// Nothing longer is a misspelling of a real name, and comparing it would be slow.
const LONGEST_COMPARED: usize = 128;
/// Edit distances are computed only for this many candidates, chosen by a linear-time measure.
const SHORTLIST: usize = 8;

/// The candidate that `word` most likely misspells, if any is close.
pub fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let (best, likeness) = likest(word, &mut candidates.into_iter())?;
    (likeness >= 0.55).then_some(best)
}

/// All candidates, with the one nearest to `word` first and the rest in their own order.
pub fn by_likeness<'c>(word: &str, mut candidates: Vec<&'c str>) -> Vec<&'c str> {
    let best = likest(word, &mut candidates.iter().copied())
        .and_then(|(best, _)| candidates.iter().position(|it| *it == best));
    if let Some(index) = best {
        candidates[..=index].rotate_right(1);
    }
    candidates
}

/// A candidate with its likeness, from 0 to 1.
type Scored<'c> = (&'c str, f64);

fn best_first(a: &Scored, b: &Scored) -> Ordering {
    b.1.total_cmp(&a.1).then_with(|| a.0.cmp(b.0))
}

/// Letter case is ignored.
fn likest<'c>(word: &str, candidates: &mut dyn Iterator<Item = &'c str>) -> Option<Scored<'c>> {
    if word.len() > LONGEST_COMPARED {
        return None;
    }
    let pairs = LetterPairs::of(word);
    let mut shortlist: Vec<Scored> = Vec::with_capacity(SHORTLIST + 1);
    for candidate in candidates.filter(|candidate| candidate.len() <= LONGEST_COMPARED) {
        let scored = (candidate, pairs.overlap(candidate));
        if shortlist.get(SHORTLIST - 1).is_none_or(|last| best_first(&scored, last).is_lt()) {
            shortlist.insert(shortlist.partition_point(|held| best_first(held, &scored).is_le()), scored);
            shortlist.truncate(SHORTLIST);
        }
    }
    let (word, mut best) = (word.to_lowercase(), None::<Scored>);
    for (candidate, overlap) in shortlist {
        let spelling = |edits: usize| 1.0 - edits as f64 / word.len().max(candidate.len()).max(1) as f64;
        // Shared pairs find reordered or missing words, which edit distance punishes; a slip of the hand ranks higher.
        let likeness = |edits| spelling(edits).max(overlap * 0.9);
        if best.is_none_or(|(_, best)| likeness(pairs.fewest_edits(candidate)) >= best) {
            let scored = (candidate, likeness(edit_distance(&word, &candidate.to_lowercase())));
            best = best.into_iter().chain([scored]).min_by(best_first);
        }
    }
    best
}

/// Names often share a long start or end, which adds nothing but cost.
fn edit_distance(a: &str, b: &str) -> usize {
    let start = a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count());
    let (a, b) = (&a[start..], &b[start..]);
    let end: usize = a.chars().rev().zip(b.chars().rev()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
    strsim::osa_distance(&a[..a.len() - end], &b[..b.len() - end])
}

/// The adjacent letter pairs of a word, as a set.
struct LetterPairs {
    present: [[bool; 32]; 32],
    count: usize,
}

impl LetterPairs {
    fn of(word: &str) -> Self {
        let mut present = [[false; 32]; 32];
        pairs(word).for_each(|(row, column)| present[row][column] = true);
        Self { present, count: word.len().saturating_sub(1) }
    }

    /// The Dice coefficient, near enough.
    fn overlap(&self, other: &str) -> f64 {
        2.0 * self.shared(other).min(self.count) as f64 / (self.count + other.len().saturating_sub(1)).max(1) as f64
    }

    /// A lower bound on the edit distance of ASCII words: one edit makes three new pairs at most.
    fn fewest_edits(&self, other: &str) -> usize {
        let count = other.len().saturating_sub(1);
        (count - self.shared(other)).div_ceil(3).max(count.abs_diff(self.count))
    }

    fn shared(&self, other: &str) -> usize {
        pairs(other).map(|(row, column)| usize::from(self.present[row][column])).sum()
    }
}

/// The low five bits of a letter are the same in both cases.
fn pairs(word: &str) -> impl Iterator<Item = (usize, usize)> {
    word.as_bytes().windows(2).map(|pair| (usize::from(pair[0] & 31), usize::from(pair[1] & 31)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] = ["BootMode", "LogicalProc", "ProcTurboMode", "ProcCStates"];

    #[test]
    fn finds_typos_wrong_case_and_missing_words() {
        for (typed, meant) in [
            ("ProcTurboMod", "ProcTurboMode"),
            ("logicalproc", "LogicalProc"),
            ("BootMdoe", "BootMode"),
            ("TurboMode", "ProcTurboMode"),
        ] {
            assert_eq!(nearest(typed, NAMES), Some(meant));
        }
    }

    proptest::proptest! {
        #![proptest_config(harness::seeded(2000))]

        #[test]
        fn leaving_out_the_shared_ends_does_not_change_the_distance(a in "[abéè]{0,6}", b in "[abéè]{0,6}") {
            proptest::prop_assert_eq!(edit_distance(&a, &b), strsim::osa_distance(&a, &b));
        }

        #[test]
        fn no_word_is_passed_over_for_a_bound_that_is_too_high(a in "[a-e]{0,9}", b in "[a-e]{0,9}") {
            proptest::prop_assert!(LetterPairs::of(&a).fewest_edits(&b) <= edit_distance(&a, &b));
        }
    }

    #[test]
    fn suggests_nothing_for_a_stranger() {
        assert_eq!(nearest("Hyperthreading", NAMES), None);
        assert_eq!(nearest(&"BootMode".repeat(1000), NAMES), None);
    }

    #[test]
    fn moves_only_the_nearest_value_forward() {
        assert_eq!(by_likeness("disable", vec!["Enabled", "Auto", "Disabled"]), ["Disabled", "Enabled", "Auto"]);
    }
}
