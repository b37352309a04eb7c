//! Which ioctls a tool may use.
//!
//! Neither Landlock nor a mount looks at a file system's own ioctls, which snapshot a tree without its covers, delete
//! one, and allocate past any limit. So only what is listed here reaches the kernel, and that is decided on the
//! request's number alone.

use nix::errno::Errno;
use rustix::fs::{FileType, fstatfs};

use super::caller::Caller;
use super::calls::Name;
use super::{Monitor, Ruling};
use crate::protocol::{Rule, Violation};
use crate::sys::notify::Answer;
use crate::view::Found;

const NONE: u32 = 0;
const WRITE: u32 = 1;
const READ: u32 = 2;

/// The kernel's `_IOC`, which is the same on x86_64 and aarch64.
const fn request(direction: u32, family: u8, number: u8, size: u32) -> u32 {
    direction << 30 | size << 16 | (family as u32) << 8 | number as u32
}

/// Families that no file system has: terminals and plain descriptors, sockets, epoll, namespaces and pidfds.
pub(crate) const ALLOWED_FAMILIES: [u8; 5] = [b'T', 0x89, 0x8a, 0xb7, 0xff];

/// The exceptions in those, which put input into a terminal.
pub(crate) const INJECTION: [(u32, &str); 2] =
    [(libc::TIOCSTI as u32, "TIOCSTI"), (libc::TIOCLINUX as u32, "TIOCLINUX")];

/// These reach no file but those that the tool has open, and the kernel holds a clone to the file size limit.
pub(crate) const ALLOWED_REQUESTS: &[u32] = &[
    request(WRITE, 0x94, 9, 4),          // FICLONE
    request(WRITE, 0x94, 13, 32),        // FICLONERANGE
    request(READ | WRITE, 0x94, 54, 24), // FIDEDUPERANGE
    request(READ | WRITE, b'f', 11, 32), // FS_IOC_FIEMAP
    request(NONE, 0, 2, 0),              // FIGETBSZ
    request(READ, b'f', 1, 8),           // FS_IOC_GETFLAGS
    request(WRITE, b'f', 2, 8),          // FS_IOC_SETFLAGS
    request(READ, b'X', 31, 28),         // FS_IOC_FSGETXATTR
];

/// The same, but too rare to be worth a place in the filter: the listener lets them through. All only ask.
const QUESTIONS: &[u32] = &[
    request(READ, b'v', 1, 8),            // FS_IOC_GETVERSION
    request(READ, b'f', 3, 8),            // EXT4_IOC_GETVERSION
    request(READ, 0x94, 49, 256),         // FS_IOC_GETFSLABEL
    request(READ, 0x15, 0, 17),           // FS_IOC_GETFSUUID
    request(WRITE, b'f', 21, 12),         // FS_IOC_GET_ENCRYPTION_POLICY
    request(READ | WRITE, b'f', 22, 9),   // FS_IOC_GET_ENCRYPTION_POLICY_EX
    request(READ | WRITE, b'f', 134, 4),  // FS_IOC_MEASURE_VERITY
    request(READ | WRITE, b'f', 16, 96),  // PAGEMAP_SCAN
    request(READ | WRITE, b'f', 17, 104), // PROCMAP_QUERY
    request(READ, b'X', 30, 12),          // XFS_IOC_DIOINFO
    request(READ, b'X', 100, 112),        // XFS_IOC_FSGEOMETRY_V1
    request(READ, b'X', 124, 112),        // XFS_IOC_FSGEOMETRY_V4
    request(READ, b'X', 126, 256),        // XFS_IOC_FSGEOMETRY
    request(READ, 0xf5, 12, 4),           // F2FS_IOC_GET_FEATURES
    request(READ, b'r', 0x10, 4),         // FAT_IOCTL_GET_ATTRIBUTES
    request(READ, b'R', 0, 4),            // RNDGETENTCNT
];

/// Whose ioctls the other families are, by `statfs`'s type. It only words a report.
const FILE_SYSTEMS: &[(u8, &str, &[u32])] = &[
    (0x94, "Btrfs", &[0x9123_683e]),
    (b'X', "XFS", &[0x5846_5342]),
    (0xf5, "F2FS", &[0xf2f5_2010]),
    (0xbc, "bcachefs", &[0xca45_1a4e]),
    (0x83, "ZFS", &[0x2fc1_2fc1]),
    (b'n', "NILFS", &[0x3434]),
    (0x97, "Ceph", &[0x00c3_6400]),
    (0xcf, "SMB", &[0xff53_4d42, 0xfe53_4d42]),
    (b'r', "FAT", &[0x4d44, 0x2011_bab0]),
    (b'o', "OCFS2", &[0x7461_636f]),
    (b'l', "UDF", &[0x1501_3346]),
];

const OUTSIDE: &str =
    "no policy allows it; copy files with cp --reflink, or do this outside the sandbox";

/// What a refused request is for, and what to do instead. None if it is for a device or another file system, so that
/// it would have failed anyway, as many a program's probe does.
fn purpose(family: u8, number: u8, file: &Found) -> Option<(&'static str, &'static str)> {
    if matches!((family, number), (b'X', 40..=43 | 57)) {
        return Some(("preallocation", "no policy allows it; use fallocate"));
    }
    let (Found::Present(_, Some(fd)), Some(FileType::RegularFile | FileType::Directory)) =
        (file, file.kind())
    else {
        return None;
    };
    // Many file systems share these. `FS_IOC_FSSETXATTR` picks a file's quota, and how much a write allocates.
    if matches!((family, number), (b'X', 32) | (b'f' | b'v', _)) {
        return Some(("file system", OUTSIDE));
    }
    let kind = fstatfs(fd).ok()?.f_type as u32;
    let owner = FILE_SYSTEMS.iter().find(|it| it.0 == family && it.2.contains(&kind))?;
    Some((owner.1, OUTSIDE))
}

impl Monitor {
    pub(super) fn rule_on_ioctl(&self, trap: &Caller) -> Ruling {
        let request = trap.args[1] as u32;
        let [.., family, number] = request.to_be_bytes();
        let refuse = |name: &str, message: String, hint: &str| {
            let (target, message) = (format!("ioctl({name})"), format!("Access denied: {message}"));
            self.scene.denials.record(Violation::new(Rule::Syscall, "call", target, message, hint));
            Ruling::Answer(Answer::Fail(Errno::EPERM))
        };
        if let Some((_, name)) = INJECTION.iter().find(|it| it.0 == request) {
            let hint = "tools cannot put input into a terminal, whatever the policy";
            return refuse(name, format!("the system call ioctl({name}) is not allowed"), hint);
        }
        if ALLOWED_FAMILIES.contains(&family)
            || ALLOWED_REQUESTS.iter().chain(QUESTIONS).any(|&allowed| allowed == request)
        {
            return Ruling::Answer(Answer::Continue);
        }
        let file = match self.find(trap, Name::Descriptor(trap.args[0] as i32)) {
            Ok(file) => file,
            Err(failure) => return failure,
        };
        let Some((what, hint)) = purpose(family, number, &file) else {
            return Ruling::Answer(Answer::Fail(Errno::ENOTTY));
        };
        let name = format!("{request:#010x}");
        let on = file.path().map_or("a file".into(), |path| path.to_string_lossy());
        refuse(&name, format!("the {what} ioctl {name} on {on} is not allowed"), hint)
    }
}
