//! Starting, reloading and stopping.

use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::io::Interest;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::calls::Calls;
use super::chores::Chores;
use super::queue::{Capacity, Queue};
use super::{Error, Supervisor, connection, listener};
use crate::audit::{Audit, PolicyCause};
use crate::policy::{Policy, Setup, Who, Widening};
use crate::protocol::{DEFAULT_POLICY, PRIVATE_DIR};
use crate::sandbox::Sandboxes;
use crate::state::State;
use crate::sync::lock;
use crate::sys::readiness;

/// How long a shutdown waits for cancelled calls to end.
const CALLS_GRACE: Duration = Duration::from_secs(20);
/// How long it then waits for clients to read their results.
const CLIENTS_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for a descriptor to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What `paddockd serve` was started with.
#[derive(Clone, Debug)]
pub struct Options {
    /// None: the default file, or the standard profile if there is none.
    pub config: Option<PathBuf>,
    pub socket: PathBuf,
    pub state_dir: PathBuf,
    /// Serve the parent process alone: say `ready` on stdout, and stop when stdin closes.
    pub private: bool,
    pub widening: Widening,
}

/// Serves until SIGTERM or SIGINT. Call it while the process has one thread.
pub fn serve(mut options: Options) -> Result<(), Error> {
    for path in [&mut options.socket, &mut options.state_dir] {
        *path =
            std::path::absolute(&path).map_err(|error| Error::System("locate a path", error))?;
    }
    let policy = load(&options)?;
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))
        .map_err(|errno| Error::System("raise the limit on descriptors", errno.into()))?;
    listener::check_vacant(&options.socket)?;
    let state = State::open(&options.state_dir)?;
    let audit = Audit::open(state.path(), policy.settings.audit)?;
    let supervisor = Arc::new(Supervisor {
        sandboxes: start_sandboxes(&policy, options.private)?,
        state,
        audit,
        tables: Default::default(),
        metrics: Default::default(),
        allowances: Default::default(),
        approvals: Default::default(),
        calls: Calls::new(),
        queue: Queue::new(capacity(&policy)),
        policy: Mutex::new(policy),
        private: options.private,
        started: Instant::now(),
    });
    let served = run(&supervisor, options);
    if let Ok(sandboxes) = &supervisor.sandboxes {
        sandboxes.shutdown();
    }
    // A private supervisor's client waits for its exit, and should not wait for the disk as well.
    if !supervisor.private {
        supervisor.audit.flush();
    }
    served
}

fn load(options: &Options) -> Result<Arc<Policy>, Error> {
    let mut own_files = vec![options.socket.clone(), options.state_dir.clone(), PRIVATE_DIR.into()];
    let moved = std::env::var_os("PADDOCK_PRIVATE_DIR").filter(|dir| !dir.is_empty());
    own_files.extend(moved.map(PathBuf::from));
    let setup = Setup { own_files, widening: options.widening.clone() };
    Ok(Arc::new(Policy::load(options.config.as_deref(), &setup)?))
}

fn capacity(policy: &Policy) -> Capacity {
    let settings = &policy.settings.supervisor;
    let agents = policy.agents().len();
    Capacity { running: settings.max_concurrent, queued: settings.max_queued, agents }
}

/// A machine that cannot confine can still serve a policy that confines nobody.
fn start_sandboxes(
    policy: &Arc<Policy>,
    private: bool,
) -> Result<Result<Sandboxes, String>, Error> {
    let is_off = |id: &str| {
        let route = policy.route(0, Who { agent_id: Some(id), ..Who::default() });
        route.is_ok_and(|route| !route.rules.effective.confined)
    };
    match Sandboxes::start() {
        Ok(sandboxes) => {
            sandboxes.build_ahead(!private);
            Ok(Ok(sandboxes))
        }
        Err(error) if policy.agents().iter().all(|agent| is_off(&agent.id)) => {
            tracing::warn!("only mode off will work: {error}");
            Ok(Err(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

fn run(supervisor: &Arc<Supervisor>, options: Options) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("paddockd")
        .enable_all()
        .build()
        .map_err(|error| Error::System("start the runtime", error))?;
    let served = runtime.block_on(runtime.spawn(attend(supervisor.clone(), options)));
    runtime.shutdown_timeout(CLIENTS_GRACE);
    served.map_err(|panic| Error::System("serve", panic.into()))?
}

async fn attend(supervisor: Arc<Supervisor>, options: Options) -> Result<(), Error> {
    let catch = |kind| signal(kind).map_err(|error| Error::System("catch signals", error));
    let mut hangup = catch(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) =
        (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let mut orphaned = std::pin::pin!(stdin_closed(options.private)?);
    let mut chores = Chores::default();
    let port = chores.open_port(&supervisor, &supervisor.policy()).await?;
    chores.follow(&supervisor, port);
    enrol(&supervisor, &supervisor.policy());
    if !options.private {
        tokio::task::block_in_place(|| supervisor.policy().log_warnings());
    }
    note_policy(&supervisor, PolicyCause::Start, None);
    tokio::spawn(supervisor.audit.clone().maintain());
    let (socket, file) = listener::publish(&options.socket, options.private)?;
    let stopping = watch::Sender::new(false);
    let accepting =
        tokio::spawn(accept(supervisor.clone(), register(socket)?, stopping.subscribe()));
    announce(&supervisor, &options);
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = &mut orphaned => break,
            _ = hangup.recv() => reload(&supervisor, &options, &mut chores).await,
        }
    }
    tracing::info!("stopping");
    notify(&[NotifyState::Stopping]);
    drop(file);
    accepting.abort();
    stopping.send_replace(true);
    tokio::time::timeout(CALLS_GRACE, supervisor.calls.all_ended()).await.ok();
    tokio::time::timeout(CLIENTS_GRACE, stopping.closed()).await.ok();
    Ok(())
}

fn register(socket: UnixListener) -> Result<Listening, Error> {
    readiness::watch(socket, Interest::READABLE)
        .map_err(|error| Error::System("watch the socket", error))
}

fn announce(supervisor: &Supervisor, options: &Options) {
    let (socket, policy) = (options.socket.display(), supervisor.policy());
    tracing::info!("serving on {socket} with policy {}", policy.digest);
    notify(&[NotifyState::Ready]);
    if options.private {
        // A parent that cannot read this has gone, and stdin will say so.
        writeln!(io::stdout(), "ready").ok();
    }
}

/// Ends when stdin does, if `watched`.
fn stdin_closed(watched: bool) -> Result<impl Future<Output = ()>, Error> {
    let (open, closed) = oneshot::channel::<()>();
    if watched {
        let read_all = move || drop((io::copy(&mut io::stdin(), &mut io::sink()), open));
        let reader = std::thread::Builder::new().spawn(read_all);
        reader.map_err(|error| Error::System("watch stdin", error))?;
    }
    Ok(async move { if watched { drop(closed.await) } else { std::future::pending().await } })
}

type Listening = tokio::io::unix::AsyncFd<UnixListener>;

async fn accept(supervisor: Arc<Supervisor>, socket: Listening, stopping: watch::Receiver<bool>) {
    let flags = rustix::net::SocketFlags::CLOEXEC | rustix::net::SocketFlags::NONBLOCK;
    let take = |socket: &UnixListener| Ok(rustix::net::accept_with(socket, flags)?);
    let mut failing = false;
    for id in 0.. {
        let taken = socket.async_io(Interest::READABLE, take).await;
        match (std::mem::replace(&mut failing, taken.is_err()), taken) {
            (_, Ok(client)) => {
                tokio::spawn(connection::serve(
                    supervisor.clone(),
                    client.into(),
                    id,
                    stopping.clone(),
                ));
            }
            (already, Err(error)) => {
                if !already {
                    tracing::warn!("cannot accept connections, so new clients wait: {error}");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn reload(supervisor: &Arc<Supervisor>, options: &Options, chores: &mut Chores) {
    let began = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(began).collect::<Vec<_>>());
    let replaced = replace_policy(supervisor, options, chores).await;
    let error = replaced.err().map(|error| error.to_string());
    note_policy(supervisor, PolicyCause::Reload, error.as_deref());
    match error {
        None => tracing::info!("policy reloaded: {}", supervisor.policy().digest),
        Some(error) => tracing::error!("policy reload failed, so the old policy stays: {error}"),
    }
    notify(&[NotifyState::Ready]);
}

async fn replace_policy(
    supervisor: &Arc<Supervisor>,
    options: &Options,
    chores: &mut Chores,
) -> Result<(), Error> {
    let mut options = options.clone();
    // A default file that has been moved aside must not turn into the standard profile.
    if !supervisor.policy().is_fallback() {
        options.config.get_or_insert(DEFAULT_POLICY.into());
    }
    let policy = tokio::task::block_in_place(|| load(&options))?;
    let port = chores.open_port(supervisor, &policy).await?;
    tokio::task::block_in_place(|| enrol(supervisor, &policy));
    tokio::task::block_in_place(|| policy.log_warnings());
    supervisor.queue.resize(capacity(&policy));
    supervisor.audit.configure(policy.settings.audit);
    *lock(&supervisor.policy) = policy;
    chores.follow(supervisor, port);
    Ok(())
}

/// If this fails, each agent's first call tries again for itself, and is told the cause.
fn enrol(supervisor: &Supervisor, policy: &Policy) {
    let agents: Vec<&str> = policy.agents().iter().map(|agent| agent.id.as_str()).collect();
    let range = policy.settings.supervisor.uid_range.clone();
    if let Err(error) = supervisor.state.enrol(&agents, range) {
        tracing::warn!("{error}");
    }
}

/// A log that cannot be written refuses each call with the cause, so the supervisor stays to say it.
fn note_policy(supervisor: &Supervisor, cause: PolicyCause, error: Option<&str>) {
    if let Err(error) = supervisor.audit.policy(cause, &supervisor.policy().digest, error) {
        supervisor.metrics.audit_failure();
        tracing::error!("{error}");
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
