//! A pattern's matches, beside those of the `regex` crate.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::mask::Tables;

const PATTERNS: [&str; 5] =
    [r"[A-Z]+-\d+|[A-Z]{4}", r"A[AB]*1|AB", r"(AB|BA)+-|B{2,3}", r"\b[AB]+1\b|A{3}", r"A.*1$|A+?B"];

/// Long runs, so that searches cross the places where states are noted.
fn texts() -> impl Strategy<Value = String> {
    let run = (prop::sample::select(vec!["A", "B", "AB", "-", "1", " "]), 1..90_usize);
    let runs = prop::collection::vec(run.prop_map(|(text, times)| text.repeat(times)), 0..12);
    runs.prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_matches_are_those_of_a_plain_search(text in texts(), pattern in prop::sample::select(&PATTERNS[..])) {
        let masker = Tables::default().masker([""; 0], [("x", pattern)], None).unwrap();
        let found = masker.detectors().find(text.as_bytes()).unwrap().into_iter().map(|finding| finding.span);
        let regex = regex::RegexBuilder::new(pattern).multi_line(true).build().unwrap();
        let plain = regex.find_iter(&text).map(|found| found.range());
        prop_assert_eq!(found.collect::<Vec<_>>(), plain.collect::<Vec<_>>());
    }
}
