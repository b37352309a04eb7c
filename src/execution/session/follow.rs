//! Keeping a live sandbox's view up with the host: survey again, freeze, cover, and go on.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use super::changes::{Mounted, pins, protected};
use super::opens::Opens;
use super::reached::check_unreached;
use super::shared::{Ending, Resurvey, Shared, State};
use crate::execution::enforce::{Enforcer, call_state};
use crate::execution::run::Run;
use crate::monitor::{Monitor, added_cover_path};
use crate::process::Channel;
use crate::sandbox::Spec;
use crate::sandbox::job::Job;
use crate::sandbox::message::{Protection, ToMounter};
use crate::sandbox::supervisor::create::await_message;
use crate::sandbox::supervisor::poll::wait_for;
use crate::setup_error::{Error, Step};
use crate::view::{Node, ReadOnly, View};

/// The least pause between two surveys that no command waits for. Each new folder under a glob calls for one.
const PAUSE: Duration = Duration::from_millis(5);
/// How long system calls that are under way get to end. A delete that waits for a person never does.
const FREEZING: Duration = Duration::from_millis(250);
/// How long commands stay frozen while the host goes on changing what has to be covered.
const MAX_FROZEN: Duration = Duration::from_secs(10);

type Alarm = Arc<dyn Fn(&Path) + Send + Sync>;

pub(super) struct Follower {
    mounter: Channel,
    resurvey: Resurvey,
    alarm: Alarm,
    mounted: Mounted,
    /// Absent where no denied file can appear, or the kernel will not report opens.
    opens: Option<Opens>,
    /// When the next survey may be made for the host's sake alone.
    not_before: Instant,
    is_first: bool,
    /// The start of the first update after which nothing has been thawed.
    updating_since: Option<Instant>,
    /// System calls have had their time to end, and nothing has been thawed since.
    has_waited: bool,
}

impl Follower {
    pub fn new(spec: &Spec, mounter: Channel, resurvey: Resurvey, alarm: Alarm) -> Follower {
        let (mounted, not_before) = (Mounted::of(&spec.view), Instant::now());
        Follower {
            mounter,
            resurvey,
            alarm,
            mounted,
            opens: None,
            not_before,
            is_first: true,
            updating_since: None,
            has_waited: false,
        }
    }

    pub fn note_opens(&mut self) {
        self.opens.iter_mut().for_each(|opens| opens.read(true));
    }

    /// Brings the view up to date if processes run in it, or the command of `next` is about to. It says how soon it has
    /// to be called again.
    pub fn follow(
        &mut self,
        shared: &Shared,
        enforcer: &mut Enforcer,
        runs: &mut [Run],
        next: Option<&Arc<Job>>,
    ) -> Option<Duration> {
        let mut state = shared.state();
        let is_due = match next {
            Some(job) => {
                state.is_stale
                    || state.is_behind
                    || state.job.plan.files != job.plan.files
                    || !shared.watch.is_current()
            }
            None => state.is_stale && state.occupants > 0,
        };
        if !is_due {
            self.thaw(shared, state);
            return None;
        }
        let wait = self.not_before.saturating_duration_since(Instant::now());
        if next.is_none() && !state.is_alarmed && !wait.is_zero() {
            return Some(wait);
        }
        // Until it is done, no command starts without asking.
        (state.is_stale, state.is_alarmed, state.is_behind) = (false, false, true);
        let (job, began) = (next.unwrap_or(&state.job).clone(), Instant::now());
        drop(state);
        let updated = match began - *self.updating_since.get_or_insert(began) < MAX_FROZEN {
            true => self.update(shared, enforcer, runs, job),
            false => Err(Ending::asked(
                "the host kept changing protected files faster than they could be covered",
            )),
        };
        if let Err(ending) = updated {
            shared.end(ending);
            return Some(Duration::ZERO);
        }
        self.not_before = Instant::now() + PAUSE.max(began.elapsed());
        let state = shared.state();
        let again = state.is_stale.then_some(Duration::ZERO);
        if !state.is_alarmed {
            self.thaw(shared, state);
        }
        again
    }

    fn thaw(&mut self, shared: &Shared, mut state: MutexGuard<'_, State>) {
        (state.is_alarmed, self.updating_since, self.has_waited) = (false, None, false);
        shared.set_frozen(state, false);
    }

    fn update(
        &mut self,
        shared: &Shared,
        enforcer: &mut Enforcer,
        runs: &mut [Run],
        job: Arc<Job>,
    ) -> Result<(), Ending> {
        let failed = |error: Error| match error {
            Error::Refused(it) => Ending::violation(it.message.clone(), (*it).into()),
            error => Ending::fault(format!("its view could not follow the host: {error}")),
        };
        let (spec, mut warnings) = (self.resurvey)(&job, &shared.watch).map_err(failed)?;
        // An equal view would only hold the same files open again.
        let has_changed = spec.view != enforcer.spec.view;
        let view = &if has_changed { &spec } else { &enforcer.spec }.view.clone();
        enforcer.layers.tripwire.deny_as(view.clone());
        if let Some(path) = self.mounted.lost_folder(view) {
            return Err(Ending::asked(format!("the host removed or replaced {}", path.display())));
        }
        if view.delete_only().is_some() != self.mounted.deletes_only {
            return Err(Ending::asked("what can be protected in its grants has changed"));
        }
        warnings.extend(self.mounted.new_folder(view).map(|path| {
            let path = path.display();
            format!("{path} appeared after the session's sandbox was made; close the session to have it granted")
        }));
        if std::mem::take(&mut self.is_first) && may_gain_denials(&job, view) {
            self.opens = Opens::start().ok();
            self.mount(enforcer, view, &[]).map_err(failed)?;
        }
        // A repository that a command is still making is its own until it ends.
        let is_making = |run: &Run, node: &Node| {
            let has_made = |monitor: &Monitor| monitor.has_made(&node.path);
            matches!(node.read_only, Some(ReadOnly::Git(_)))
                && !node.is_cover()
                && run.monitor.as_ref().is_some_and(has_made)
        };
        let is_deferred = |node: &&Node| {
            !self.mounted.had_protection(&node.path) && runs.iter().any(|run| is_making(run, node))
        };
        let (mut deferred, due): (Vec<_>, Vec<_>) =
            self.mounted.lacking(view).into_iter().partition(is_deferred);
        if !due.is_empty() {
            // A host that saves a file more often than one wait takes would otherwise keep it frozen for good.
            if !std::mem::replace(&mut self.has_waited, true) {
                freeze(shared, enforcer);
            }
            let made = self.mount(enforcer, view, &due).map_err(failed)?;
            self.opens.iter_mut().for_each(|opens| opens.read(false));
            let mut late = Vec::new();
            for (node, was_missing) in made {
                match was_missing {
                    Some(true) => late.push(node),
                    Some(false) => {}
                    // It has gone since the survey, and may come back unchanged.
                    None => deferred.push(node),
                }
            }
            check_unreached(view, &late, self.opens.as_ref(), processes(shared, runs).as_deref())?;
        }
        self.mounted.update(view, &deferred);
        if has_changed || !due.is_empty() {
            let watch = enforcer.services.watcher.watch(view, self.alarm.clone());
            enforcer.layers.watch = watch.step("watch protected paths").map_err(failed)?;
        }
        let is_behind = !deferred.is_empty();
        enforcer.spec = Arc::new(Spec { view: view.clone(), ..(*enforcer.spec).clone() });
        for run in runs.iter_mut() {
            if !view.nodes().iter().any(|node| is_making(run, node)) {
                run.monitor.iter_mut().for_each(|monitor| monitor.show(view.clone()));
            }
            // The tripwire names what the new covers refuse, to a maker too.
            let (denials, tracking) = (&run.command.denials, &run.command.tracking);
            let state = call_state(&enforcer.spec, &shared.scratch, denials, tracking);
            enforcer.occupants.set(run.group_name(), state);
        }
        let mut state = shared.state();
        (state.job, state.spec, state.warnings) = (job, enforcer.spec.clone(), warnings);
        state.is_behind = is_behind;
        Ok(())
    }

    /// Protects `nodes`, and gives the mounter's answer for each.
    fn mount<'v>(
        &mut self,
        enforcer: &mut Enforcer,
        view: &View,
        nodes: &[&'v Node],
    ) -> Result<Vec<(&'v Node, Option<bool>)>, Error> {
        let files: Vec<_> = nodes.iter().filter(|node| protected(view, node).is_some()).collect();
        let protection = |node: &&&Node| {
            let number = || enforcer.occupants.add_cover(&node.path, node.is_folder());
            let cover = node.is_cover().then(|| added_cover_path(number()).as_path().into());
            Protection { target: node.path.as_path().into(), cover }
        };
        let is_observed =
            |node: &&Node| self.opens.is_some() && node.is_grant() && node.is_folder();
        let grants =
            view.nodes().iter().filter(is_observed).filter(|node| {
                nodes.is_empty() || nodes.iter().any(|other| other.path == node.path)
            });
        let request = ToMounter {
            protections: files.iter().map(protection).collect(),
            pins: pins(view, nodes).into_iter().map(|pin| (pin.0.into(), pin.1.into())).collect(),
            folders: grants.map(|node| node.path.as_path().into()).collect(),
        };
        self.mounter.send(&request, &[]).step("reach the session's mounter")?;
        await_message(&self.mounter, &mut enforcer.layers.tripwire)?;
        let (made, folders): (Result<Vec<Option<bool>>, Error>, Vec<OwnedFd>) =
            self.mounter.receive().step("hear from the session's mounter")?;
        if let Some(opens) = &mut self.opens {
            folders.iter().for_each(|folder| opens.observe(folder));
        }
        Ok(files.into_iter().copied().zip(made?).collect())
    }
}

/// Those of all commands, of one that has only just been started too. None if they cannot be listed.
fn processes(shared: &Shared, runs: &[Run]) -> Option<Vec<i32>> {
    let state = shared.state();
    let groups = runs.iter().chain(&state.started).filter_map(|run| run.group.as_ref());
    Some(groups.map(|group| group.processes().ok()).collect::<Option<Vec<_>>>()?.concat())
}

fn may_gain_denials(job: &Job, view: &View) -> bool {
    let is_watched = |node: &Node| node.denied.is_some() && node.watched.is_some();
    !job.plan.files.denied_globs.is_empty() || view.nodes().iter().any(is_watched)
}

/// A process that waits for the tripwire freezes only once it has its answer.
fn freeze(shared: &Shared, enforcer: &mut Enforcer) {
    shared.set_frozen(shared.state(), true);
    let (tripwire, began) = (&mut enforcer.layers.tripwire, Instant::now());
    while !shared.freezer.is_frozen() && began.elapsed() < FREEZING {
        let [is_ready] = wait_for([Some(tripwire.as_fd())], Some(Duration::from_micros(200)));
        if is_ready || tripwire.next_retry().is_some() {
            tripwire.serve().ok();
        }
        shared.repeat_freeze();
    }
}
