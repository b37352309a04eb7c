//! Searching through a worker, which the test plays.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::mask::builtin::Progress;
use crate::mask::finding::{Finding, Kind};
use crate::mask::search::Search;
use crate::mask::wire::Writer;
use crate::mask::{Finder, Masker, Tables};
use crate::process::worker::{Failure, Worker};

const DETECTORS: [&str; 3] = ["phone", "email", "secret"];
const PATTERNS: [(&str, &str); 2] = [("staff", r"\bEMP-\d{4,6}\b"), ("tail", r"[a-z0-9]*!id=\d+")];
const PIECES: [&str; 10] = [
    "13812345678",
    "li@example.com",
    "EMP-1234",
    "!id=7",
    "[PHONE_0123456789]",
    "[A_unsaved]",
    "\x1b[K",
    " ",
    "电",
    "5",
];

/// A masker whose worker answers each request with what `alter` makes of the true reply, or ends at None.
fn masker(
    tables: &Tables,
    folder: Option<&std::path::Path>,
    mut alter: impl FnMut(Vec<u8>) -> Option<Vec<u8>> + Send + 'static,
) -> Masker {
    let (worker, channel) = Worker::played_by_test();
    std::thread::spawn(move || {
        let mut finder = Finder::default();
        while let Ok(request) = channel.receive_bytes(usize::MAX)
            && let Some(reply) = alter(finder.answer(&request[..request.len() - 1]).unwrap())
            && channel.send_bytes(&reply).is_ok()
        {}
    });
    tables.masker_using(Some(&worker), DETECTORS, PATTERNS, folder).unwrap()
}

fn reply(at: usize, found: &[(Kind, usize, usize)]) -> Vec<u8> {
    let found =
        found.iter().map(|&(kind, start, end)| Finding { kind, span: start..end }).collect();
    let mut reply = Writer::default();
    reply.search(&Search {
        builtin: Progress { at, before: [0; 2] },
        patterns: vec![at; 2],
        found,
    });
    reply.0
}

#[test]
fn a_worker_masks_as_this_process_does_however_the_text_is_split() {
    let (tables, folder) = (Tables::default(), tempfile::tempdir().unwrap());
    let here = tables.masker(DETECTORS, PATTERNS, Some(folder.path())).unwrap();
    let there = masker(&tables, Some(folder.path()), Some);
    let config = ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let pieces = prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12);
    proptest!(config, |(pieces in pieces, size in 1..20_usize)| {
        let text = pieces.concat();
        prop_assert_eq!(there.mask_text(&text), here.mask_text(&text));
        let mut stream = there.output_stream();
        let mut masked: Vec<u8> = text.as_bytes().chunks(size).flat_map(|it| stream.push(it)).collect();
        masked.append(&mut stream.finish());
        prop_assert_eq!(masked, here.mask_bytes(text.as_bytes()));
        prop_assert!(!there.has_failed());
    });
}

#[test]
fn an_impossible_reply_withholds_the_text() {
    const TEXT: &str = "to 13812345678";
    let lies = [
        Vec::new(),
        vec![0; 1 << 20],
        [reply(14, &[]), vec![0]].concat(),
        reply(13, &[]),
        reply(15, &[]),
        reply(14, &[(Kind::Phone, 3, 15)]),
        reply(14, &[(Kind::Phone, 3, 3)]),
        reply(14, &[(Kind::Phone, 3, 9), (Kind::Phone, 8, 14)]),
        reply(14, &[(Kind::Pattern(2), 3, 14)]),
    ];
    let answering = |it: Vec<u8>| masker(&Tables::default(), None, move |_| Some(it.clone()));
    let honest = answering(reply(14, &[(Kind::Pattern(0), 3, 14)]));
    assert_eq!(honest.detectors().redact(TEXT), "to [STAFF]");
    for lie in lies {
        let masker = answering(lie);
        assert_eq!(masker.mask_text(TEXT), "[WITHHELD]");
        assert_eq!(masker.mask_bytes(TEXT.as_bytes()), b"[WITHHELD]");
        assert_eq!(masker.detectors().with_secrets().redact(TEXT), "[WITHHELD]");
        assert!(matches!(masker.take_failure(), Some(Failure::Lied)));
    }
}

#[test]
fn a_stream_gives_nothing_more_once_its_worker_has_ended_or_stops_deciding() {
    let mut first = true;
    let ending =
        masker(&Tables::default(), None, move |it| std::mem::take(&mut first).then_some(it));
    let mut stream = ending.output_stream();
    assert_eq!(stream.push(b"to 13812"), b"to ");
    assert_eq!(stream.push(b"345678 and\n"), b"");
    assert!(matches!(ending.take_failure(), Some(Failure::Ended)));
    assert_eq!((stream.push(b"more\n"), stream.finish()), (vec![], vec![]));

    let undecided = masker(&Tables::default(), None, |_| Some(reply(0, &[])));
    assert_eq!(undecided.output_stream().push(&[b' '; 2 << 20]), b"");
    assert!(matches!(undecided.take_failure(), Some(Failure::Lied)));
}
