//! The loop of a sandbox's thread while commands run: one, confined or not, or those of a session.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::enforce::Enforcer;
use super::requests::{Request, Requests, Started};
use super::run::Run;
use super::session::Keeper;
use crate::process::Channel;
use crate::sandbox::message::{FromInit, ToInit};
use crate::sandbox::supervisor::poll::poll_for;
use crate::wire::Violation;

/// How often the cgroup's counters are read.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Attendant<'a> {
    pub init: &'a Channel,
    /// Of the process whose death ends the sandbox.
    pub pidfd: &'a OwnedFd,
    pub requests: &'a Requests,
    /// Absent in mode `off`.
    pub enforcer: Option<Enforcer<'a>>,
    /// Absent where the sandbox takes one command.
    pub session: Option<Keeper>,
    pub runs: Vec<Run>,
}

/// Sees the one command of a sandbox through to its outcome. `early` are the requests that came with it.
pub(super) fn attend_one<'a>(
    (init, pidfd, requests): (&'a Channel, &'a OwnedFd, &'a Requests),
    (command, early): (Started, Vec<Request>),
    mut enforcer: Option<Enforcer<'a>>,
) {
    let (_call, mut run) = (command.span.clone().entered(), Run::new(command, None));
    enforcer.iter_mut().for_each(|enforcer| enforcer.admit(&mut run));
    Attendant { init, pidfd, requests, enforcer, session: None, runs: vec![run] }.attend(early);
}

impl Attendant<'_> {
    /// Sees each command through to its outcome, until the sandbox's processes are gone. `early` are the requests that
    /// were taken already.
    pub fn attend(mut self, early: Vec<Request>) {
        early.into_iter().for_each(|request| self.obey(request));
        self.run();
        // What a tool sent may take a while to deliver, which is no fault of the tool's.
        for run in self.runs.iter().filter(|run| run.has_ended) {
            run.command.exited.store(true, Ordering::Release);
        }
        let reason = self.session.as_mut().map(|session| session.close(&mut self.runs));
        for run in &mut self.runs {
            self.enforcer.iter_mut().for_each(|enforcer| enforcer.settle(run, true));
            match &reason {
                _ if run.is_reported => {
                    self.session.iter().for_each(|session| session.note_hosts(run));
                    continue;
                }
                _ if run.command.denials.is_stopped() => {}
                Some(ending) => ending.apply(run),
                None if run.has_ended => {}
                None => run.fail("the sandbox's init was killed; call again"),
            }
            run.report();
        }
    }

    fn run(&mut self) {
        let (mut init_talks, mut next_tick) = (true, Instant::now() + TICK);
        loop {
            let now = Instant::now();
            let ticks = now >= next_tick;
            if ticks {
                next_tick = now + TICK;
            }
            let mut pauses = [self.check_clocks(now), None, None, None];
            match (&mut self.session, &mut self.enforcer) {
                (Some(session), Some(it)) => {
                    pauses[1] = session.keep(it, &mut self.runs, ticks, self.init)
                }
                (_, Some(enforcer)) if ticks => enforcer.tick(&mut self.runs),
                _ => {}
            }
            pauses[2] = (!self.runs.is_empty()).then(|| next_tick - now);
            pauses[3] = self.enforcer.as_ref().and_then(Enforcer::next_retry);
            let [tripwire, listener] =
                self.enforcer.as_ref().map_or([None; 2], |it| it.descriptors(&self.runs));
            let init = if init_talks { self.init.as_fd() } else { self.pidfd.as_fd() };
            let starter = self.session.as_ref().and_then(Keeper::starter);
            let fds = [Some(self.requests.as_fd()), Some(init), tripwire, listener, starter];
            let [requested, init, tripwire, listener, starter] =
                poll_for(fds, pauses.into_iter().flatten().min());
            let requests = if requested.is_empty() { Vec::new() } else { self.requests.take() };
            // A command may act before this thread is woken for it.
            if let Some((session, enforcer)) = self.session.as_mut().zip(self.enforcer.as_mut()) {
                let was_idle = self.runs.is_empty();
                session.admit(enforcer, &mut self.runs);
                if was_idle && !self.runs.is_empty() {
                    next_tick = Instant::now() + TICK;
                }
            }
            requests.into_iter().for_each(|request| self.obey(request));
            if let Some(enforcer) = &mut self.enforcer {
                enforcer.serve([tripwire, listener], &mut self.runs, self.init);
            }
            if let Some(session) = self.session.as_mut().filter(|_| !starter.is_empty()) {
                session.hear_starter(&mut self.runs);
            }
            if !init.is_empty() && (!init_talks || self.hear_init(&mut init_talks)) {
                return;
            }
        }
    }

    /// Says whether nothing that the tool started is alive.
    fn hear_init(&mut self, talks: &mut bool) -> bool {
        let runs = self.runs.iter_mut();
        match self.init.receive().map(|(message, _)| message) {
            Ok(FromInit::Exited(exit, usage, killed)) => {
                for run in runs {
                    run.end(exit);
                    run.outcome.usage = usage.unwrap_or_default();
                    run.outcome.killed_at_end = killed;
                }
                return true;
            }
            Ok(FromInit::Emulated(errno)) => {
                self.enforcer.iter_mut().for_each(|it| it.emulated(errno))
            }
            Ok(FromInit::Failed(error)) => match &self.session {
                Some(session) => session.fail(error),
                None => runs.for_each(|run| run.outcome.fault = Some(error.to_string())),
            },
            Ok(FromInit::Ready) => {}
            Err(_) => {
                *talks = false;
                self.session.iter().for_each(|session| session.fail("its init was killed"));
                // A sandbox dies with its init, but no process dies with its subreaper.
                if self.enforcer.is_none() {
                    runs.for_each(|run| run.fail("the process that watched the tool was killed"));
                }
            }
        }
        false
    }

    fn obey(&mut self, request: Request) {
        let (Request::Signal(id, _) | Request::Terminate(id, ..) | Request::ConfirmDelete(id, _)) =
            request
        else {
            return self.session.iter().for_each(|session| session.obey(&request));
        };
        let Some(index) = self.runs.iter().position(|run| run.command.id == id) else { return };
        match (request, &self.session, &mut self.enforcer) {
            (Request::Signal(_, signal), Some(session), _) => session.signal(id, signal),
            // If init is gone, the loop is about to notice.
            (Request::Signal(_, signal), ..) => _ = self.init.send(&ToInit::Signal(signal), &[]),
            (Request::Terminate(_, signal, grace), ..) => {
                self.terminate(index, signal, grace, None)
            }
            (Request::ConfirmDelete(_, answer), _, Some(it)) if !self.runs[index].is_reported => {
                it.confirm_deletes(&mut self.runs[index], answer, self.init)
            }
            _ => {}
        }
    }

    /// Asks all of a command's processes to end.
    fn terminate(&mut self, index: usize, signal: i32, grace: Duration, cause: Option<Violation>) {
        let run = &mut self.runs[index];
        let Some(end) = Instant::now().checked_add(grace).filter(|_| !grace.is_zero()) else {
            return run.kill(cause);
        };
        run.grace.get_or_insert((end, cause));
        match &self.session {
            Some(session) => session.signal_all(run, signal),
            None => _ = self.init.send(&ToInit::Terminate(signal, grace), &[]),
        }
    }

    /// Stops the commands that are out of time, and says how long the next has left.
    fn check_clocks(&mut self, now: Instant) -> Option<Duration> {
        for index in 0..self.runs.len() {
            let run = &mut self.runs[index];
            match run.time_left(now) {
                Some(Duration::ZERO) if run.grace.is_some() => run.kill(None),
                Some(Duration::ZERO) => {
                    let (grace, cause) =
                        (run.command.plan.features.kill_grace.value, run.command.overtime());
                    self.terminate(index, libc::SIGTERM, grace, cause);
                }
                _ => {}
            }
        }
        self.runs.iter().filter_map(|run| run.time_left(now)).min()
    }
}
