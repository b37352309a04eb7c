//! System calls that no tool may make. Each is refused on its registers alone, so there is no race to win.

use libc::*;
use nix::errno::Errno;

use super::calls::{Test, Trapped};
use crate::protocol::{Rule, Violation};
use crate::sys::notify::Trap;

const MOUNTS: &str = "tools cannot mount; grant the path in the policy instead";
const NAMESPACES: &str =
    "tools cannot make or enter namespaces; turn off the program's own sandbox";
const TRACING: &str =
    "tools cannot trace or read other processes; run the debugger outside the sandbox";
const MACHINE: &str =
    "tools cannot reach the kernel's or the machine's own state, whatever the policy";

const ALWAYS: &[(i64, &str, &str)] = &[
    (SYS_mount, "mount", MOUNTS),
    (SYS_umount2, "umount2", MOUNTS),
    (SYS_pivot_root, "pivot_root", MOUNTS),
    (SYS_chroot, "chroot", MOUNTS),
    (SYS_fsopen, "fsopen", MOUNTS),
    (SYS_fsconfig, "fsconfig", MOUNTS),
    (SYS_fsmount, "fsmount", MOUNTS),
    (SYS_fspick, "fspick", MOUNTS),
    (SYS_open_tree, "open_tree", MOUNTS),
    (SYS_move_mount, "move_mount", MOUNTS),
    (SYS_mount_setattr, "mount_setattr", MOUNTS),
    (SYS_setns, "setns", NAMESPACES),
    (SYS_ptrace, "ptrace", TRACING),
    (SYS_process_vm_readv, "process_vm_readv", TRACING),
    (SYS_process_vm_writev, "process_vm_writev", TRACING),
    (SYS_pidfd_getfd, "pidfd_getfd", TRACING),
    (SYS_perf_event_open, "perf_event_open", TRACING),
    (SYS_bpf, "bpf", MACHINE),
    (SYS_add_key, "add_key", MACHINE),
    (SYS_request_key, "request_key", MACHINE),
    (SYS_keyctl, "keyctl", MACHINE),
    (SYS_init_module, "init_module", MACHINE),
    (SYS_finit_module, "finit_module", MACHINE),
    (SYS_delete_module, "delete_module", MACHINE),
    (SYS_kexec_load, "kexec_load", MACHINE),
    (SYS_reboot, "reboot", MACHINE),
    (SYS_swapon, "swapon", MACHINE),
    (SYS_swapoff, "swapoff", MACHINE),
    (SYS_syslog, "syslog", MACHINE),
    (SYS_acct, "acct", MACHINE),
    (SYS_settimeofday, "settimeofday", MACHINE),
    (SYS_clock_settime, "clock_settime", MACHINE),
    (SYS_sethostname, "sethostname", MACHINE),
    (SYS_setdomainname, "setdomainname", MACHINE),
    (SYS_open_by_handle_at, "open_by_handle_at", MACHINE),
];

const NEW_NAMESPACE: i32 = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET;
/// Only `unshare` takes it: in `clone` this bit belongs to the exit signal.
const NEW_TIME: i32 = 0x80;
/// The old way to ask for a packet socket.
const PACKET: i32 = 10;

pub(super) fn trapped() -> Vec<Trapped> {
    let not_unix = vec![Test::IsNot(0, AF_UNIX as u32)];
    let mut calls = vec![
        (SYS_clone, vec![Test::HasAny(0, NEW_NAMESPACE as u32)]),
        (SYS_unshare, vec![Test::HasAny(0, (NEW_NAMESPACE | NEW_TIME) as u32)]),
        (SYS_socket, not_unix.clone()),
        (SYS_socketpair, not_unix),
    ];
    calls.extend(ALWAYS.iter().map(|&(nr, ..)| (nr, vec![])));
    calls
}

/// The errno of a trapped call that must not run, and its violation unless programs merely probe for it.
#[allow(non_upper_case_globals, reason = "libc's names")]
pub(super) fn refusal(trap: &Trap) -> Option<(Errno, Option<Violation>)> {
    let (name, hint) = match trap.nr {
        SYS_socket => {
            return refuse_socket(
                trap.args[0] as i32,
                trap.args[1] as i32 & 0xf,
                trap.args[2] as i32,
            );
        }
        SYS_socketpair => return Some((Errno::EOPNOTSUPP, None)),
        SYS_clone => ("clone", NAMESPACES),
        SYS_unshare => ("unshare", NAMESPACES),
        nr => ALWAYS.iter().find(|call| call.0 == nr).map(|&(_, name, hint)| (name, hint))?,
    };
    let message = format!("Access denied: the system call {name} is not allowed");
    Some((Errno::EPERM, Some(Violation::new(Rule::Syscall, "call", name, message, hint))))
}

fn refuse_socket(family: i32, kind: i32, protocol: i32) -> Option<(Errno, Option<Violation>)> {
    let name = match (family, kind, protocol) {
        (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP)
        | (AF_INET | AF_INET6, SOCK_DGRAM, 0 | IPPROTO_UDP) => return None,
        (AF_NETLINK, _, NETLINK_ROUTE) => return None,
        (AF_PACKET, ..) | (AF_INET, PACKET, _) => "packet socket",
        (AF_INET | AF_INET6, SOCK_RAW, _) => "raw socket",
        (AF_INET | AF_INET6, SOCK_DGRAM, IPPROTO_ICMP | IPPROTO_ICMPV6) => "ICMP socket",
        // It would reach the hypervisor: no network namespace holds it in.
        (AF_VSOCK, ..) => "vsock socket",
        (AF_INET | AF_INET6 | AF_NETLINK, ..) => return Some((Errno::EPROTONOSUPPORT, None)),
        _ => return Some((Errno::EAFNOSUPPORT, None)),
    };
    let message = format!(
        "Access denied: opening a socket other than TCP, UDP or Unix ({name}) is not allowed"
    );
    let hint = "no policy allows it; test a host with a TCP client such as curl";
    Some((
        Errno::EPERM,
        Some(Violation::new(Rule::NetworkRawSocket, "socket", name, message, hint)),
    ))
}

/// For a tool that the filter killed with SIGSYS.
pub fn foreign_abi() -> Violation {
    let message = "Access denied: system calls of another architecture, such as a 32-bit program's, are not allowed";
    Violation::new(
        Rule::Syscall,
        "call",
        "foreign ABI",
        message,
        "use a build for this machine's own architecture",
    )
}
