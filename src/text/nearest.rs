//! Did-you-mean, at a cost that outside input cannot raise.

/// Nothing longer is a misspelling of a real name, and comparing it would be slow.
const LONGEST_COMPARED: usize = 128;
/// Edit distances are computed only for this many candidates, chosen by a linear-time measure.
const SHORTLIST: usize = 8;

/// The candidate that `word` most likely misspells, if any is close.
pub fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let (best, likeness) = shortlist(word, candidates).into_iter().next()?;
    (likeness >= 0.55).then_some(best)
}

/// All candidates, with the one nearest to `word` first and the rest in their own order.
pub fn by_likeness<'c>(word: &str, mut candidates: Vec<&'c str>) -> Vec<&'c str> {
    let best = shortlist(word, candidates.iter().copied()).first().map(|(best, _)| *best);
    candidates.sort_by_key(|candidate| Some(*candidate) != best);
    candidates
}

/// The closest candidates with their likeness from 0 to 1, best first. Letter case is ignored.
fn shortlist<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Vec<(&'c str, f64)> {
    if word.len() > LONGEST_COMPARED {
        return Vec::new();
    }
    let pairs = LetterPairs::of(word);
    let mut scored: Vec<_> = candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= LONGEST_COMPARED)
        .map(|candidate| (candidate, pairs.overlap(candidate)))
        .collect();
    let best_first = |a: &(&str, f64), b: &(&str, f64)| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(b.0));
    if scored.len() > SHORTLIST {
        scored.select_nth_unstable_by(SHORTLIST, best_first);
        scored.truncate(SHORTLIST);
    }
    let word = word.to_lowercase();
    for (candidate, likeness) in &mut scored {
        let candidate = candidate.to_lowercase();
        let longer = word.len().max(candidate.len()).max(1);
        let spelling = 1.0 - edit_distance(&word, &candidate) as f64 / longer as f64;
        // Shared pairs find reordered or missing words, which edit distance punishes; a slip of the hand ranks higher.
        *likeness = spelling.max(*likeness * 0.9);
    }
    scored.sort_by(best_first);
    scored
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
    present: [u32; 32],
    count: usize,
}

impl LetterPairs {
    fn of(word: &str) -> Self {
        let mut present = [0; 32];
        pairs(word).for_each(|(row, bit)| present[row] |= bit);
        Self { present, count: word.len().saturating_sub(1) }
    }

    /// The Dice coefficient, near enough.
    fn overlap(&self, other: &str) -> f64 {
        let shared = pairs(other).filter(|(row, bit)| self.present[*row] & bit != 0).count().min(self.count);
        2.0 * shared as f64 / (self.count + other.len().saturating_sub(1)).max(1) as f64
    }
}

/// The low five bits of a letter are the same in both cases.
fn pairs(word: &str) -> impl Iterator<Item = (usize, u32)> {
    word.as_bytes().windows(2).map(|pair| (usize::from(pair[0] & 31), 1 << (pair[1] & 31)))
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
