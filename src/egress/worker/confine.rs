//! Giving up everything but dialling and looking names up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::egress::WORKER_ID;
use crate::process::privileges;

/// For a container whose user namespace does not map [`WORKER_ID`].
const NOBODY: u32 = 65_534;
const DESCRIPTORS: u64 = 1 << 20;

/// A step that failed, after which the worker must not run.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}; run `paddockd doctor`")]
pub struct Error {
    step: &'static str,
    cause: Box<dyn std::error::Error>,
}

type Step = Result<(), Box<dyn std::error::Error>>;

/// Call it while the process has one thread.
pub fn confine() -> Result<(), Error> {
    let failed = |step| move |cause| Error { step, cause };
    set_limits().map_err(failed("set its limits"))?;
    drop_privileges().map_err(failed("drop its privileges"))?;
    restrict_files().map_err(failed("apply Landlock"))?;
    restrict_calls().map_err(failed("apply seccomp"))
}

fn set_limits() -> Step {
    prctl::set_name(c"paddock-egress")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Raising the hard limit takes a capability that a container may lack.
    let raised = setrlimit(Resource::RLIMIT_NOFILE, DESCRIPTORS, DESCRIPTORS);
    Ok(raised.or_else(|_| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))?)
}

fn drop_privileges() -> Step {
    if privileges::can_bound() {
        privileges::bound_to(CapabilitySet::empty())?;
    }
    match privileges::become_confined_user(WORKER_ID, WORKER_ID) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            Ok(privileges::become_confined_user(NOBODY, NOBODY)?)
        }
        became => Ok(became?),
    }
}

/// Leaves what `getaddrinfo` reads. Folders are granted because its files get replaced.
fn restrict_files() -> Step {
    let resolver_folder = Path::new("/etc/resolv.conf").canonicalize().ok();
    let resolver_folder = resolver_folder.and_then(|file| file.parent().map(PathBuf::from));
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::BindTcp)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let folders = ["/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64"].map(PathBuf::from);
    for folder in folders.into_iter().chain(resolver_folder).filter(|folder| folder.exists()) {
        rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, AccessFs::ReadFile))?;
    }
    match rules.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("the kernel does not have it enabled".into()),
        _ => Ok(()),
    }
}

/// The runtime, the allocator, sockets and the resolver. The rest gets ENOSYS, so `clone3` falls back to `clone`.
#[rustfmt::skip]
const CALLS: &[i64] = {
    use libc::*;
    &[
        SYS_splice, SYS_recvfrom, SYS_sendto, SYS_read, SYS_write, SYS_writev, SYS_futex, SYS_epoll_pwait,
        SYS_epoll_ctl, SYS_epoll_create1, SYS_eventfd2, SYS_ppoll, SYS_pipe2, SYS_close, SYS_fcntl,
        SYS_accept4, SYS_connect, SYS_bind, SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
        SYS_setsockopt, SYS_recvmsg, SYS_sendmsg, SYS_sendmmsg,
        SYS_openat, SYS_lseek, SYS_pread64, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_uname,
        SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise,
        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
        SYS_set_robust_list, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity, SYS_getpid, SYS_gettid,
        SYS_clock_gettime, SYS_gettimeofday, SYS_clock_nanosleep, SYS_getrandom, SYS_exit, SYS_exit_group,
        #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
        #[cfg(target_arch = "x86_64")] SYS_poll,
    ]
};

fn restrict_calls() -> Step {
    let first = |op: SeccompCmpOp, values: &[u64]| argument_in(0, op, values);
    let thread = libc::CLONE_THREAD as u64;
    let families = [libc::AF_INET, libc::AF_INET6].map(|family| family as u64);
    let mut sockets = first(SeccompCmpOp::Eq, &families)?;
    let equal = |index, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value as u64)
    };
    sockets
        .push(SeccompRule::new(vec![equal(0, libc::AF_NETLINK)?, equal(2, libc::NETLINK_ROUTE)?])?);

    let mut rules: BTreeMap<_, _> = CALLS.iter().map(|call| (*call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_socket, sockets),
        // The runtime makes a pair for signals. One of streams can be connected to nothing else.
        (
            libc::SYS_socketpair,
            argument_in(1, SeccompCmpOp::MaskedEq(0xf), &[libc::SOCK_STREAM as u64])?,
        ),
        (libc::SYS_clone, first(SeccompCmpOp::MaskedEq(thread), &[thread])?),
        (libc::SYS_prctl, first(SeccompCmpOp::Eq, &[libc::PR_SET_NAME as u64])?),
        (libc::SYS_tgkill, first(SeccompCmpOp::Eq, &[std::process::id().into()])?),
        (
            libc::SYS_ioctl,
            argument_in(1, SeccompCmpOp::Eq, &[libc::FIONBIO as _, libc::FIONREAD as _])?,
        ),
    ]);
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        rules,
        refuse,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Rules that match when the argument at `index` compares to one of `values`.
fn argument_in(
    index: u8,
    op: SeccompCmpOp,
    values: &[u64],
) -> Result<Vec<SeccompRule>, seccompiler::BackendError> {
    let condition =
        |value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op.clone(), value);
    values.iter().map(|value| SeccompRule::new(vec![condition(*value)?])).collect()
}
