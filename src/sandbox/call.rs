//! The keeper's loop while a call runs: the tripwire, the listener, the clock and the counters.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustix::event::PollFlags;
use tokio::sync::mpsc::UnboundedSender;

use super::keeper::{Sandbox, poll_for};
use super::mailbox::{Letter, Mailbox};
use super::message::{News, Order};
use super::{Error, Event, Exit, Outcome, Shared, Spec, buffers, probe, quota};
use crate::monitor::sockets::Sockets;
use crate::monitor::{Caller, Denials, Monitor, Ruling, Scene, file_size_violation, foreign_abi};
use crate::policy::Plan;
use crate::protocol::{Rule, Usage, Violation};
use crate::sys::notify::{Answer, Trap};
use crate::view::{Access, Refusal};

/// How often the cgroup's counters are read.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Call<'a> {
    sandbox: &'a mut Sandbox,
    spec: &'a Spec,
    plan: Arc<Plan>,
    monitor: Monitor,
    denials: Arc<Denials>,
    events: UnboundedSender<Event>,
    started: Instant,
    /// Time spent waiting for a person, and since when, with the deletes that wait.
    excused: Duration,
    waiting: Option<(Instant, Vec<(u64, Trap)>)>,
    /// The trap that init is acting on. No other is taken meanwhile, so init's channel never fills.
    errand: Option<u64>,
    forks_reported: u64,
    fault: Option<String>,
}

impl Call<'_> {
    /// Sees one call through, from its `Start` among `letters` to its outcome.
    pub fn attend(
        sandbox: &mut Sandbox,
        shared: &Shared,
        spec: &Spec,
        mailbox: &Mailbox,
        mut letters: Vec<Letter>,
    ) {
        let start = letters.iter().position(|letter| matches!(letter, Letter::Start { .. }));
        let Some(Letter::Start { plan, denials, events }) =
            start.map(|index| letters.remove(index))
        else {
            return;
        };
        let (view, habits) = (spec.view.clone(), spec.habits.clone());
        let scene = Arc::new(Scene {
            view,
            scratch: sandbox.scratch.clone(),
            habits,
            denials: denials.clone(),
        });
        sandbox.tripwire.arm(scene.clone());
        let reporter = denials.clone();
        let report = Arc::new(move |violation| reporter.record(violation));
        let sockets = Sockets::new(
            shared.egress.clone(),
            plan.network.clone(),
            sandbox.init.0.clone(),
            report,
        );
        let mut call = Call {
            monitor: Monitor::new(scene, plan.clone(), sockets, spec.builtin),
            started: Instant::now(),
            sandbox,
            spec,
            plan,
            denials,
            events,
            excused: Duration::ZERO,
            waiting: None,
            errand: None,
            forks_reported: 0,
            fault: None,
        };
        letters.into_iter().for_each(|letter| call.read(letter));
        let exit = call.run(mailbox);
        call.finish(exit);
    }

    /// Runs until nothing that the tool started is alive. There is no exit status if init was killed.
    fn run(&mut self, mailbox: &Mailbox) -> Option<Exit> {
        let (mut init_talks, mut tripwire_open, mut listener_open) = (true, true, true);
        let mut next_tick = self.started + TICK;
        loop {
            let now = Instant::now();
            if now >= next_tick {
                self.check_counters();
                self.check_buffers();
                next_tick = now + TICK;
            }
            let pause =
                self.check_clock(now).map_or(next_tick - now, |left| left.min(next_tick - now));
            let sandbox = &self.sandbox;
            let fds = [
                Some(mailbox.as_fd()),
                Some(if init_talks { sandbox.channel.as_fd() } else { sandbox.init.0.as_fd() }),
                tripwire_open.then(|| sandbox.tripwire.as_fd()),
                (listener_open && self.errand.is_none()).then(|| sandbox.listener.as_fd()),
            ];
            let [letters, init, tripwire, listener] = poll_for(fds, Some(pause));
            if !letters.is_empty() {
                mailbox.collect().into_iter().for_each(|letter| self.read(letter));
            }
            if !tripwire.is_empty() {
                tripwire_open = self.sandbox.tripwire.serve().is_ok();
            }
            if listener.contains(PollFlags::IN) {
                self.sandbox
                    .listener
                    .receive()
                    .into_iter()
                    .for_each(|(id, trap)| self.rule(id, trap));
            } else if listener.contains(PollFlags::HUP) {
                listener_open = false;
            }
            if !init.is_empty() {
                if !init_talks {
                    return None;
                }
                match self.sandbox.channel.receive().map(|(news, _)| news) {
                    Ok(News::Exited(exit)) => return Some(exit),
                    Ok(news) => self.hear(news),
                    Err(_) => init_talks = false,
                }
            }
        }
    }

    fn read(&mut self, letter: Letter) {
        match letter {
            Letter::Signal(signal) => self.order(&Order::Signal(signal)),
            Letter::ConfirmDelete(answer) => {
                self.monitor.confirm_deletes(answer);
                if let Some((since, traps)) = self.waiting.take() {
                    self.excused += since.elapsed();
                    for (id, trap) in traps {
                        if self.sandbox.listener.is_waiting(id) {
                            self.rule(id, trap);
                        }
                    }
                }
            }
            Letter::Replaced(path) => self.denials.stop(Some(self.replaced(&path))),
            Letter::Close | Letter::Start { .. } => self.denials.stop(None),
        }
    }

    fn hear(&mut self, news: News) {
        match news {
            News::ErrandDone(errno) => {
                let answer =
                    if errno == 0 { Answer::Done } else { Answer::Fail(Errno::from_raw(errno)) };
                self.errand
                    .take()
                    .into_iter()
                    .for_each(|id| self.sandbox.listener.answer(id, answer));
            }
            News::Failed(error) => self.fault = Some(error.to_string()),
            News::Ready | News::Exited(_) => {}
        }
    }

    fn order(&self, order: &Order) {
        // If init is gone, the loop is about to notice.
        let _ = self.sandbox.channel.send(order, &[]);
    }

    fn rule(&mut self, id: u64, trap: Trap) {
        let is_waiting = || self.sandbox.listener.is_waiting(id);
        let caller = Caller::new(trap, &is_waiting);
        let ruling = self.monitor.rule_on(&caller);
        if let Some(errno) = caller.unreadable() {
            self.fault.get_or_insert_with(|| probe::unreadable(errno).to_string());
            self.denials.stop(None);
        }
        match ruling {
            // The thread is about to be killed, and must not run on until then.
            _ if self.denials.is_stopped() => {}
            Ruling::Answer(answer) => self.sandbox.listener.answer(id, answer),
            // These may rest on a later look at the thread than the one that was checked.
            _ if !is_waiting() => {}
            Ruling::Errand(errand) => {
                self.errand = Some(id);
                self.order(&Order::Errand(errand));
            }
            Ruling::Confirm(path) => {
                if self.waiting.is_none() && self.events.send(Event::ConfirmDelete(path)).is_err() {
                    self.denials.stop(None);
                }
                let (_, traps) = self.waiting.get_or_insert_with(|| (Instant::now(), Vec::new()));
                // A tool can kill its waiting threads and start more. Sweeping only a full list keeps this linear.
                if traps.len() == traps.capacity() {
                    traps.retain(|&(id, _)| self.sandbox.listener.is_waiting(id));
                    traps.reserve(traps.len());
                }
                traps.push((id, trap));
            }
        }
    }

    /// Stops a call that is out of time, or says how much it has left.
    fn check_clock(&self, now: Instant) -> Option<Duration> {
        let limit = self.plan.quotas.time.filter(|_| self.waiting.is_none())?;
        let left = limit.saturating_sub((now - self.started).saturating_sub(self.excused));
        if left.is_zero() {
            self.denials.stop(Some(quota::time(limit)));
        }
        Some(left).filter(|left| !left.is_zero())
    }

    /// The kernel kills one process for want of memory, and Paddock ends the rest. A refused fork ends nothing.
    fn check_counters(&mut self) {
        let (quotas, counters) = (&self.plan.quotas, &self.sandbox.counters);
        match counters.starvation(quotas.memory) {
            Some(Error::Refused(violation)) => self.denials.stop(Some(*violation)),
            Some(error) => {
                self.fault.get_or_insert(error.to_string());
                self.denials.stop(None);
            }
            None => {}
        }
        if let Some(limit) = quotas.processes {
            let refused = counters.refused_forks();
            if refused > self.forks_reported && counters.has_reached_processes(limit) {
                self.denials.record(quota::processes(limit, refused - self.forks_reported));
                self.forks_reported = refused;
            }
        }
    }

    fn check_buffers(&self) {
        let Sandbox { counters, init, .. } = &*self.sandbox;
        // Looking fails when init has ended, or for want of a descriptor, which the next tick may have.
        if let Some(limit) = self.plan.quotas.memory.filter(|_| self.monitor.uses_network())
            && buffers::exceed(counters, init.0.as_fd(), limit).is_ok_and(|exceed| exceed)
        {
            self.denials.stop(Some(quota::memory(limit)));
        }
    }

    fn replaced(&self, path: &Path) -> Violation {
        let refusal = self
            .spec
            .view
            .judge(Access::Write, path)
            .filter(|refusal| *refusal != Refusal::Outside);
        let rule = refusal
            .map_or(Rule::FilesystemDenied, |refusal| refusal.violation("replace", path).rule);
        let target = path.to_string_lossy();
        let message =
            format!("Call stopped: the protected path {target} was replaced while it ran");
        Violation::new(
            rule,
            "replace",
            &*target,
            message,
            "call again, and leave that file alone while the call runs",
        )
    }

    fn finish(mut self, exit: Option<Exit>) {
        let wall = self.started.elapsed();
        self.check_counters();
        if exit.is_none() && !self.denials.is_stopped() {
            self.fault.get_or_insert_with(|| "the sandbox's init was killed; call again".into());
        }
        if exit == Some(Exit::Signal(libc::SIGSYS)) {
            self.denials.record(foreign_abi());
        }
        let hosts = self.monitor.finish();
        let (mut stopped_by, mut violations) = self.denials.take();
        // A shell gives its child's fatal signal as 128 and the number.
        let too_large = [Exit::Signal(libc::SIGXFSZ), Exit::Code(128 + libc::SIGXFSZ)];
        if let Some(limit) = self
            .plan
            .quotas
            .file_size
            .filter(|_| exit.is_some_and(|exit| too_large.contains(&exit)))
        {
            if exit == Some(too_large[0])
                && violations.iter().all(|violation| violation.rule != Rule::MaxFileSize)
            {
                violations.push(file_size_violation(None, limit));
            }
            stopped_by = stopped_by.or_else(|| {
                violations.iter().rfind(|violation| violation.rule == Rule::MaxFileSize).cloned()
            });
        }
        let counters = &self.sandbox.counters;
        let cpu_ms =
            counters.cpu().saturating_sub(self.sandbox.cpu_at_rest).as_micros().div_ceil(1000)
                as u64;
        let usage = Usage {
            wall_ms: wall.as_micros().div_ceil(1000) as u64,
            cpu_ms,
            peak_memory_bytes: counters.peak_memory(),
        };
        let exit = exit.unwrap_or(Exit::Signal(libc::SIGKILL));
        // Nobody is listening if the call was abandoned.
        let _ = self.events.send(Event::Finished(Outcome {
            exit,
            stopped_by,
            violations,
            hosts,
            usage,
            fault: self.fault,
        }));
    }
}
