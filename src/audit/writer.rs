//! Appends records, rotates files and removes old ones.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{FlockOperation, flock};

use super::AuditSettings;
use super::chain::{self, Head, Link};
use super::record::Record;
use super::room::Room;
use super::{AuditError, at, files};

/// With a retention, a file is finished at this age at the latest, so that a quiet log expires too.
const MAX_FILE_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// The end of the log. Private supervisors share one, so each change is made under a lock on the
/// folder, after checking that the file is as this process left it.
pub(super) struct Writer {
    pub settings: AuditSettings,
    pub head: Head,
    pub room: Room,
    folder: PathBuf,
    path: PathBuf,
    lock: File,
    current: Option<Current>,
}

struct Current {
    file: Arc<File>,
    inode: u64,
    length: u64,
    /// How far its blocks are known to be allocated.
    allocated: u64,
    begun: SystemTime,
}

impl Writer {
    pub fn open(folder: PathBuf, settings: AuditSettings) -> Result<Writer, AuditError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let lock = made.and_then(|()| File::open(&folder)).map_err(at("open", &folder))?;
        let path = folder.join(files::CURRENT);
        Ok(Writer {
            settings,
            head: Head::default(),
            room: Room::default(),
            folder,
            path,
            lock,
            current: None,
        })
    }

    /// The file to flush.
    pub fn file(&self) -> Option<Arc<File>> {
        self.current.as_ref().map(|current| Arc::clone(&current.file))
    }

    /// Adds a record, whole or not at all.
    pub fn append(&mut self, fields: &[u8]) -> Result<(), AuditError> {
        self.locked(|writer, current| {
            let limit = writer.settings.max_file_size.unwrap_or(u64::MAX);
            if current.length > 0 && current.length + (fields.len() + chain::FRAME) as u64 > limit {
                writer.rotate(current)?;
                writer.expire(current)?;
            }
            writer.write(current, fields)
        })
    }

    /// Applies the retention.
    pub fn tidy(&mut self) -> Result<(), AuditError> {
        let Some(retention) = self.settings.retention else { return Ok(()) };
        self.locked(|writer, current| {
            if current.length > 0 && older_than(current.begun, retention.min(MAX_FILE_AGE)) {
                writer.rotate(current)?;
            }
            writer.expire(current)
        })
    }

    /// Runs `change` on the present file. After a failure the next change looks at the file afresh.
    fn locked(
        &mut self,
        change: impl FnOnce(&mut Writer, &mut Current) -> io::Result<()>,
    ) -> Result<(), AuditError> {
        flock(&self.lock, FlockOperation::LockExclusive).map_err(at("lock", &self.folder))?;
        let unchanged = |current: &Current| {
            let same = |now: Metadata| (now.ino(), now.len()) == (current.inode, current.length);
            fs::metadata(&self.path).is_ok_and(same)
        };
        let known = self.current.take().filter(unchanged);
        let outcome = known.map_or_else(|| self.resume(), Ok).and_then(|mut current| {
            change(self, &mut current)?;
            self.current = Some(current);
            Ok(())
        });
        flock(&self.lock, FlockOperation::Unlock).map_err(at("unlock", &self.folder))?;
        outcome.map_err(at("write", &self.path))
    }

    fn open_current(&self) -> io::Result<Current> {
        let mut options = OpenOptions::new();
        let file = options.read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() == 0 && self.settings.sync {
            self.lock.sync_all()?;
        }
        let begun = metadata.created().unwrap_or_else(|_| SystemTime::now());
        Ok(Current {
            file: Arc::new(file),
            inode: metadata.ino(),
            length: metadata.len(),
            allocated: 0,
            begun,
        })
    }

    /// Finds the head by reading only the log's end, and mends a line that a crash left unfinished.
    fn resume(&mut self) -> io::Result<Current> {
        let mut current = self.open_current()?;
        let (start, tail) = files::line_before(&current.file, current.length)?;
        let torn = !tail.is_empty() && Link::parse(&tail).is_none() && chain::is_torn(&tail);
        if torn {
            current.file.set_len(start)?;
            current.length = start;
        } else if !tail.is_empty() {
            (&*current.file).write_all(b"\n")?;
            current.length += 1;
        }
        let stored = match files::last_record(&current.file, current.length)? {
            Some(head) => head,
            None => self.last_finished_record()?,
        };
        // If records have vanished under this process, going on from its own head makes the gap show.
        if stored.seq > self.head.seq {
            self.head = stored;
        }
        if torn {
            tracing::warn!("the audit log ended in a torn line, which is now in a `torn` record");
            let text = String::from_utf8_lossy(&tail);
            let record = Record::Torn { bytes: tail.len(), text: text.trim_end_matches('\0') };
            self.write(&mut current, &record.to_json())?;
        }
        Ok(current)
    }

    fn last_finished_record(&self) -> io::Result<Head> {
        for finished in files::finished(&self.folder)?.iter().rev() {
            let file = File::open(&finished.path)?;
            if let Some(head) = files::last_record(&file, file.metadata()?.len())? {
                return Ok(head);
            }
        }
        Ok(Head::default())
    }

    fn write(&mut self, current: &mut Current, fields: &[u8]) -> io::Result<()> {
        let (line, head) = self.head.extend(SystemTime::now(), fields);
        self.room.make(&current.file, current.length, line.len() as u64, &mut current.allocated)?;
        let mut written = (&*current.file).write_all(&line);
        if self.settings.sync {
            written = written.and_then(|()| current.file.sync_data());
        }
        if written.is_ok() {
            (self.head, current.length) = (head, current.length + line.len() as u64);
        } else if let Err(error) = current.file.set_len(current.length) {
            tracing::warn!("cannot take back a partly written audit record: {error}");
        }
        written
    }

    fn rotate(&mut self, current: &mut Current) -> io::Result<()> {
        // After a power cut, only the newest file may be short.
        current.file.sync_data()?;
        let finished = self.folder.join(files::finished_name(self.head.seq));
        // A name is taken only if the log was tampered with, and that evidence stays.
        if !finished.try_exists()? {
            fs::rename(&self.path, finished)?;
            // Its unused room goes to the next file.
            if self.room.is_kept() {
                current.file.set_len(current.length)?;
            }
            *current = self.open_current()?;
        }
        Ok(())
    }

    /// Removes the files past the retention. The chain says so first, or `verify` would miss them.
    fn expire(&mut self, current: &mut Current) -> io::Result<()> {
        let Some(retention) = self.settings.retention else { return Ok(()) };
        let mut expired = files::finished(&self.folder)?;
        let is_old = |file: &&files::Finished| {
            let modified = fs::metadata(&file.path).and_then(|metadata| metadata.modified());
            modified.is_ok_and(|time| older_than(time, retention))
        };
        expired.truncate(expired.iter().take_while(is_old).count());
        let Some(last) = expired.last() else { return Ok(()) };
        self.write(current, &Record::Expired { through: last.last_seq }.to_json())?;
        current.file.sync_data()?;
        for file in expired {
            if let Err(error) = fs::remove_file(&file.path) {
                tracing::warn!("cannot remove {}: {error}", file.path.display());
                break;
            }
        }
        Ok(())
    }
}

fn older_than(time: SystemTime, age: Duration) -> bool {
    time.elapsed().is_ok_and(|elapsed| elapsed > age)
}
