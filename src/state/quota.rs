//! `resources.maxSessionDisk`. Few hosts have file system quotas, so Paddock measures.
//!
//! A small session is measured at every check. A large one is measured when its file system has grown by enough to
//! have filled the quota, which one `fstatvfs` tells, and otherwise for at most a twentieth of the time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::usage::{Usage, measure};
use super::{At, Error, MEMORY, State};
use crate::policy::plan::HOME;
use crate::protocol::{Rule, Tool, ToolArgs, Violation};
use crate::sandbox::Folder;
use crate::tools::{Room, session_disk_violation};

const TICK: Duration = Duration::from_millis(50);
/// A call can overshoot between two checks, and the next may start in order to clean up. Past the limit by this much
/// (or by the limit, if that is more), only tools that cannot add anything run.
const OVERSHOOT: u64 = 1 << 30;

/// One call's watch on its session's folders.
pub(super) struct Quota {
    state: State,
    sources: Arc<[PathBuf]>,
    targets: Vec<PathBuf>,
    limit: u64,
    at_start: u64,
    /// The file system's free bytes at the last check.
    free: AtomicU64,
}

impl Quota {
    /// `renewed` says that the folders are not those last measured.
    pub async fn start(
        state: &State,
        folders: &[Folder],
        limit: u64,
        renewed: bool,
        args: &ToolArgs,
    ) -> Result<Quota, Error> {
        let mut quota = Quota {
            state: state.clone(),
            sources: folders.iter().map(|folder| folder.source.clone()).collect(),
            targets: folders.iter().map(|folder| folder.target.clone()).collect(),
            limit,
            at_start: 0,
            free: AtomicU64::new(0),
        };
        let incoming = match args {
            ToolArgs::WriteFile(args) => args.content.len(),
            ToolArgs::MemoryWrite(args) => args.content.len(),
            _ => 0,
        };
        quota.at_start = match quota.recall().filter(|_| !renewed) {
            Some(usage) if usage.bytes + usage.drift + incoming as u64 <= limit => usage.bytes,
            _ => quota.measure().await?,
        };
        if quota.at_start > quota.ceiling() && can_add(args.tool()) {
            let hint =
                "clean up with list_files, delete_file and delete_directory, which still run";
            let violation = Violation { hint: hint.into(), ..session_disk_violation(HOME, limit) };
            return Err(Error::Refused(violation.into()));
        }
        Ok(quota)
    }

    pub fn room(&self) -> Room {
        let left = self.limit.saturating_sub(self.at_start);
        Room { limit: self.limit, left, folders: self.targets.clone() }
    }

    pub async fn watch(&self) -> Violation {
        loop {
            tokio::time::sleep(TICK).await;
            if let Some(violation) = self.check().await {
                return violation;
            }
        }
    }

    /// A session that began the call over its quota is blamed only for growing.
    pub async fn check(&self) -> Option<Violation> {
        let allowed = self.limit.max(self.at_start);
        let trusted =
            |usage: &Usage| usage.bytes + usage.drift <= allowed && Instant::now() < usage.due;
        if self.recall().as_ref().is_some_and(trusted) {
            return None;
        }
        let bytes = self.measure().await.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        // Past the ceiling the count is cut short, and no tool that can add anything has run.
        let grew = bytes > allowed && self.at_start <= self.ceiling();
        grew.then(|| session_disk_violation(HOME, self.limit))
    }

    fn ceiling(&self) -> u64 {
        self.limit.saturating_add(self.limit.max(OVERSHOOT))
    }

    fn recall(&self) -> Option<Usage> {
        let free =
            rustix::fs::fstatvfs(&self.state.0.dir).map_or(0, |disk| disk.f_bfree * disk.f_frsize);
        let growth = self.free.swap(free, Ordering::Relaxed).saturating_sub(free);
        self.state.0.usage.recall(&self.sources[0], growth)
    }

    async fn measure(&self) -> Result<u64, Error> {
        let home = &self.sources[0];
        let usage = measure(self.sources.clone(), self.ceiling()).await.at("measure", home)?;
        self.state.0.usage.record(home, usage);
        Ok(usage.bytes)
    }
}

fn can_add(tool: Tool) -> bool {
    use Tool::*;
    matches!(tool, ExecuteCommand | WriteFile | MakeDirectory | MoveFile | MemoryWrite)
}

/// A team's memory belongs to no session, so the same limit applies to it separately.
pub(super) async fn check_team(
    path: &Path,
    incoming: u64,
    limit: Option<u64>,
) -> Result<(), Error> {
    let Some(limit) = limit else { return Ok(()) };
    let usage = measure([path.to_owned()].into(), limit).await.at("measure", path)?;
    if usage.bytes + incoming <= limit {
        return Ok(());
    }
    Err(Error::Refused(Box::new(Violation::new(
        Rule::MaxSessionDisk,
        "write",
        format!("{MEMORY}/team"),
        format!("Disk quota exceeded: a team's memory may hold {limit} bytes"),
        "raise resources.maxSessionDisk, or lower memory.teamTtl",
    ))))
}
