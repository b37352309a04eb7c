//! Setting a masker up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use super::builtin::Builtins;
use super::detectors::{Detectors, Searcher};
use super::error::MaskError;
use super::masker::Masker;
use super::pattern::Pattern;
use super::placeholder;
use super::remote::Remote;
use super::table::Table;
use crate::process::worker::Worker;
use crate::sync::lock;

/// Hands out maskers. Calls of one session share a table, which leaves memory with the last of them.
#[derive(Default)]
pub struct Tables {
    in_use: Mutex<HashMap<PathBuf, Weak<Mutex<Table>>>>,
    /// By source; compiled at first use.
    patterns: Mutex<HashMap<String, Arc<Pattern>>>,
}

impl Tables {
    /// A masker for the named detectors and the (name, regular expression) patterns.
    ///
    /// The table is kept in `session_folder`, which only root may reach. Without one it ends with the masker.
    pub fn masker(
        &self,
        detectors: impl IntoIterator<Item = impl AsRef<str>>,
        patterns: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        session_folder: Option<&Path>,
    ) -> Result<Masker, MaskError> {
        self.masker_using(None, detectors, patterns, session_folder)
    }

    /// With a `worker`, that does the searching, and [`Masker::take_failure`] says whether it failed.
    pub(crate) fn masker_using(
        &self,
        worker: Option<&Arc<Worker>>,
        detectors: impl IntoIterator<Item = impl AsRef<str>>,
        patterns: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        session_folder: Option<&Path>,
    ) -> Result<Masker, MaskError> {
        let mut builtins = Builtins::default();
        for name in detectors {
            *match name.as_ref() {
                "phone" => &mut builtins.phone,
                "nationalId" => &mut builtins.national_id,
                "email" => &mut builtins.email,
                "bankCard" => &mut builtins.bank_card,
                "secret" => &mut builtins.secret,
                other => return Err(MaskError::Detector(other.to_owned())),
            } = true;
        }
        let patterns: Vec<_> = patterns.into_iter().collect();
        let patterns = || patterns.iter().map(|(name, source)| (name.as_ref(), source.as_ref()));
        let searcher = match worker {
            Some(worker) => {
                let sources = patterns().map(|(_, source)| source.into()).collect();
                Searcher::Worker(Remote::new(worker.clone(), sources).into())
            }
            None => {
                let compiled = patterns().map(|(name, source)| self.pattern(name, source));
                Searcher::ThisProcess(compiled.collect::<Result<_, _>>()?)
            }
        };
        let labels = patterns().map(|(name, _)| placeholder::label(name)).collect();
        let detectors = Detectors { builtins, labels, searcher };
        let table = (!detectors.is_empty()).then(|| self.table(session_folder));
        Ok(Masker { detectors, table })
    }

    fn pattern(&self, name: &str, source: &str) -> Result<Arc<Pattern>, MaskError> {
        if let Some(pattern) = lock(&self.patterns).get(source) {
            return Ok(Arc::clone(pattern));
        }
        // Compiling can take long, and other agents need the lock.
        let invalid = |reason| MaskError::Pattern { name: name.to_owned(), reason };
        let pattern = Arc::new(Pattern::new(source).map_err(invalid)?);
        lock(&self.patterns).insert(source.into(), Arc::clone(&pattern));
        Ok(pattern)
    }

    fn table(&self, session_folder: Option<&Path>) -> Arc<Mutex<Table>> {
        let Some(path) = session_folder.map(|folder| folder.join("masks")) else {
            return Arc::new(Mutex::new(Table::new(None)));
        };
        let mut in_use = lock(&self.in_use);
        in_use.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            in_use.retain(|_, table| table.strong_count() > 0);
            let table = Arc::new(Mutex::new(Table::new(Some(path.clone()))));
            in_use.insert(path, Arc::downgrade(&table));
            table
        })
    }
}
