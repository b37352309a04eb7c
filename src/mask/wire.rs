//! Searches on their way to a text worker and back, as 64-bit words and counted bytes.
//!
//! A request is whether the texts have ended, the detectors, and then each search with its text. The reply is each
//! search, advanced.

use super::builtin::{Builtins, Progress};
use super::finding::{Finding, Kind};
use super::search::Search;

const WORD: usize = size_of::<u64>();
/// By their numbers. The two after them hold an id or an index above their lowest byte.
const PLAIN_KINDS: [Kind; 6] = [
    Kind::Phone,
    Kind::NationalId,
    Kind::Email,
    Kind::BankCard,
    Kind::Secret,
    Kind::Placeholder(None),
];
const PLACEHOLDER: u8 = 6;
const PATTERN: u8 = 7;

#[derive(Default)]
pub(super) struct Writer(pub Vec<u8>);

/// Each method gives None for what the [`Writer`] cannot have written.
pub(super) struct Reader<'a>(pub &'a [u8]);

/// The most that a search of a text of this `length` takes.
pub(super) fn most(patterns: usize, length: usize) -> usize {
    (3 + patterns + 3 * length) * WORD
}

impl Writer {
    pub fn number(&mut self, number: usize) {
        self.0.extend_from_slice(&(number as u64).to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    pub fn builtins(
        &mut self,
        Builtins { phone, national_id, email, bank_card, secret }: Builtins,
    ) {
        self.0.extend([phone, national_id, email, bank_card, secret].map(u8::from));
    }

    pub fn search(&mut self, search: &Search) {
        self.0.extend_from_slice(&search.builtin.before);
        search.places().for_each(|at| self.number(at));
        self.number(search.found.len());
        for Finding { kind, span } in &search.found {
            self.number(match *kind {
                Kind::Placeholder(Some([a, b, c, d, e])) => {
                    u64::from_le_bytes([PLACEHOLDER, a, b, c, d, e, 0, 0]) as usize
                }
                Kind::Pattern(index) => index << 8 | usize::from(PATTERN),
                kind => PLAIN_KINDS.iter().take_while(|plain| **plain != kind).count(),
            });
            self.number(span.start);
            self.number(span.end);
        }
    }
}

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> Option<usize> {
        u64::from_le_bytes(self.array()?).try_into().ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.0.split_off(..length)
    }

    pub fn builtins(&mut self) -> Option<Builtins> {
        let [phone, national_id, email, bank_card, secret] = self.array()?.map(|on| on != 0);
        Some(Builtins { phone, national_id, email, bank_card, secret })
    }

    /// A search for this many `patterns`, which lies within a text of this `length`.
    pub fn search(&mut self, patterns: usize, length: usize) -> Option<Search> {
        let before = self.array()?;
        let builtin = Progress { at: self.number()?, before };
        let places = (0..patterns).map(|_| self.number()).collect::<Option<_>>()?;
        let (mut search, mut last) = (Search { builtin, patterns: places, found: Vec::new() }, 0);
        for _ in 0..self.number()? {
            let (kind, start, end) = (self.kind(patterns)?, self.number()?, self.number()?);
            (last <= start && start < end).then_some(())?;
            search.found.push(Finding { kind, span: start..end });
            last = end;
        }
        let is_within = search.places().chain([last]).all(|at| at <= length);
        is_within.then_some(search)
    }

    fn kind(&mut self, patterns: usize) -> Option<Kind> {
        match self.array::<WORD>()? {
            [PLACEHOLDER, id @ .., 0, 0] => Some(Kind::Placeholder(Some(id))),
            word @ [PATTERN, ..] => {
                let index = usize::try_from(u64::from_le_bytes(word) >> 8).ok()?;
                (index < patterns).then_some(Kind::Pattern(index))
            }
            word => PLAIN_KINDS.get(usize::try_from(u64::from_le_bytes(word)).ok()?).copied(),
        }
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
