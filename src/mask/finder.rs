//! The text worker's side of a search. It is given texts and detectors, and never a session's table.

use std::collections::HashMap;
use std::sync::Arc;

use super::pattern::Pattern;
use super::wire::{Reader, Writer};

/// Keeps the patterns that it has compiled, by their sources.
#[derive(Default)]
pub(crate) struct Finder(HashMap<Vec<u8>, Arc<Pattern>>);

impl Finder {
    /// None if the request cannot be read, or a pattern does not compile.
    pub fn answer(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        let (mut request, mut reply) = (Reader(request), Writer::default());
        let (ended, builtins) = (request.number()? != 0, request.builtins()?);
        let patterns = (0..request.number()?).map(|_| self.pattern(request.bytes()?));
        let patterns = patterns.collect::<Option<Vec<_>>>()?;
        while !request.0.is_empty() {
            let text = request.bytes()?;
            let mut search = request.search(patterns.len(), text.len())?;
            search.advance(builtins, &patterns, text, ended);
            reply.search(&search);
        }
        Some(reply.0)
    }

    fn pattern(&mut self, source: &[u8]) -> Option<Arc<Pattern>> {
        if !self.0.contains_key(source) {
            let pattern = Pattern::new(str::from_utf8(source).ok()?).ok()?;
            self.0.insert(source.into(), pattern.into());
        }
        self.0.get(source).cloned()
    }
}
