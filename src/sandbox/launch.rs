//! From a job to a running tool.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::error::Step;
use super::keeper::Ready;
use super::mailbox::Letter;
use super::message::Run;
use super::pool::{Claim, Ordered};
use super::stdio::Stdio;
use super::survey::{Runtime, survey};
use super::{Control, Error, Job, Running, Shared, Spec, Work};
use crate::monitor::{Denials, Habits};
use crate::policy::plan::{Delete, HOME, OnViolation, ProfileLists, Quotas, USER};
use crate::protocol::Violation;
use crate::sync::lock;
use crate::view::{Access, Resolver, View};

/// How many profiles' lists are kept compiled.
const MAX_PROFILES: usize = 32;

/// What is known about the host from call to call.
pub(super) struct Known {
    /// Becomes ready whenever the host's mounts change.
    mount_table: File,
    mount_changes: u64,
    profiles: Vec<(Arc<Habits>, Arc<Runtime>)>,
}

impl Known {
    pub fn new() -> Result<Known, Error> {
        let mount_table =
            File::open("/proc/self/mountinfo").step_or("read the mount table", "mount /proc")?;
        Ok(Known { mount_table, mount_changes: 0, profiles: Vec::new() })
    }

    fn refresh(
        &mut self,
        lists: &Arc<ProfileLists>,
    ) -> Result<(Arc<Habits>, Arc<Runtime>, u64), Error> {
        if poll(&mut [PollFd::new(&self.mount_table, PollFlags::PRI)], Some(&Timespec::default()))
            != Ok(0)
        {
            self.mount_changes += 1;
            self.profiles.clear();
        }
        let known = self
            .profiles
            .iter()
            .position(|(habits, _)| habits.lists == *lists)
            .map(|index| self.profiles.remove(index));
        let (habits, runtime) = match known {
            Some((habits, runtime)) if runtime.is_current(lists) => (habits, runtime),
            Some((habits, _)) => (habits, Arc::new(Runtime::find(lists)?)),
            None => (Arc::new(Habits::new(lists.clone())), Arc::new(Runtime::find(lists)?)),
        };
        self.profiles.insert(0, (habits.clone(), runtime.clone()));
        self.profiles.truncate(MAX_PROFILES);
        Ok((habits, runtime, self.mount_changes))
    }
}

pub(super) async fn launch(shared: &Arc<Shared>, job: Job) -> Result<Running, Error> {
    let (habits, runtime, mount_changes) = lock(&shared.known).refresh(&job.plan.files.lists)?;
    let survey = if job.plan.files.denied_globs.is_empty() {
        survey(&job.plan.files, &job.place, &runtime, &Default::default())?
    } else {
        let (plan, place) = (job.plan.clone(), job.place.clone());
        tokio::task::spawn_blocking(move || {
            survey(&plan.files, &place, &runtime, &Default::default())
        })
        .await
        .step("match deniedPaths")??
    };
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
    let cwd = start_folder(&job, &spec.view)?;
    let env = environment(&job, &spec.view, &cwd);
    let run = Run {
        work: job.work.clone(),
        env,
        cwd: cwd.as_path().into(),
        terminal: job.terminal.is_some(),
    };
    // A spare, or the spawner, may have died a moment ago. The tool has not started then, so another sandbox is built.
    let running = match start(shared.pool.take(shared, &spec)?, &job, &run).await {
        Ok(running) => running,
        Err(_) => start(shared.pool.order(shared, &spec, None)?, &job, &run).await?,
    };
    Ok(Running { warnings: survey.warnings, ..running })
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
fn start_folder(job: &Job, view: &View) -> Result<PathBuf, Error> {
    let base = job.place.workspace.as_ref().map_or(Path::new(HOME), |workspace| &workspace.path);
    let cwd = job.cwd.as_ref().map_or_else(|| base.to_owned(), |cwd| base.join(cwd));
    let found = Resolver { view, scratch: None, tid: None }.resolve(&cwd, true);
    match found
        .path()
        .and_then(|path| Some(view.judge(Access::Read, path)?.violation("read", path)))
    {
        Some(violation) => Err(Error::Refused(Box::new(violation))),
        None => Ok(cwd),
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
}
