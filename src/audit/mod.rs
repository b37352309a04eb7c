//! The audit log: JSON Lines in a hash chain, under the state directory.
//!
//! A record is handed to the kernel before its call goes on, so killing the supervisor loses none.
//! It reaches the disk within about a second, or at once with `audit.sync`.
#![forbid(unsafe_code)]

mod chain;
mod command;
mod excerpt;
mod files;
mod record;
mod room;
mod show;
mod tags;
#[cfg(test)]
mod tests;
mod trail;
mod verify;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

pub use chain::Head;
pub use command::Command;
use record::Record;
pub use record::{Client, PolicyCause};
use tags::Tags;
pub use trail::{Caller, Trail};
use writer::Writer;

use crate::mask::Detectors;
pub use crate::policy::AuditSettings;
use crate::protocol::ToolCall;
use crate::sync::lock;

const FLUSH_DELAY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(60 * 60);

/// The log could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} the audit log {}: {cause}", path.display())]
pub struct AuditError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

fn at<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> AuditError {
    move |cause| AuditError { action, path: path.to_owned(), cause: cause.into() }
}

/// The log of one state directory. Clones share it.
#[derive(Clone)]
pub struct Audit(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    writer: Mutex<Writer>,
    tags: OnceLock<Tags>,
    /// Records have been added since the last flush.
    dirty: AtomicBool,
    dirtied: tokio::sync::Notify,
}

struct Appended {
    seq: u64,
    bytes: usize,
}

impl Audit {
    /// Opens the log's folder. The first record reads the log's last line, and nothing reads more.
    pub fn open(state_dir: &Path, settings: AuditSettings) -> Result<Audit, AuditError> {
        let folder = files::folder(state_dir);
        let writer = Mutex::new(Writer::open(folder.clone(), settings)?);
        let (tags, dirty, dirtied) = Default::default();
        Ok(Audit(Arc::new(Shared { folder, writer, tags, dirty, dirtied })))
    }

    /// Takes a reloaded policy's settings.
    pub fn configure(&self, settings: AuditSettings) {
        self.writer().settings = settings;
    }

    /// From now on, keeps disk space ready for the records to come.
    pub(crate) fn keep_room(&self) {
        self.writer().room = room::Room::on_disk_of(&self.0.folder);
    }

    /// The settings in force. With `sync`, writing a record waits for the disk.
    pub fn settings(&self) -> AuditSettings {
        self.writer().settings
    }

    /// Begins the trail of a call, whose arguments still hold placeholders. Nothing is written yet.
    pub fn call(&self, caller: Caller, call: &ToolCall, detectors: &Detectors) -> Trail {
        Trail::new(self.clone(), caller, call, detectors)
    }

    /// Records the policy in force, with the `error` that kept another from replacing it.
    pub fn policy(
        &self,
        cause: PolicyCause,
        digest: &str,
        error: Option<&str>,
    ) -> Result<(), AuditError> {
        let error = error.map(|error| Detectors::default().with_secrets().redact(error));
        self.append(&Record::Policy { cause, policy: digest, error }).map(drop)
    }

    /// Records how many of a client's refused calls got no record of their own, by verdict.
    pub(crate) fn omitted(
        &self,
        client: Client,
        agent: Option<&str>,
        verdicts: &BTreeMap<&str, u64>,
    ) -> Result<(), AuditError> {
        self.append(&Record::Omitted { client, agent, verdicts }).map(drop)
    }

    /// Flushes and applies the retention, for ever. Spawn it once.
    pub async fn maintain(self) {
        let mut tidy = tokio::time::interval(TIDY_EVERY);
        loop {
            let tidying = tokio::select! {
                _ = tidy.tick() => true,
                () = self.0.dirtied.notified() => false,
            };
            // Records gather meanwhile, and a short-lived supervisor is spared the thread.
            tokio::time::sleep(FLUSH_DELAY).await;
            let audit = self.clone();
            let chore = move || if tidying { audit.tidy() } else { audit.flush() };
            if tokio::task::spawn_blocking(chore).await.is_err() {
                return;
            }
        }
    }

    /// Writes the chain's head to the service log and waits for the disk, if there are new records.
    pub fn flush(&self) {
        if !self.0.dirty.swap(false, Ordering::AcqRel) {
            return;
        }
        let (head, file) = {
            let writer = self.writer();
            (writer.head, writer.file())
        };
        if let Some(Err(error)) = file.map(|file| file.sync_data()) {
            tracing::error!("cannot flush the audit log: {error}");
        }
        tracing::info!("audit head {head}");
    }

    /// Applies the retention now.
    pub fn tidy(&self) {
        let mut writer = self.writer();
        let before = writer.head;
        if let Err(error) = writer.tidy() {
            tracing::error!("{error}");
        }
        if writer.head != before {
            self.mark_dirty();
        }
    }

    fn writer(&self) -> MutexGuard<'_, Writer> {
        lock(&self.0.writer)
    }

    fn append(&self, record: &Record) -> Result<Appended, AuditError> {
        let fields = record.to_json();
        let mut writer = self.writer();
        writer.append(&fields)?;
        self.mark_dirty();
        Ok(Appended { seq: writer.head.seq, bytes: fields.len() + chain::FRAME })
    }

    fn mark_dirty(&self) {
        if !self.0.dirty.swap(true, Ordering::AcqRel) {
            self.0.dirtied.notify_one();
        }
    }

    /// A person's or a conversation's id as the log holds it.
    fn identity(&self, detectors: &Detectors, id: &str) -> String {
        let masked = excerpt::of_text(detectors, id, excerpt::MAX_TEXT);
        if masked == id {
            return masked;
        }
        if self.0.tags.get().is_none() {
            match Tags::read_or_make(&self.0.folder) {
                Ok(tags) => drop(self.0.tags.set(tags)),
                Err(error) => tracing::error!("cannot read or make the audit log's key: {error}"),
            }
        }
        masked + &self.0.tags.get().map(|tags| tags.of(id)).unwrap_or_default()
    }
}
