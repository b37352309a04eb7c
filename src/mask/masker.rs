//! Swaps values and placeholders for one session.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use super::detectors::{Detectors, Searcher, WITHHELD};
use super::error::MaskError;
use super::finding::{Finding, Kind};
use super::placeholder;
use super::table::Table;
use super::text::Text;
use crate::process::worker::Failure;
use crate::sync::lock;

/// An agent's detectors with a session's table. The default masks nothing. Cloning is cheap.
#[derive(Clone, Default)]
pub struct Masker {
    pub(super) detectors: Detectors,
    /// Absent when there are no detectors.
    pub(super) table: Option<Arc<Mutex<Table>>>,
}

impl Masker {
    /// What this masker looks for.
    pub fn detectors(&self) -> &Detectors {
        &self.detectors
    }

    /// Whether it changes anything.
    pub fn is_on(&self) -> bool {
        self.table.is_some()
    }

    /// Whether its worker has failed, so that text was withheld.
    pub(crate) fn has_failed(&self) -> bool {
        self.failure().is_some_and(|failure| failure.is_some())
    }

    /// Why its worker failed. Text is withheld until this is called, and then goes to a new worker.
    pub(crate) fn take_failure(&self) -> Option<Failure> {
        self.failure()?.take()
    }

    /// Masks a message. Placeholders in it stay, so masking twice is the same as masking once.
    pub fn mask_text(&self, text: &str) -> String {
        if !self.is_on() {
            return text.to_owned();
        }
        self.mask_message(text, self.detectors.find(text.as_bytes()))
    }

    /// Masks a tool's bytes so that unmasking gives exactly them back: where they happen to hold
    /// one of this session's placeholders, that is masked too.
    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_page(bytes, 0..bytes.len())
    }

    /// Masks `page`, reading the bytes around it to find values that cross its edges. Such a value
    /// belongs to the page in which it starts, so pages put together equal the whole masked at once.
    pub fn mask_page(&self, bytes: &[u8], page: Range<usize>) -> Vec<u8> {
        if !self.is_on() {
            return bytes[page].to_vec();
        }
        self.mask_found(bytes, page, self.detectors.find(bytes))
    }

    /// [`Masker::mask_text`], after its search.
    pub(super) fn mask_message(&self, text: &str, found: Option<Vec<Finding>>) -> String {
        let Some(mut found) = found else { return into_text(WITHHELD.into()) };
        found.retain(|finding| !matches!(finding.kind, Kind::Placeholder(_)));
        into_text(self.replace(text.as_bytes(), 0..text.len(), found))
    }

    /// [`Masker::mask_page`], after its search.
    pub(super) fn mask_found(
        &self,
        bytes: &[u8],
        page: Range<usize>,
        found: Option<Vec<Finding>>,
    ) -> Vec<u8> {
        let Some(mut found) = found else { return WITHHELD.into() };
        found.retain(|finding| finding.span.end > page.start && finding.span.start < page.end);
        self.keep_foreign_placeholders(&mut found);
        let mut start = page.start;
        if found.first().is_some_and(|first| first.span.start < start) {
            start = found.remove(0).span.end;
        }
        let end = found.last().map_or(start, |last| last.span.end).max(page.end);
        self.replace(bytes, start..end, found)
    }

    /// Restores this session's placeholders in a message. Any other text stays as it is.
    pub fn unmask_text(&self, text: &str) -> Result<String, MaskError> {
        Ok(into_text(self.restore(text.as_bytes(), true)?.bytes))
    }

    /// Restores what a tool is about to be given, or fails if some value cannot be restored.
    pub fn unmask_bytes(&self, bytes: &[u8]) -> Result<Vec<u8>, MaskError> {
        let restored = self.restore(bytes, true)?;
        if restored.met_unsaved { Err(MaskError::Unsaved) } else { Ok(restored.bytes) }
    }

    fn failure(&self) -> Option<MutexGuard<'_, Option<Failure>>> {
        match &self.detectors.searcher {
            Searcher::ThisProcess(_) => None,
            Searcher::Worker(remote) => Some(lock(&remote.failure)),
        }
    }

    fn table(&self) -> Option<MutexGuard<'_, Table>> {
        Some(lock(self.table.as_ref()?))
    }

    /// Drops the findings that look like placeholders but that unmasking would leave alone.
    pub(super) fn keep_foreign_placeholders(&self, found: &mut Vec<Finding>) {
        found.retain(|finding| match finding.kind {
            Kind::Placeholder(Some(id)) => self
                .table()
                .is_some_and(|mut table| table.load().is_ok() && table.get(id).is_some()),
            _ => true,
        });
    }

    /// `range` of `bytes`, with a placeholder for each of the findings, which lie in it.
    pub(super) fn replace(
        &self,
        bytes: &[u8],
        range: Range<usize>,
        found: Vec<Finding>,
    ) -> Vec<u8> {
        let Some(mut table) = self.table().filter(|_| !found.is_empty()) else {
            return bytes[range].to_vec();
        };
        let values = found.iter().map(|finding| &bytes[finding.span.clone()]);
        let ids = table.intern(values).unwrap_or_else(|error| {
            tracing::error!("cannot store masked values, so they cannot be restored: {error}");
            vec![None; found.len()]
        });
        drop(table);
        let (mut out, mut copied) =
            (Vec::with_capacity(range.len() + found.len() * 16), range.start);
        for (Finding { kind, span }, id) in found.into_iter().zip(ids) {
            out.extend_from_slice(&bytes[copied..span.start]);
            placeholder::write(&mut out, self.detectors.label(kind), id);
            copied = span.end;
        }
        out.extend_from_slice(&bytes[copied..range.end]);
        out
    }

    /// Unless the input has `ended`, stops before what may be the start of a placeholder.
    pub(super) fn restore(&self, bytes: &[u8], ended: bool) -> Result<Restored, MaskError> {
        let Some(mut table) = self.table() else {
            return Ok(Restored {
                bytes: bytes.to_vec(),
                consumed: bytes.len(),
                met_unsaved: false,
            });
        };
        let text = Text::new(bytes);
        let mut out = Vec::with_capacity(bytes.len());
        let (mut copied, mut consumed, mut met_unsaved) = (0, bytes.len(), false);
        for start in memchr::memchr_iter(b'[', bytes) {
            match placeholder::parse(&text, start) {
                Some(placeholder::Placeholder { end, id: Some(id) }) => {
                    table.load().map_err(MaskError::Table)?;
                    if let Some(value) = table.get(id) {
                        out.extend_from_slice(&bytes[copied..start]);
                        out.extend_from_slice(value);
                        copied = end;
                    }
                }
                Some(_) => met_unsaved = true,
                None if text.starved() && !ended => {
                    consumed = start;
                    break;
                }
                None => {}
            }
        }
        out.extend_from_slice(&bytes[copied..consumed]);
        Ok(Restored { bytes: out, consumed, met_unsaved })
    }
}

/// The outcome of [`Masker::restore`].
pub(super) struct Restored {
    pub bytes: Vec<u8>,
    pub consumed: usize,
    pub met_unsaved: bool,
}

/// Only a pattern that matches raw bytes can leave part of a character behind.
pub(super) fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
