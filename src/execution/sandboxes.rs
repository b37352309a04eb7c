//! Creating sandboxes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::command::{Command, sandbox_quotas};
use super::handle::Sandbox;
use super::pool::Pool;
use super::session::{Parts, Resurvey, SessionSandbox};
use crate::policy::plan::{Delete, Quotas};
use crate::process::worker::Worker;
use crate::progress::Progress;
use crate::sandbox::Spec;
use crate::sandbox::job::{Job, Running, Work};
use crate::sandbox::seccomp::Traps;
use crate::sandbox::supervisor::services::Services;
use crate::setup_error::{Error, Step};
use crate::survey::{Cache, SurveyWatch, Surveying};

/// A build is waited for as long as its call may run, within these bounds. Past that it hangs on a file system.
const BUILD_TIME: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(60)];

/// The spawner, the cgroups and the sandboxes built ahead.
pub struct Sandboxes {
    pool: Arc<Pool>,
    host: Arc<Cache>,
}

impl Sandboxes {
    /// Call it before the runtime starts. It checks privileges, takes a cgroup (asking systemd for a scope if the
    /// starting one is shared), sweeps what a dead supervisor left, and starts the helpers.
    pub fn start() -> Result<Sandboxes, Error> {
        Ok(Sandboxes { pool: Pool::new(Services::start()?).into(), host: Cache::new()?.into() })
    }

    /// Whether to build sandboxes ahead of their calls. A supervisor that serves one call does not.
    pub fn build_ahead(&self, on: bool) {
        self.pool.build_ahead(on);
        self.host.keep_surveys(on);
    }

    /// Kills every sandbox, waits for the teardown and removes the cgroups. It blocks.
    pub fn shutdown(&self) {
        self.pool.close();
    }

    /// Whether the host has a mount at which [`Sandboxes::survey`] could hang.
    pub(crate) fn can_hang(&self) -> bool {
        self.host.can_hang()
    }

    /// Another handle on the same sandboxes.
    pub(crate) fn share(&self) -> Sandboxes {
        Sandboxes { pool: self.pool.clone(), host: self.host.clone() }
    }

    /// Lays the job's plan over the host's files. It blocks.
    pub(crate) fn survey(
        &self,
        job: &Job,
        progress: &Progress,
    ) -> Result<(Arc<Spec>, Command), Error> {
        self.survey_watched(job, progress, None)
    }

    /// The same, and arms `watch` on all that it looks at.
    pub(crate) fn survey_watched(
        &self,
        job: &Job,
        progress: &Progress,
        watch: Option<&SurveyWatch>,
    ) -> Result<(Arc<Spec>, Command), Error> {
        progress.step_at(Path::new("filesystem.runtimePaths")).step("look at the host")?;
        let (matcher, runtime, mount_changes) = self.host.refresh(&job.plan.files.lists)?;
        let (cache, files, place, runtime) = (&self.host, &job.plan.files, &job.place, &*runtime);
        let survey =
            Surveying { cache, files, place, runtime, mount_changes, progress }.run(watch)?;
        let command = Command::confined(job, &survey.view, survey.warnings, progress)?;
        let spec = Spec {
            uid: job.place.uid,
            owner: job.place.owner,
            quotas: sandbox_quotas(&job.plan.quotas),
            traps: Traps {
                debugging: job.plan.features.debugging.value,
                devices: !files.devices.is_empty(),
                undo: job.plan.features.undo.value,
            },
            may_delete: job.plan.files.delete != Delete::Deny,
            builtin: job.work == Work::Builtin,
            session: false,
            mount_changes,
            view: survey.view.into(),
            matcher,
        };
        Ok((spec.into(), command))
    }

    /// A sandbox for a session that `job` begins, whose commands together have `quotas`. `worker` parses its files.
    pub(crate) async fn create_session(
        &self,
        job: Arc<Job>,
        quotas: Quotas,
        worker: Option<Arc<Worker>>,
    ) -> Result<SessionSandbox, Error> {
        let sandboxes = self.share();
        let resurvey: Resurvey = Box::new(move |job, watch| {
            // Each command's own folder is checked when it comes.
            let (plan, place, work) = (job.plan.clone(), job.place.clone(), job.work.clone());
            let job = Job { plan, place, work, cwd: Some("/".into()), terminal: None };
            let progress = Progress::new(Vec::new(), worker.clone());
            let (spec, command) = sandboxes.survey_watched(&job, &progress, Some(watch))?;
            let spec = Spec { quotas: sandbox_quotas(&quotas), session: true, ..(*spec).clone() };
            Ok((spec.into(), command.warnings))
        });
        self.pool.build_session(Parts { job, resurvey }).await
    }

    /// A spare that was built from an equal spec, or else a new sandbox. Dropping the future leaves nothing running.
    pub(crate) async fn create(&self, spec: &Arc<Spec>) -> Result<Sandbox, Error> {
        self.pool.take(spec)?.built().await
    }

    /// [`Sandboxes::create`] and [`Sandbox::exec`]. A spare, or the spawner, may have died a moment ago, or the
    /// host replaced a TLS file, which then cannot be mounted. The command has not started, so another sandbox is
    /// built, which serves those files.
    pub(crate) async fn create_and_exec(
        &self,
        spec: &Arc<Spec>,
        command: &Command,
    ) -> Result<(Sandbox, Running), Error> {
        let exec = |mut sandbox: Sandbox| sandbox.exec(command).map(|running| (sandbox, running));
        let started = async {
            match self.create(spec).await.and_then(exec) {
                Err(_) => {
                    let view = spec.view.serving_system_files().into();
                    let spec = Spec { view, ..(**spec).clone() }.into();
                    self.pool.build(&spec, None)?.built().await.and_then(exec)
                }
                started => started,
            }
        };
        let patience =
            command.plan.quotas.time.unwrap_or(Duration::MAX).clamp(BUILD_TIME[0], BUILD_TIME[1]);
        let started = tokio::time::timeout(patience, started).await.or(Err("it hangs"));
        started.step_or("build the sandbox", "check the granted file systems")?
    }
}
