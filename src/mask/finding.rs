//! What a detector finds.

use std::cmp::Reverse;
use std::ops::Range;

use super::placeholder::Id;

/// The longest value that a detector finds, in bytes: room for a 16,384-bit RSA key.
pub const MAX_VALUE: usize = 16 << 10;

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
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finding {
    pub kind: Kind,
    pub span: Range<usize>,
}

/// Makes one value of those that overlap, so that no part of either shows.
pub(super) fn merge(found: &mut Vec<Finding>) {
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
