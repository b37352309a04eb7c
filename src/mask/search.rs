//! A search through a buffer that grows at its end.

use std::sync::Arc;

use super::builtin::{self, Builtins};
use super::finding::{Finding, Kind, merge};
use super::pattern::Pattern;

/// All that a search has to remember between two pieces of its text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Search {
    pub builtin: builtin::Progress,
    /// For each pattern, no match that is still to be reported starts before this.
    pub patterns: Vec<usize>,
    /// In order and apart. One that reaches past [`Search::decided`] may still grow.
    pub found: Vec<Finding>,
}

impl Search {
    pub fn new(patterns: usize) -> Search {
        Search { builtin: Default::default(), patterns: vec![0; patterns], found: Vec::new() }
    }

    /// Reads `bytes` in this process.
    pub fn advance(
        &mut self,
        builtins: Builtins,
        patterns: &[Arc<Pattern>],
        bytes: &[u8],
        ended: bool,
    ) {
        builtins.scan(bytes, &mut self.builtin, ended, &mut self.found);
        for (index, (pattern, at)) in patterns.iter().zip(&mut self.patterns).enumerate() {
            pattern.scan(Kind::Pattern(index), bytes, at, ended, &mut self.found);
        }
        if !patterns.is_empty() {
            merge(&mut self.found);
        }
    }

    /// How far the built-in detectors have come, and then each pattern.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.builtin.at).chain(self.patterns.iter().copied())
    }

    /// No value that is still to be found starts before this.
    pub fn decided(&self) -> usize {
        self.places().fold(usize::MAX, usize::min)
    }

    /// Follows the buffer when it drops its first `count` bytes.
    pub fn forget(&mut self, count: usize) {
        self.builtin.at -= count;
        self.patterns.iter_mut().for_each(|at| *at -= count);
        for Finding { span, .. } in &mut self.found {
            *span = span.start - count..span.end - count;
        }
    }
}
