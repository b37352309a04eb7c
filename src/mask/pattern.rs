//! Operators' own patterns.

use std::sync::{Mutex, OnceLock};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input, Match, meta};
use regex_syntax::hir::{Capture, Hir, HirKind, Look, Repetition};

use super::finding::{Finding, Kind};
use super::matches::Searches;
use crate::sync::lock;

/// The longest match that is sure to be found when it is split across writes.
const MAX_MATCH: usize = 4096;

/// A regular expression.
pub(super) struct Pattern {
    hir: Hir,
    regex: meta::Regex,
    /// Tells where a match ends, and whether the end of the input so far may begin one.
    stepper: OnceLock<Option<DFA>>,
    /// The stepper's states, which one scan leaves for the next.
    cache: Mutex<Option<Cache>>,
}

/// How far a scan for one pattern has come.
struct Progress {
    /// No match that is still to be reported starts before this.
    at: usize,
    cache: Option<Cache>,
}

impl Pattern {
    /// An error says what is wrong with `source`.
    pub fn new(source: &str) -> Result<Pattern, String> {
        let parsed = regex_syntax::ParserBuilder::new().utf8(false).build().parse(source);
        let hir = ascii_boundaries(&parsed.map_err(|error| error.to_string())?);
        let regex = meta::Builder::new().build_from_hir(&hir).map_err(|e| e.to_string())?;
        Ok(Pattern { hir, regex, stepper: OnceLock::new(), cache: Mutex::default() })
    }

    /// Finds matches from `at` on, and leaves it where more input could change the answer.
    pub fn scan(
        &self,
        kind: Kind,
        bytes: &[u8],
        at: &mut usize,
        ended: bool,
        found: &mut Vec<Finding>,
    ) {
        let progress = &mut Progress { at: *at, cache: lock(&self.cache).take() };
        let (mut undecided, mut searches) = (None, Searches::default());
        while progress.at < bytes.len() {
            let open = match undecided {
                _ if ended => bytes.len(),
                Some(open) if open >= progress.at => open,
                _ => *undecided.insert(self.first_open(bytes, progress)),
            };
            match self.next_match(bytes, progress, &mut searches) {
                Some(hit) if hit.start() < open && hit.is_empty() => progress.at = hit.end() + 1,
                Some(hit) if hit.start() < open => {
                    found.push(Finding { kind, span: hit.range() });
                    progress.at = hit.end();
                }
                _ => {
                    progress.at = open;
                    break;
                }
            }
        }
        (*at, *lock(&self.cache)) = (progress.at, progress.cache.take());
    }

    fn next_match(
        &self,
        bytes: &[u8],
        progress: &mut Progress,
        searches: &mut Searches,
    ) -> Option<Match> {
        let rest = Input::new(bytes).range(progress.at..);
        // Most text has no match, which the regex tells fastest.
        self.regex.is_match(rest.clone()).then_some(())?;
        let end = self.stepper.get_or_init(|| stepper(&self.hir)).as_ref().and_then(|dfa| {
            let cache = progress.cache.get_or_insert_with(|| dfa.create_cache());
            searches.end_of_next(dfa, cache, bytes, progress.at)
        });
        end.and_then(|end| self.regex.find(rest.clone().range(progress.at..end)))
            .or_else(|| self.regex.find(rest))
    }

    /// The first place from which a match could still begin or grow.
    fn first_open(&self, bytes: &[u8], progress: &mut Progress) -> usize {
        let from = progress.at.max(bytes.len().saturating_sub(MAX_MATCH));
        // Without an answer, holding back all that could be a match is slower but as safe.
        let Some(dfa) = self.stepper.get_or_init(|| stepper(&self.hir)) else { return from };
        let cache = progress.cache.get_or_insert_with(|| dfa.create_cache());
        (from..bytes.len())
            .find(|&start| is_open(dfa, cache, bytes, start).unwrap_or(true))
            .unwrap_or(bytes.len())
    }
}

fn stepper(hir: &Hir) -> Option<DFA> {
    let config = thompson::Config::new().which_captures(thompson::WhichCaptures::None);
    let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).ok()?;
    DFA::builder().configure(DFA::config().skip_cache_capacity_check(true)).build_from_nfa(nfa).ok()
}

/// Whether what follows `bytes` can affect a match at `start`.
fn is_open(dfa: &DFA, cache: &mut Cache, bytes: &[u8], start: usize) -> Option<bool> {
    let input = Input::new(bytes).range(start..).anchored(Anchored::Yes);
    let mut state = dfa.start_state_forward(cache, &input).ok()?;
    for &byte in &bytes[start..] {
        state = dfa.next_state(cache, state, byte).ok()?;
        if state.is_dead() {
            return Some(false);
        }
    }
    // The automaton reports a match one byte late, so a finished match still looks alive.
    let clears = cache.clear_count();
    for byte in 0..=u8::MAX {
        if !dfa.next_state(cache, state, byte).ok()?.is_dead() || cache.clear_count() != clears {
            return Some(true);
        }
    }
    Some(dfa.next_eoi_state(cache, state).ok()?.is_match())
}

/// Makes `\b` hold wherever it does not split an ASCII word. By Unicode's rule Chinese characters
/// are letters, and `\bE\d+\b` would miss the id in `工号E123号`.
fn ascii_boundaries(hir: &Hir) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(ascii_boundaries).collect();
    match hir.kind() {
        HirKind::Look(Look::WordUnicode) => Hir::alternation(vec![
            Hir::look(Look::WordStartHalfAscii),
            Hir::look(Look::WordEndHalfAscii),
        ]),
        HirKind::Look(Look::WordUnicodeNegate) => Hir::look(Look::WordAsciiNegate),
        HirKind::Look(Look::WordStartUnicode | Look::WordStartHalfUnicode) => {
            Hir::look(Look::WordStartHalfAscii)
        }
        HirKind::Look(Look::WordEndUnicode | Look::WordEndHalfUnicode) => {
            Hir::look(Look::WordEndHalfAscii)
        }
        HirKind::Repetition(repetition) => Hir::repetition(Repetition {
            sub: Box::new(ascii_boundaries(&repetition.sub)),
            ..*repetition
        }),
        HirKind::Capture(Capture { sub, .. }) => ascii_boundaries(sub),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        _ => hir.clone(),
    }
}
