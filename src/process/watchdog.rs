//! The thread that starts one text worker, kills it when it hangs or is idle, and reaps it.

use std::io;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::sync::lock;

const TICK: Duration = Duration::from_secs(1);
/// A worker that has had no job for this many ticks is ended.
const IDLE_TICKS: u32 = 60;
/// One that has a job, and has not run for this many, hangs.
const STILL_TICKS: u32 = 10;

/// The hold on a worker's process. Dropping it kills the process.
pub struct Watchdog {
    state: Arc<Mutex<State>>,
    _held: mpsc::Sender<()>,
}

/// Why the watchdog killed its worker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Killed {
    Idle,
    Hung,
    TooSlow,
}

#[derive(Default)]
struct State {
    /// The processor time that the job under way has left.
    job: Option<Duration>,
    /// Ticks for which it has had no job, or has not run.
    quiet: u32,
    killed: Option<Killed>,
}

impl Watchdog {
    pub fn spawn(mut command: Command) -> io::Result<Watchdog> {
        let ((held, dropped), (report, started)) = (mpsc::channel(), mpsc::channel());
        let watchdog = Watchdog { state: Arc::default(), _held: held };
        let state = watchdog.state.clone();
        // The worker's death signal comes when the thread that started it ends, so that is this one.
        std::thread::Builder::new().name("watchdog".into()).spawn(move || {
            let spawned = command.spawn();
            // It holds the worker's end of the channel, which must close with the worker.
            drop(command);
            match spawned {
                Err(error) => drop(report.send(Err(error))),
                Ok(mut child) => {
                    report.send(Ok(())).ok();
                    watch(Pid::from_raw(child.id() as i32), &state, &dropped);
                    child.kill().and_then(|()| child.wait()).ok();
                }
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(watchdog)
    }

    /// Gives the worker `allowance` of processor time for a job. False if it has been killed.
    pub fn begin_job(&self, allowance: Duration) -> bool {
        let mut state = lock(&self.state);
        (state.job, state.quiet) = (Some(allowance), 0);
        state.killed.is_none()
    }

    /// Says why, if the worker was killed meanwhile.
    pub fn end_job(&self) -> Option<Killed> {
        let mut state = lock(&self.state);
        (state.job, state.quiet) = (None, 0);
        state.killed
    }
}

/// Returns when the worker is to be killed. Its own clock is what counts, so that a busy machine fails no job.
fn watch(worker: Pid, state: &Mutex<State>, dropped: &mpsc::Receiver<()>) {
    let mut before = Duration::ZERO;
    while dropped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let now = clock_getcpuclockid(worker).and_then(|it| it.now()).map_or(before, Into::into);
        if lock(state).tick(now.saturating_sub(before)).is_some() {
            return;
        }
        before = now;
    }
}

impl State {
    /// The worker has `run` for this long since the last tick.
    fn tick(&mut self, run: Duration) -> Option<Killed> {
        self.quiet = if self.job.is_some() && !run.is_zero() { 0 } else { self.quiet + 1 };
        self.job = self.job.map(|left| left.saturating_sub(run));
        self.killed = match self.job {
            Some(Duration::ZERO) => Some(Killed::TooSlow),
            Some(_) => (self.quiet >= STILL_TICKS).then_some(Killed::Hung),
            None => (self.quiet >= IDLE_TICKS).then_some(Killed::Idle),
        };
        self.killed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_killed_when_idle_or_still_or_out_of_time_but_not_for_a_busy_machine() {
        let end = |job, run| {
            let mut state = State { job, ..State::default() };
            (1..10_000).find_map(|ticks| Some((ticks, state.tick(run)?))).unwrap()
        };
        let minute = Some(60 * TICK);
        assert_eq!(end(None, Duration::ZERO), (IDLE_TICKS, Killed::Idle));
        assert_eq!(end(None, TICK), (IDLE_TICKS, Killed::Idle));
        assert_eq!(end(minute, Duration::ZERO), (STILL_TICKS, Killed::Hung));
        assert_eq!(end(minute, TICK), (60, Killed::TooSlow));
        assert_eq!(end(minute, TICK / 100), (6000, Killed::TooSlow));
    }
}
