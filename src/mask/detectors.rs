//! What to look for, and who looks.

use std::borrow::Cow;
use std::sync::Arc;

use super::builtin::Builtins;
use super::finding::{Finding, Kind, MAX_VALUE};
use super::pattern::Pattern;
use super::remote::Remote;
use super::search::Search;

/// Stands for a text that could not be searched.
pub(super) const WITHHELD: &[u8] = b"[WITHHELD]";

/// What to look for. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Detectors {
    pub(super) builtins: Builtins,
    /// One for each pattern.
    pub(super) labels: Arc<[String]>,
    pub(super) searcher: Searcher,
}

/// Which process reads the text.
#[derive(Clone)]
pub(super) enum Searcher {
    ThisProcess(Vec<Arc<Pattern>>),
    Worker(Arc<Remote>),
}

impl Default for Searcher {
    fn default() -> Searcher {
        Searcher::ThisProcess(Vec::new())
    }
}

impl Detectors {
    /// Whether there is nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.builtins == Builtins::default() && self.labels.is_empty()
    }

    /// These detectors and `secret`.
    pub fn with_secrets(&self) -> Detectors {
        let builtins = Builtins { secret: true, ..self.builtins };
        Detectors { builtins, ..self.clone() }
    }

    /// Replaces each value with its kind alone, as in `[PHONE]`, for good. Placeholders stay.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.redact_head(text.as_bytes(), text.len()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Redacts the first `limit` bytes. A value that the cut would split is redacted whole.
    pub fn redact_head<'a>(&self, bytes: &'a [u8], limit: usize) -> Cow<'a, [u8]> {
        let limit = limit.min(bytes.len());
        let Some(mut found) = self.find(&bytes[..bytes.len().min(limit + MAX_VALUE)]) else {
            return Cow::Owned(WITHHELD.into());
        };
        found.retain(|f| f.span.start < limit && !matches!(f.kind, Kind::Placeholder(_)));
        if found.is_empty() {
            return Cow::Borrowed(&bytes[..limit]);
        }
        let (mut out, mut copied) = (Vec::with_capacity(limit), 0);
        for Finding { kind, span } in found {
            out.extend_from_slice(&bytes[copied..span.start]);
            out.extend_from_slice(format!("[{}]", self.label(kind)).as_bytes());
            copied = span.end;
        }
        out.extend_from_slice(&bytes[copied.min(limit)..limit]);
        Cow::Owned(out)
    }

    pub(super) fn label(&self, kind: Kind) -> &str {
        match kind {
            Kind::Phone => "PHONE",
            Kind::NationalId => "NATIONAL_ID",
            Kind::Email => "EMAIL",
            Kind::BankCard => "BANK_CARD",
            Kind::Secret => "SECRET",
            Kind::Pattern(index) => &self.labels[index],
            Kind::Placeholder(_) => "LITERAL",
        }
    }

    /// The values in a whole text, in order and apart. None if it could not be searched.
    pub(super) fn find(&self, bytes: &[u8]) -> Option<Vec<Finding>> {
        Some(self.advance(self.new_search(), bytes, true)?.found)
    }

    /// Like [`Detectors::find`] for each text, at the cost of one request.
    pub(super) fn find_each<'a>(
        &self,
        texts: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Vec<Vec<Finding>>> {
        let Searcher::Worker(remote) = &self.searcher else {
            return texts.map(|text| self.find(text)).collect();
        };
        let searches: Vec<_> = texts.map(|text| (self.new_search(), text)).collect();
        if searches.is_empty() {
            return Some(Vec::new());
        }
        let searches = remote.advance(self.builtins, searches, true)?;
        Some(searches.into_iter().map(|search| search.found).collect())
    }

    pub(super) fn new_search(&self) -> Search {
        Search::new(self.labels.len())
    }

    /// Takes `search` as far through `bytes` as it can go. None if they could not be searched.
    pub(super) fn advance(&self, mut search: Search, bytes: &[u8], ended: bool) -> Option<Search> {
        match &self.searcher {
            _ if search.decided() == bytes.len() => Some(search),
            Searcher::ThisProcess(patterns) => {
                search.advance(self.builtins, patterns, bytes, ended);
                Some(search)
            }
            Searcher::Worker(remote) => {
                remote.advance(self.builtins, vec![(search, bytes)], ended)?.pop()
            }
        }
    }
}
