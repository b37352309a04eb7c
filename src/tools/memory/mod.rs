//! `memory_write` and `memory_search`.

mod query;
mod search;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::fs::{self, Mode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use search::search;

use super::Room;
use super::error::{Doing, Error};
use super::locate::Spot;
use super::staged::{Staged, random};
use super::view::LIST;
use super::write::check_quotas;
use crate::protocol::{MemoryScope, MemoryWriteArgs};

/// The version of an entry's file.
const FORMAT: u32 = 1;
/// The most bytes of `content` and `source` in one entry.
const MAX_ENTRY: usize = 1 << 20;

/// The memory that a call may use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub agent: String,
    pub team: Option<String>,
    pub shelves: Vec<Shelf>,
}

/// One folder of memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shelf {
    pub scope: MemoryScope,
    pub path: PathBuf,
    pub holds: Holds,
}

/// What is in a [`Shelf`], which decides how far it is believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holds {
    /// Only `memory_write` and operators write here, so an entry's metadata is true.
    Entries,
    /// Any tool writes here, so every file is plain text, whatever it looks like.
    Notes,
}

/// The folder of a [`Holds::Notes`] shelf on which the same scope's entries are mounted.
pub const ENTRIES: &str = "entries";

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    id: String,
    content: String,
    metadata: Metadata,
}

#[derive(Clone, Serialize, Deserialize)]
struct Metadata {
    scope: MemoryScope,
    team_id: Option<String>,
    timestamp: String,
    source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agent_id: Option<String>,
}

fn timestamp(time: SystemTime) -> String {
    // A tool can set a note's time to anything; the formatter takes only the years 1970 to 9999.
    let last = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_millis(time.clamp(SystemTime::UNIX_EPOCH, last)).to_string()
}

pub(super) fn write(
    args: &MemoryWriteArgs,
    memory: &Memory,
    room: Option<&Room>,
) -> Result<Value, Error> {
    let source = args.source.as_deref().unwrap_or("agent");
    if args.content.trim().is_empty() {
        return Err(Error::Invalid("content: there is nothing to remember".into()));
    }
    if args.content.len() + source.len() > MAX_ENTRY {
        return Err(Error::Invalid(format!("content: an entry holds at most {MAX_ENTRY} bytes")));
    }
    let shelf = (memory.shelves.iter())
        .find(|shelf| shelf.scope == args.scope && shelf.holds == Holds::Entries)
        .ok_or_else(|| Error::Invalid("scope: this call does not have it".into()))?;
    let folder = shelf.path.to_string_lossy();
    let timestamp = timestamp(SystemTime::now());
    let digits: String = timestamp.matches(char::is_numeric).collect();
    let entry = Entry {
        format: FORMAT,
        id: format!("{digits}-{:016x}", random().doing("write in", &folder)?),
        content: args.content.clone(),
        metadata: Metadata {
            scope: args.scope,
            team_id: memory.team.clone(),
            timestamp,
            source: source.to_owned(),
            agent_id: Some(memory.agent.clone()),
        },
    };
    let line = serde_json::to_string(&entry).doing("write in", &folder)? + "\n";
    let dir = fs::open(&shelf.path, LIST, Mode::empty()).doing("write in", &folder)?;
    let spot = Spot { dir, missing: Vec::new(), name: format!("{}.json", entry.id).into() };
    check_quotas(&spot, line.len() as u64, 0, room)?;
    store(&spot, line.as_bytes()).doing("write in", &folder)?;
    Ok(json!({"id": entry.id}))
}

fn store(spot: &Spot, bytes: &[u8]) -> io::Result<()> {
    let mut staged = Staged::new(spot.dir.as_fd(), 0o644)?;
    // Whatever the umask, the team's other agents must be able to read it.
    fs::fchmod(&staged.file, Mode::from_raw_mode(0o644))?;
    staged.file.write_all(bytes)?;
    staged.file.sync_data()?;
    staged.create(&spot.name)?;
    Ok(fs::fsync(&spot.dir)?)
}
