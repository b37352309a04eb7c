//! Builds sandboxes and runs calls in them.
//!
//! In the supervisor, `survey` turns a plan into a view, `pool` finds or orders a sandbox for it, and that sandbox's
//! `keeper` thread sees it through. `spawner`, `init` and `tool` are the other processes.
#![forbid(unsafe_code)]

mod allowlist;
mod assemble;
mod buffers;
mod call;
mod cgroup;
mod cgroup_base;
mod counters;
mod dispatch;
mod errand;
pub(crate) mod error;
mod idmap;
mod init;
mod job;
mod keeper;
mod landlock;
mod launch;
mod mailbox;
mod materials;
mod message;
pub mod nscd;
mod pool;
mod probe;
pub mod quota;
mod scope;
mod seccomp;
mod shell;
mod spawner;
mod stdio;
mod tool;

use std::sync::Arc;

pub use crate::survey::{Caller, Explanation, Folder, HostDir, Owner, Place, explain};
pub use error::Error;
pub use job::*;
pub(crate) use launch::Surveyed;
pub use probe::{Probe, probe};
pub use spawner::spawner_main;

use self::error::Step;
use crate::egress::Egress;
use crate::monitor::{Habits, Watcher};
use crate::policy::plan::Quotas;
use crate::progress::Progress;
pub use crate::view::Access;
use crate::view::View;

/// The hidden `paddockd` subcommand that runs [`spawner_main`].
pub const SPAWNER_COMMAND: &str = "__spawner";

/// The spawner, the cgroups and the sandboxes built ahead.
pub struct Sandboxes(Arc<Shared>);

struct Shared {
    spawner: spawner::Spawner,
    cgroups: cgroup_base::CgroupBase,
    idmaps: idmap::Idmaps,
    egress: Arc<Egress>,
    watcher: Arc<Watcher>,
    known: launch::Known,
    pool: pool::Pool,
}

/// Everything that a sandbox is built from. The rest of a plan applies when the call starts.
struct Spec {
    uid: u32,
    owner: Owner,
    quotas: Quotas,
    may_delete: bool,
    builtin: bool,
    /// How often the host's mounts had changed. A grant is a copy of the mounts beneath it.
    mount_changes: u64,
    view: Arc<View>,
    habits: Arc<Habits>,
}

impl PartialEq for Spec {
    fn eq(&self, other: &Spec) -> bool {
        let plain = |spec: &Spec| {
            (spec.uid, spec.owner, spec.quotas, spec.may_delete, spec.builtin, spec.mount_changes)
        };
        plain(self) == plain(other)
            && Arc::ptr_eq(&self.habits, &other.habits)
            && (Arc::ptr_eq(&self.view, &other.view) || self.view == other.view)
    }
}

impl Sandboxes {
    /// Call it before the runtime starts. It checks privileges, takes a cgroup (asking systemd for a scope if the
    /// starting one is shared), sweeps what a dead supervisor left, and starts the helpers.
    pub fn start() -> Result<Sandboxes, Error> {
        probe::check_privileges()?;
        landlock::abi()?;
        let cgroups = cgroup_base::CgroupBase::claim()?;
        Ok(Sandboxes(Arc::new(Shared {
            known: launch::Known::new()?,
            egress: Arc::new(Egress::start().step("start the egress worker")?),
            spawner: spawner::Spawner::start()?,
            cgroups,
            idmaps: idmap::Idmaps::default(),
            watcher: Arc::default(),
            pool: pool::Pool::default(),
        })))
    }

    /// Whether to build sandboxes ahead of their calls. A supervisor that serves one call does not.
    pub fn build_ahead(&self, on: bool) {
        self.0.pool.build_ahead(on);
        self.0.pool.keep_shell(&self.0);
    }

    /// Confines and starts one call. Dropping the future leaves nothing running.
    pub async fn launch(&self, job: Job) -> Result<Running, Error> {
        let shared = self.0.clone();
        let survey = move || Ok((launch::survey_host(&shared, &job, &Progress::default())?, job));
        let (surveyed, job) =
            tokio::task::spawn_blocking(survey).await.step("look at the host")??;
        surveyed.start(&job).await
    }

    /// The half of [`Sandboxes::launch`] that looks at the host's files. It blocks.
    pub(crate) fn survey(&self, job: &Job, progress: &Progress) -> Result<Surveyed, Error> {
        launch::survey_host(&self.0, job, progress)
    }

    /// Kills every sandbox, waits for the teardown and removes the cgroups. It blocks.
    pub fn shutdown(&self) {
        self.0.pool.close();
        self.0.spawner.stop();
        self.0.cgroups.release();
    }
}
