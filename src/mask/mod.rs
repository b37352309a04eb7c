//! Replaces private data in what tools return with placeholders, and restores it in what they are given.
//!
//! This is hygiene and no boundary: a tool that encodes a value gets it past every detector.
#![forbid(unsafe_code)]

mod builtin;
mod call;
mod email;
mod finder;
mod masker;
mod matches;
mod numbers;
mod pattern;
mod placeholder;
mod secrets;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

pub use finder::Detectors;
pub use masker::Masker;
use pattern::Pattern;
pub use stream::{InputStream, OutputStream};
use table::Table;

use crate::sync::lock;

/// The longest value that a detector finds, in bytes: room for a 16,384-bit RSA key.
pub const MAX_VALUE: usize = 16 << 10;

/// Why masking cannot be set up, or a placeholder cannot be restored.
#[derive(Debug, thiserror::Error)]
pub enum MaskError {
    #[error("masking.detectors: there is no detector named {0:?}")]
    Detector(String),
    #[error("masking.patterns.{name}: {reason}")]
    Pattern { name: String, reason: String },
    #[error("cannot read the session's table of masked values: {0}")]
    Table(#[source] std::io::Error),
    #[error(
        "a placeholder that ends in _unsaved cannot be restored, because the session's table of \
         masked values was full or could not be written; change the data in place with a command, \
         or start a new session"
    )]
    Unsaved,
}

/// Hands out maskers. Calls of one session share a table, which leaves memory with the last of them.
#[derive(Default)]
pub struct Tables {
    in_use: Mutex<HashMap<PathBuf, Weak<Mutex<Table>>>>,
    /// By name and source; compiled at first use.
    patterns: Mutex<HashMap<(String, String), Arc<Pattern>>>,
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
        let mut chosen = Detectors::default();
        for name in detectors {
            *match name.as_ref() {
                "phone" => &mut chosen.builtins.phone,
                "nationalId" => &mut chosen.builtins.national_id,
                "email" => &mut chosen.builtins.email,
                "bankCard" => &mut chosen.builtins.bank_card,
                "secret" => &mut chosen.builtins.secret,
                other => return Err(MaskError::Detector(other.to_owned())),
            } = true;
        }
        for (name, source) in patterns {
            chosen.patterns.push(self.pattern(name.as_ref(), source.as_ref())?);
        }
        let table = (!chosen.is_empty()).then(|| self.table(session_folder));
        Ok(Masker { detectors: chosen, table })
    }

    fn pattern(&self, name: &str, source: &str) -> Result<Arc<Pattern>, MaskError> {
        let key = (name.to_owned(), source.to_owned());
        if let Some(pattern) = lock(&self.patterns).get(&key) {
            return Ok(Arc::clone(pattern));
        }
        // Compiling can take long, and other agents need the lock.
        let pattern = Arc::new(Pattern::new(name, source)?);
        lock(&self.patterns).insert(key, Arc::clone(&pattern));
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
