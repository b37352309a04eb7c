//! The open log, which every call shares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use super::record::{Client, PolicyCause, Record};
use super::tags::Tags;
use super::writer::Writer;
use super::{AuditError, AuditSettings, chain, excerpt, files, room};
use crate::mask::Detectors;
use crate::sync::lock;

const FLUSH_DELAY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(60 * 60);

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

pub(super) struct Appended {
    pub(super) seq: u64,
    pub(super) bytes: usize,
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
            let work = move || if tidying { audit.tidy() } else { audit.flush() };
            if tokio::task::spawn_blocking(work).await.is_err() {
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

    pub(super) fn append(&self, record: &Record) -> Result<Appended, AuditError> {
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
    pub(super) fn identity(&self, detectors: &Detectors, id: &str) -> String {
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
