//! Mode `off`: a tool runs on the host as the calling user.
//!
//! The supervisor never forks. It starts a [`keeper`], which starts the tool, passes signals on, and
//! kills whatever is left when the tool ends or its socket to the supervisor closes.

mod keeper;

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use keeper::keeper_main;

use crate::monitor::file_size_violation;
use crate::policy::plan::Quotas;
use crate::protocol::{Usage, Violation};
use crate::sandbox::{Caller, Control, Error, Event, Exit, Job, Outcome, Running, Work, quota};

/// The hidden `paddockd` subcommand that runs [`keeper_main`].
pub const KEEPER_COMMAND: &str = "__keeper";

/// What the keeper is to run. It follows the three standard descriptors on the socket, as a line.
#[derive(Serialize, Deserialize)]
struct Order {
    work: Work,
    cwd: Option<PathBuf>,
    /// `cwd` is Paddock's own choice for its own code, and is entered before privilege is dropped.
    own_cwd: bool,
    env: BTreeMap<String, String>,
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    terminal: bool,
    file_size: Option<u64>,
}

/// The keeper's last words.
#[derive(Serialize, Deserialize)]
struct Report {
    exit: Exit,
    cpu_ms: u64,
    peak_memory_bytes: u64,
}

enum Steer {
    Signal(u8),
    Stop(Option<Violation>),
}

struct Steering(UnboundedSender<Steer>);

impl Control for Steering {
    fn signal(&self, signal: i32) {
        self.0.send(Steer::Signal(signal as u8)).ok();
    }

    fn stop(&self, cause: Option<Violation>) {
        self.0.send(Steer::Stop(cause)).ok();
    }

    fn confirm_delete(&self, _: Result<(), String>) {}
}

/// Starts `job` unconfined.
pub async fn launch(job: Job, caller: &Caller) -> Result<Running, Error> {
    start(job, caller).await.map_err(|cause| Error::Unavailable {
        step: "start the tool".into(),
        cause: cause.to_string(),
        remedy: "check the supervisor's limits on descriptors and processes".into(),
    })
}

async fn start(job: Job, caller: &Caller) -> io::Result<Running> {
    let (ours, theirs) = UnixStream::pair()?;
    let (stdin, stdout, stderr) = pass_stdio(&ours, &job, caller)?;
    let keeper = tokio::process::Command::new("/proc/self/exe")
        .arg0("paddockd")
        .arg(KEEPER_COMMAND)
        .env_clear()
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()?;
    let quotas = job.plan.quotas;
    let workspace = job.place.workspace.map(|dir| dir.path);
    let order = Order {
        own_cwd: job.work == Work::Builtin && job.cwd.is_some(),
        work: job.work,
        cwd: [workspace, job.cwd].into_iter().flatten().reduce(|base, cwd| base.join(cwd)),
        env: job.plan.env.clone(),
        uid: caller.uid,
        gid: caller.gid,
        groups: caller.groups.clone(),
        terminal: job.terminal.is_some(),
        file_size: quotas.file_size,
    };
    ours.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(ours)?;
    socket.write_all((serde_json::to_string(&order)? + "\n").as_bytes()).await?;

    let (steer, steering) = unbounded_channel();
    let (finish, events) = unbounded_channel();
    tokio::spawn(async move {
        let outcome = follow(keeper, socket, steering, quotas).await;
        finish.send(Event::Finished(outcome)).ok();
    });
    let (control, warnings) = (Box::new(Steering(steer)), unenforced(&quotas));
    Ok(Running { stdin, stdout, stderr, events, control, ran_as_owner: false, warnings })
}

/// Sends the tool's ends of its stdio, and gives ours.
fn pass_stdio(
    socket: &UnixStream,
    job: &Job,
    caller: &Caller,
) -> io::Result<(OwnedFd, OwnedFd, Option<OwnedFd>)> {
    let (ours, theirs) = if let Some(size) = job.terminal {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        super::input::resize(master.as_fd(), size);
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        ((master.try_clone()?, master, None), [slave.try_clone()?, slave.try_clone()?, slave])
    } else {
        let pipe = || pipe_with(PipeFlags::CLOEXEC);
        let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
        ((input.1, output.0, Some(errors.0)), [input.0, output.1, errors.1])
    };
    for fd in [&ours.0, &ours.1].into_iter().chain(&ours.2) {
        rustix::io::ioctl_fionbio(fd, true)?;
        // Or the tool could not open /dev/stderr.
        std::os::unix::fs::fchown(fd, Some(caller.uid), None)?;
    }
    std::os::unix::fs::fchown(&theirs[0], Some(caller.uid), None)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let fds = theirs.each_ref().map(AsFd::as_fd);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(ours)
}

fn unenforced(quotas: &Quotas) -> Vec<String> {
    let limits = [
        ("maxMemory", quotas.memory),
        ("maxProcesses", quotas.processes),
        ("maxCpu", quotas.cpu_millis),
    ];
    let set: Vec<_> =
        limits.iter().filter(|limit| limit.1.is_some()).map(|limit| limit.0).collect();
    let warning =
        (!set.is_empty()).then(|| format!("mode off does not enforce {}", set.join(", ")));
    warning.into_iter().collect()
}

async fn follow(
    mut keeper: tokio::process::Child,
    mut socket: tokio::net::UnixStream,
    mut steering: UnboundedReceiver<Steer>,
    quotas: Quotas,
) -> Outcome {
    let started = Instant::now();
    let limit = quotas.time.unwrap_or(Duration::MAX);
    let mut time_is_up = std::pin::pin!(tokio::time::sleep(limit));
    let mut stopped_by = loop {
        tokio::select! {
            _ = keeper.wait() => break None,
            () = &mut time_is_up => break Some(quota::time(limit)),
            steer = steering.recv() => match steer {
                Some(Steer::Signal(signal)) => drop(socket.try_write(&[signal])),
                Some(Steer::Stop(cause)) => break cause,
                None => break None,
            },
        }
    };
    let mut report = Vec::new();
    socket.shutdown().await.ok();
    // A keeper that left a signal unread resets the connection, after its report.
    socket.read_to_end(&mut report).await.ok();
    keeper.wait().await.ok();
    let report = serde_json::from_slice::<Report>(&report).ok();
    let exit = report.as_ref().map_or(Exit::Signal(libc::SIGKILL), |report| report.exit);
    // A shell reports its child's signal as 128 plus the number.
    if [Exit::Signal(libc::SIGXFSZ), Exit::Code(128 + libc::SIGXFSZ)].contains(&exit) {
        stopped_by = stopped_by.or(quotas.file_size.map(|limit| file_size_violation(None, limit)));
    }
    Outcome {
        exit,
        violations: stopped_by.iter().cloned().collect(),
        stopped_by,
        hosts: Vec::new(),
        usage: Usage {
            wall_ms: started.elapsed().as_millis() as u64,
            cpu_ms: report.as_ref().map_or(0, |report| report.cpu_ms),
            peak_memory_bytes: report.as_ref().map_or(0, |report| report.peak_memory_bytes),
        },
        fault: report.is_none().then(|| "the process that watched the tool was killed".into()),
    }
}
