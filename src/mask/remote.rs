//! The supervisor's side of a search that a text worker makes.

use std::sync::{Arc, Mutex};

use super::builtin::Builtins;
use super::finding::MAX_VALUE;
use super::search::Search;
use super::wire::{self, Reader, Writer};
use crate::process::worker::{Failure, Job, Worker};
use crate::sync::lock;

/// Far more than any detector leaves undecided. A stream keeps those bytes, so a worker must not choose how many.
const MAX_UNDECIDED: usize = 64 * MAX_VALUE;

/// One call's use of its tenant's worker.
pub(super) struct Remote {
    worker: Arc<Worker>,
    /// The patterns, which only the worker compiles.
    sources: Vec<String>,
    /// While it is set, every search fails at once.
    pub failure: Mutex<Option<Failure>>,
}

impl Remote {
    pub fn new(worker: Arc<Worker>, sources: Vec<String>) -> Remote {
        Remote { worker, sources, failure: Mutex::default() }
    }

    /// Advances each search through its text, in one request. None if the worker failed.
    pub fn advance(
        &self,
        builtins: Builtins,
        searches: Vec<(Search, &[u8])>,
        ended: bool,
    ) -> Option<Vec<Search>> {
        lock(&self.failure).is_none().then_some(())?;
        let (mut request, patterns, mut most) = (Writer::default(), self.sources.len(), 0);
        request.number(ended.into());
        request.builtins(builtins);
        request.number(patterns);
        self.sources.iter().for_each(|source| request.bytes(source.as_bytes()));
        for (search, text) in &searches {
            request.bytes(text);
            request.search(search);
            most += wire::most(patterns, text.len());
        }
        let undecided = if ended { 0 } else { MAX_UNDECIDED };
        let read = |reply: &[u8]| {
            let mut reply = Reader(reply);
            let advanced = searches.iter().map(|(old, text)| {
                reply.search(patterns, text.len()).filter(|new| {
                    new.places().zip(old.places()).all(|(new, old)| new >= old)
                        && text.len() - new.decided() <= undecided
                })
            });
            advanced.collect::<Option<_>>().filter(|_| reply.0.is_empty())
        };
        let advanced = self.worker.ask(Job::FindValues, request.0, most, read);
        advanced.map_err(|failure| *lock(&self.failure) = Some(failure)).ok()
    }
}
