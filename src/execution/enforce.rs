//! A running sandbox's tripwire, listener and counters.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustix::event::PollFlags;

use super::buffers;
use super::network::Users;
use super::opener::Opener;
use super::run::Run;
use crate::denial::QuotaDenial;
use crate::egress::limits::DESTINATIONS;
use crate::monitor::sockets::Sockets;
use crate::monitor::{CallState, Denials, Monitor, Notification, Occupants, Response};
use crate::process::Channel;
use crate::sandbox::Spec;
use crate::sandbox::job::Event;
use crate::sandbox::message::ToInit;
use crate::sandbox::supervisor::create::Layers;
use crate::sandbox::supervisor::services::{Services, unreadable};
use crate::setup_error::{DOCTOR, Error};
use crate::survey::DeniedNames;
use crate::sync::lock;
use crate::sys::notify::{Answer, Trap};
use crate::undo::Tracking;

/// For how many ticks in a row the sockets' buffers may go uncounted before the sandbox is stopped.
const MAX_FAILED_LOOKS: u32 = 30;

pub(super) struct Enforcer<'a> {
    pub layers: &'a mut Layers,
    pub services: &'a Services,
    /// With the view that a new command starts under.
    pub spec: Arc<Spec>,
    pub occupants: Arc<Occupants>,
    /// These two are made for the first command.
    sockets: Option<Arc<Mutex<Sockets>>>,
    denied: Option<Arc<DeniedNames>>,
    users: Arc<Users>,
    tripwire_open: bool,
    listener_open: bool,
    /// The trap that init is acting on. No other is taken meanwhile, so init's channel never fills.
    emulating: Option<u64>,
    opener: Opener,
    /// The refused forks that a session's own cgroup has counted.
    forks_seen: u64,
    failed_looks: u32,
}

/// What the tripwire and the listener know of a command that starts under `spec`.
pub(super) fn call_state(
    spec: &Spec,
    scratch: &Arc<OwnedFd>,
    denials: &Arc<Denials>,
    tracking: &Tracking,
) -> Arc<CallState> {
    let (view, lists, scratch) = (spec.view.clone(), spec.matcher.clone(), scratch.clone());
    Arc::new(CallState {
        view,
        scratch,
        lists,
        denials: denials.clone(),
        tracking: tracking.clone(),
    })
}

impl<'a> Enforcer<'a> {
    pub fn new(
        layers: &'a mut Layers,
        services: &'a Services,
        spec: Arc<Spec>,
        occupants: Arc<Occupants>,
    ) -> Self {
        layers.tripwire.report_to(occupants.clone());
        Enforcer {
            layers,
            services,
            spec,
            occupants,
            sockets: None,
            denied: None,
            users: Arc::default(),
            tripwire_open: true,
            listener_open: true,
            emulating: None,
            opener: Opener::default(),
            forks_seen: 0,
            failed_looks: 0,
        }
    }

    /// Begins to monitor a command.
    pub fn admit(&mut self, run: &mut Run) {
        let (command, layers, spec) = (&run.command, &self.layers, &self.spec);
        let state = call_state(spec, &layers.scratch, &command.denials, &command.tracking);
        self.occupants.set(run.group_name(), state.clone());
        let sockets = self.sockets.get_or_insert_with(|| {
            let (egress, plan) = (self.services.egress.clone(), command.plan.network.clone());
            let sockets = Sockets::start(egress, plan, layers.init.0.clone(), self.users.report());
            Arc::new(sockets.with_broker(command.broker.clone()).into())
        });
        let mut monitor =
            Monitor::start(state, command.plan.clone(), sockets.clone(), spec.builtin);
        let globs = &command.plan.files.denied_globs;
        if spec.session && !globs.is_empty() {
            let names = self.denied.get_or_insert_with(|| DeniedNames::of(globs).into());
            layers.tripwire.deny_by_name(names);
            monitor.deny_by_name(names.clone());
        }
        (run.monitor, run.outcome.wrote_nothing) = (Some(monitor), true);
    }

    /// The tripwire and the listener, if they are to be polled.
    pub fn descriptors(&self, runs: &[Run]) -> [Option<BorrowedFd<'_>>; 2] {
        let listens = self.listener_open && self.emulating.is_none() && !self.may_yet_kill(runs);
        [
            self.tripwire_open.then(|| self.layers.tripwire.as_fd()),
            listens.then(|| self.layers.listener.as_fd()),
        ]
    }

    /// How soon to call [`Enforcer::serve`] even if none of them is ready.
    pub fn next_retry(&self) -> Option<Duration> {
        self.layers.tripwire.next_retry().filter(|_| self.tripwire_open)
    }

    /// Whether a postponed request could turn out to end a command, which must change nothing meanwhile.
    fn may_yet_kill(&self, runs: &[Run]) -> bool {
        self.next_retry().is_some() && runs.iter().any(|run| run.command.denials.kills_at_first())
    }

    /// Acts on what the poll said of [`Enforcer::descriptors`].
    pub fn serve(
        &mut self,
        [tripwire, listener]: [PollFlags; 2],
        runs: &mut [Run],
        init: &Channel,
    ) {
        if !tripwire.is_empty() || self.next_retry().is_some_and(|left| left.is_zero()) {
            self.tripwire_open = self.layers.tripwire.serve().is_ok();
        }
        if !listener.contains(PollFlags::IN) || self.may_yet_kill(runs) {
            if listener.contains(PollFlags::HUP) {
                self.listener_open = false;
                // The last process is on its way out, and init reports only once that is over.
                self.layers.counters.warm();
            }
            return;
        }
        let Ok((id, trap)) = self.layers.listener.receive() else { return };
        let run = self.occupants.of(trap.tid).map(|state| {
            let denials = &state?.denials;
            runs.iter_mut().find(|run| Arc::ptr_eq(&run.command.denials, denials))
        });
        match run {
            Ok(Some(run)) => self.handle(run, id, trap, init),
            unknown => {
                let errno = unknown.err().and_then(|it| it.raw_os_error()).unwrap_or(libc::EPERM);
                self.layers.listener.answer(id, Answer::Fail(Errno::from_raw(errno)));
            }
        }
    }

    pub fn confirm_deletes(&mut self, run: &mut Run, answer: Result<(), String>, init: &Channel) {
        run.monitor.iter_mut().for_each(|monitor| monitor.confirm_deletes(answer.clone()));
        let Some((since, traps)) = run.waiting.take() else { return };
        run.excused += since.elapsed();
        for (id, trap) in traps {
            if self.layers.listener.is_waiting(id) {
                self.handle(run, id, trap, init);
            }
        }
    }

    /// Init has made the trapped system call, with this errno.
    pub fn emulated(&mut self, errno: i32) {
        let answer = if errno == 0 { Answer::Done } else { Answer::Fail(Errno::from_raw(errno)) };
        self.emulating.take().into_iter().for_each(|id| self.layers.listener.answer(id, answer));
    }

    pub fn tick(&mut self, runs: &mut [Run]) {
        self.occupants.forget_threads();
        runs.iter_mut().rev().for_each(|run| self.check_counters(run));
        let uses_network = self.sockets.as_ref().is_some_and(|sockets| lock(sockets).is_set_up());
        let Some(limit) = self.spec.quotas.memory.filter(|_| uses_network) else { return };
        let all_stopped = || runs.iter().all(|run| run.command.denials.is_stopped());
        match buffers::exceed(&self.layers.counters, self.layers.init.0.as_fd(), limit) {
            Ok(true) => runs
                .iter_mut()
                .for_each(|run| run.kill(Some(QuotaDenial::Memory(limit).violation()))),
            Ok(false) => self.failed_looks = 0,
            // Looking fails when init has ended, or for want of a descriptor, which the next tick may have.
            Err(_) if self.failed_looks < MAX_FAILED_LOOKS || all_stopped() => {
                self.failed_looks += 1
            }
            Err(error) => {
                let error = Error::unseen("count the call's socket buffers", error, DOCTOR);
                runs.iter_mut().for_each(|run| run.fail(&error));
            }
        }
    }

    /// Once a command has ended, or what it left behind has: adds its last violations, its hosts and its usage. With
    /// `is_last`, everything in the sandbox is dead.
    pub fn settle(&mut self, run: &mut Run, is_last: bool) {
        self.check_counters(run);
        run.monitor.iter_mut().for_each(Monitor::settle);
        if is_last {
            run.command.tracking.end();
        }
        let hosts = self.sockets.as_ref().map(|sockets| {
            self.users.on_behalf_of(&run.command.denials, || match is_last {
                true => lock(sockets).close(),
                false => lock(sockets).settle(&run.reached),
            })
        });
        run.outcome.hosts = hosts.unwrap_or_default();
        let (counters, cpu_before) = match &mut run.group {
            None => (Ok(&self.layers.counters), self.layers.cpu_at_rest),
            Some(group) => {
                let before = group.cpu_before;
                (group.open(), before)
            }
        };
        let Ok((cpu, peak)) = counters.map(|it| (it.cpu(), it.peak_memory())) else { return };
        run.outcome.usage.cpu_ms = cpu.saturating_sub(cpu_before).as_micros().div_ceil(1000) as u64;
        run.outcome.usage.peak_memory_bytes = peak;
        run.group.iter_mut().for_each(|group| group.cpu_before = cpu);
    }

    fn handle(&mut self, run: &mut Run, id: u64, trap: Trap, init: &Channel) {
        let Some(monitor) = &mut run.monitor else { return };
        run.outcome.wrote_nothing = false;
        let (is_waiting, denials) = (|| self.layers.listener.is_waiting(id), &run.command.denials);
        let notification = Notification::new(trap, &is_waiting);
        let response = self.users.on_behalf_of(denials, || monitor.respond(&notification));
        if let Some((host, port)) = monitor.take_reached() {
            self.users.note(&host, denials);
            if run.group.is_some() && run.reached.len() < DESTINATIONS {
                run.reached.insert((host, port));
            }
        }
        if let Some(errno) = notification.unreadable() {
            run.fail(unreadable(errno));
        }
        match response {
            // The thread is about to be killed, and must not run on until then.
            _ if run.command.denials.is_stopped() => {}
            Response::Answer(answer) => self.layers.listener.answer(id, answer),
            // These may rest on a later look at the thread than the one that was checked.
            _ if !is_waiting() => {}
            Response::Descriptor { file, closes } => {
                self.layers.listener.answer_with(id, file.as_fd(), closes)
            }
            Response::Open(opening) => self.opener.open(id, opening, &self.layers.listener, init),
            Response::Emulate(call) => {
                self.emulating = Some(id);
                // If init is gone, the loop is about to notice.
                let _ = init.send(&ToInit::Emulate(call), &[]);
            }
            Response::Confirm(path) => {
                if run.waiting.is_none()
                    && run.command.events.send(Event::ConfirmDelete(path)).is_err()
                {
                    run.kill(None);
                }
                let (_, traps) = run.waiting.get_or_insert_with(|| (Instant::now(), Vec::new()));
                // A tool can kill its waiting threads and start more. Sweeping only a full list keeps this linear.
                if traps.len() == traps.capacity() {
                    traps.retain(|&(id, _)| self.layers.listener.is_waiting(id));
                    traps.reserve(traps.len());
                }
                traps.push((id, trap));
            }
        }
    }

    /// The kernel kills one process for want of memory, and Paddock ends the rest of its command. A refused fork ends
    /// nothing.
    fn check_counters(&mut self, run: &mut Run) {
        let (whole, shared, own) =
            (&self.layers.counters, self.spec.quotas, run.command.plan.quotas);
        let in_session = run.group.is_some();
        let Ok(counters) = run.group.as_mut().map_or(Ok(whole), |group| group.open()) else {
            return;
        };
        let starved = counters.starvation_under(&[(counters, own.memory), (whole, shared.memory)]);
        if own.processes.is_some() {
            let (refused, mut new) = (counters.refused_forks(), 0);
            // From Linux 6.11, cgroup v2 counts a refusal in the group whose limit it was.
            if in_session && !run.is_reported {
                let all = whole.refused_forks();
                new = all.saturating_sub(std::mem::replace(&mut self.forks_seen, all));
            }
            let new = new.max(refused.saturating_sub(run.forks_reported));
            let limits = [(counters, own.processes), (whole, shared.processes)].into_iter();
            let mut reached =
                limits.filter_map(|it| it.1.filter(|&n| it.0.has_reached_processes(n)));
            if let Some(limit) = (new > 0).then(|| reached.next()).flatten() {
                run.command.denials.report(QuotaDenial::Processes { limit, refused: new });
                run.forks_reported = refused;
            }
        }
        match starved {
            Some(Error::Refused(violation)) => run.kill(Some((*violation).into())),
            Some(error) => run.fail(error),
            None => {}
        }
        run.group.iter_mut().filter(|_| run.is_reported).for_each(|group| group.close());
    }
}
