//! Runs a set of detectors over text and merges what they find.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::builtin::{self, Builtins};
use super::pattern::{self, Pattern};
use super::placeholder::Id;

/// What a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Phone,
    NationalId,
    Email,
    BankCard,
    Secret,
    /// A match of the pattern with this index.
    Pattern(usize),
    /// Text that is spelled like a placeholder already.
    Placeholder(Option<Id>),
}

/// A value and its place.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub kind: Kind,
    pub span: Range<usize>,
}

/// What to look for. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Detectors {
    pub(super) builtins: Builtins,
    pub(super) patterns: Vec<Arc<Pattern>>,
}

impl Detectors {
    /// Whether there is nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.builtins == Builtins::default() && self.patterns.is_empty()
    }

    /// These detectors and `secret`.
    pub fn with_secrets(&self) -> Detectors {
        let builtins = Builtins { secret: true, ..self.builtins };
        Detectors { builtins, patterns: self.patterns.clone() }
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
        let mut found = self.find(&bytes[..bytes.len().min(limit + super::MAX_VALUE)]);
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
            Kind::Pattern(index) => &self.patterns[index].label,
            Kind::Placeholder(_) => "LITERAL",
        }
    }

    /// The values in a whole text, in order and apart.
    pub(super) fn find(&self, bytes: &[u8]) -> Vec<Finding> {
        let mut search = Search::new(self);
        search.advance(self, bytes, true);
        search.found
    }
}

/// A search through a buffer that grows at its end.
#[derive(Clone)]
pub(super) struct Search {
    builtin: builtin::Progress,
    patterns: Vec<pattern::Progress>,
    /// In order and apart. One that reaches past [`Search::decided`] may still grow.
    pub found: Vec<Finding>,
}

impl Search {
    pub fn new(detectors: &Detectors) -> Search {
        let patterns = vec![pattern::Progress::default(); detectors.patterns.len()];
        Search { builtin: builtin::Progress::default(), patterns, found: Vec::new() }
    }

    pub fn advance(&mut self, detectors: &Detectors, bytes: &[u8], ended: bool) {
        detectors.builtins.scan(bytes, &mut self.builtin, ended, &mut self.found);
        for (index, pattern) in detectors.patterns.iter().enumerate() {
            let progress = &mut self.patterns[index];
            pattern.scan(Kind::Pattern(index), bytes, progress, ended, &mut self.found);
        }
        if !self.patterns.is_empty() {
            merge(&mut self.found);
        }
    }

    /// No value that is still to be found starts before this.
    pub fn decided(&self) -> usize {
        self.patterns.iter().map(|progress| progress.at).fold(self.builtin.at, usize::min)
    }

    /// Follows the buffer when it drops its first `count` bytes.
    pub fn forget(&mut self, count: usize) {
        self.builtin.at -= count;
        self.patterns.iter_mut().for_each(|progress| progress.at -= count);
        for Finding { span, .. } in &mut self.found {
            *span = span.start - count..span.end - count;
        }
    }
}

/// Makes one value of those that overlap, so that no part of either shows.
fn merge(found: &mut Vec<Finding>) {
    let rank = |kind| if let Kind::Pattern(index) = kind { index + 1 } else { 0 };
    found
        .sort_by_key(|finding| (finding.span.start, Reverse(finding.span.end), rank(finding.kind)));
    found.dedup_by(|later, first| {
        let overlaps = later.span.start < first.span.end;
        if overlaps && later.span.end > first.span.end {
            first.span.end = later.span.end;
            if matches!(first.kind, Kind::Placeholder(_)) {
                first.kind = later.kind;
            }
        }
        overlaps
    });
}
