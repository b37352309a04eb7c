//! From a job to a running tool.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::error::Step;
use super::keeper::Ready;
use super::mailbox::Letter;
use super::message::Run;
use super::pool::{Claim, Ordered};
use super::stdio::Stdio;
use super::{Control, Error, Job, Outcome, Running, Shared, Spec, Work};
use crate::monitor::{Denials, Habits};
use crate::policy::plan::{Delete, HOME, OnViolation, ProfileLists, Quotas, USER};
use crate::progress::Progress;
use crate::protocol::Violation;
use crate::survey::{Runtime, survey};
use crate::sync::lock;
use crate::view::{Access, Resolver, View};

/// How many profiles' lists are kept compiled.
const MAX_PROFILES: usize = 32;

/// A build is waited for as long as its call may run, within these bounds. Past that it hangs on a file system.
const BUILD_TIME: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(60)];

/// What is known about the host from call to call.
pub(super) struct Known {
    /// Becomes ready whenever the host's mounts change.
    mount_table: File,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    mount_changes: u64,
    /// The most recently used comes first.
    profiles: Vec<(Arc<Habits>, Arc<Runtime>)>,
}

impl Known {
    pub fn new() -> Result<Known, Error> {
        let mount_table =
            File::open("/proc/self/mountinfo").step_or("read the mount table", "mount /proc")?;
        Ok(Known { mount_table, cache: Mutex::default() })
    }

    /// It looks at no file while it holds the lock, since a profile's runtime may lie on a mount that hangs.
    fn refresh(
        &self,
        lists: &Arc<ProfileLists>,
    ) -> Result<(Arc<Habits>, Arc<Runtime>, u64), Error> {
        let mut cache = lock(&self.cache);
        if poll(&mut [PollFd::new(&self.mount_table, PollFlags::PRI)], Some(&Timespec::default()))
            != Ok(0)
        {
            *cache = Cache { mount_changes: cache.mount_changes + 1, profiles: Vec::new() };
        }
        let known = cache.profiles.iter().find(|(habits, _)| habits.lists == *lists).cloned();
        let mount_changes = cache.mount_changes;
        drop(cache);
        let (habits, runtime) = match known {
            Some((habits, runtime)) if runtime.is_current(lists) => (habits, runtime),
            Some((habits, _)) => (habits, Arc::new(Runtime::find(lists)?)),
            None => (Arc::new(Habits::new(lists.clone())), Arc::new(Runtime::find(lists)?)),
        };
        let mut cache = lock(&self.cache);
        if cache.mount_changes == mount_changes {
            cache.profiles.retain(|(habits, _)| habits.lists != *lists);
            cache.profiles.insert(0, (habits.clone(), runtime.clone()));
            cache.profiles.truncate(MAX_PROFILES);
        }
        Ok((habits, runtime, mount_changes))
    }
}

/// A job whose view of the host is settled.
pub(crate) struct Surveyed {
    shared: Arc<Shared>,
    spec: Arc<Spec>,
    run: Run,
    warnings: Vec<String>,
}

pub(super) fn survey_host(
    shared: &Arc<Shared>,
    job: &Job,
    progress: &Progress,
) -> Result<Surveyed, Error> {
    let look_at = |path: &Path| progress.step_at(path).step("look at the host");
    look_at(Path::new("filesystem.runtimePaths"))?;
    let (habits, runtime, mount_changes) = shared.known.refresh(&job.plan.files.lists)?;
    let survey = survey(&job.plan.files, &job.place, &runtime, progress)?;
    let Quotas { memory, file_size, processes, cpu_millis, .. } = job.plan.quotas;
    let spec = Arc::new(Spec {
        uid: job.place.uid,
        owner: job.place.owner,
        quotas: Quotas { memory, file_size, processes, cpu_millis, ..Quotas::default() },
        may_delete: job.plan.files.delete != Delete::Deny,
        builtin: job.work == Work::Builtin,
        mount_changes,
        view: Arc::new(survey.view),
        habits,
    });
    let base = job.place.workspace.as_ref().map_or(Path::new(HOME), |workspace| &workspace.path);
    let cwd = job.cwd.as_ref().map_or_else(|| base.to_owned(), |cwd| base.join(cwd));
    look_at(&cwd)?;
    check_start_folder(&cwd, &spec.view)?;
    let env = environment(job, &spec.view, &cwd);
    let run = Run {
        work: job.work.clone(),
        env,
        cwd: cwd.as_path().into(),
        terminal: job.terminal.is_some(),
    };
    Ok(Surveyed { shared: shared.clone(), spec, run, warnings: survey.warnings })
}

impl Surveyed {
    /// Starts the job in a sandbox. Dropping the future leaves nothing running.
    pub async fn start(self, job: &Job) -> Result<Running, Error> {
        let Surveyed { shared, spec, run, warnings } = self;
        // A spare, or the spawner, may have died a moment ago. The tool has not started then, so another is built.
        let started = async {
            match start(shared.pool.take(&shared, &spec)?, job, &run).await {
                Ok(running) => Ok(running),
                Err(_) => start(shared.pool.order(&shared, &spec, None)?, job, &run).await,
            }
        };
        let patience =
            job.plan.quotas.time.unwrap_or(Duration::MAX).clamp(BUILD_TIME[0], BUILD_TIME[1]);
        let running = tokio::time::timeout(patience, started).await.or(Err("it hangs"));
        Ok(Running {
            warnings,
            ..running.step_or("build the sandbox", "check the granted file systems")??
        })
    }
}

async fn start(sandbox: Ordered, job: &Job, run: &Run) -> Result<Running, Error> {
    let ready: Ready = sandbox.built.await.step("build the sandbox")??;
    let stdio = match (job.terminal, &ready.terminals) {
        (None, _) => ready.pipes,
        (Some(size), Some(devpts)) => {
            Stdio::terminal(devpts.as_fd(), size, ready.user).step("make the tool's terminal")?
        }
        (Some(_), None) => {
            return Err(Error::Invalid("a terminal needs /dev/pts, which policy denies".into()));
        }
    };
    let denials = Arc::new(Denials::new(ready.init, job.plan.on_violation == OnViolation::Kill));
    let (sender, events) = tokio::sync::mpsc::unbounded_channel();
    // The letter is there before the tool can end, but the tool is woken first, and so gets the free core.
    sandbox.claim.0.leave(Letter::Start {
        plan: job.plan.clone(),
        denials: denials.clone(),
        events: sender,
    });
    let sent = ready.run.send(run, &stdio.inner.each_ref().map(AsFd::as_fd));
    sandbox.claim.0.ring();
    sent.step_or("start the tool", "its sandbox was killed; call again")?;
    let control = Box::new(Steering { claim: sandbox.claim, denials });
    let Stdio { stdin, stdout, stderr, .. } = stdio;
    Ok(Running {
        stdin,
        stdout,
        stderr,
        events,
        control,
        ran_as_owner: ready.ran_as_owner,
        warnings: Vec::new(),
    })
}

/// A `cwd` grants nothing: it has to lie in the view.
fn check_start_folder(cwd: &Path, view: &View) -> Result<(), Error> {
    let found = Resolver { view, scratch: None, tid: None }.resolve(cwd, true);
    match found
        .path()
        .and_then(|path| Some(view.judge(Access::Read, path)?.violation("read", path)))
    {
        Some(violation) => Err(Error::Refused(Box::new(violation))),
        None => Ok(()),
    }
}

fn environment(job: &Job, view: &View, cwd: &Path) -> BTreeMap<String, String> {
    let mut env = job.plan.env.clone();
    // `git status` refreshes the index when it can, which in a read-only repository would be a needless violation.
    let read_only = view.locate(cwd).is_granted() && view.judge(Access::Write, cwd).is_some();
    let defaults = [("HOME", HOME), ("USER", USER), ("TMPDIR", "/tmp")];
    for (name, value) in
        defaults.into_iter().chain(read_only.then_some(("GIT_OPTIONAL_LOCKS", "0")))
    {
        env.entry(name.into()).or_insert_with(|| value.into());
    }
    env
}

struct Steering {
    claim: Claim,
    denials: Arc<Denials>,
}

impl Control for Steering {
    fn signal(&self, signal: i32) {
        self.claim.0.post(Letter::Signal(signal));
    }

    fn stop(&self, cause: Option<Violation>) {
        self.denials.stop(cause);
    }

    fn confirm_delete(&self, answer: Result<(), String>) {
        self.claim.0.post(Letter::ConfirmDelete(answer));
    }

    fn abandon(&self, wall: Duration) -> Outcome {
        let (stopped_by, violations) = self.denials.take();
        Outcome::killed(stopped_by, violations, wall)
    }
}
