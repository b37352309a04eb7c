//! What a blocked thread of a tool was asking for. All of it is the tool's to change, so it only labels and guards.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::calls::Name;
use crate::sys::notify::Trap;
use crate::sys::status::status_field;
use crate::view::{Found, Resolver};

/// How long a thread may take to go to sleep after it has sent its request.
const SETTLE: Duration = Duration::from_millis(100);
/// How long a killed init may take to die.
const DYING: Duration = Duration::from_secs(5);
const SHORT_PATH: usize = 256;
const INTERPRETERS: [&str; 4] = ["python", "node", "perl", "ruby"];

/// The system call that a thread waiting on the tripwire is in.
pub(super) fn blocked_call(tid: u32) -> Option<Trap> {
    let started = Instant::now();
    loop {
        let text = std::fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
        if text.starts_with("running") && started.elapsed() < SETTLE {
            std::thread::sleep(Duration::from_micros(20));
            continue;
        }
        let mut fields = text.split_whitespace();
        let nr = fields.next()?.parse().ok()?;
        let mut args = [0; 6];
        for arg in &mut args {
            *arg = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
        }
        return Some(Trap { tid, nr, args });
    }
}

/// Waits, within a bound, until a thread has been sent SIGKILL. The kernel does that for a whole sandbox only once
/// its init has died, and a thread that was answered before then would run on.
pub(super) fn await_kill(tid: u32) {
    let has_kill = |pending: String| {
        u64::from_str_radix(&pending, 16).is_ok_and(|mask| mask & (1 << (libc::SIGKILL - 1)) != 0)
    };
    let started = Instant::now();
    while !status_field(tid, "ShdPnd").map_or(true, has_kill) && started.elapsed() < DYING {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// A path argument as the thread gave it.
pub(super) struct Spelling {
    /// The `/proc` link of the folder that a relative path starts in.
    pub link: Option<String>,
    pub path: PathBuf,
    pub follow: bool,
}

/// Where a path starts.
pub(super) enum Base {
    At(PathBuf),
    /// The kernel spells out no path past `PATH_MAX`.
    TooDeep,
    /// A pipe, a socket, or something deleted.
    Nowhere,
}

impl Base {
    pub fn read(link: Option<&str>, resolver: Resolver) -> io::Result<Base> {
        let Some(link) = link else { return Ok(Base::At("/".into())) };
        let path = match std::fs::read_link(link) {
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => {
                return Ok(Base::TooDeep);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !link.ends_with("cwd") => {
                return Err(Errno::EBADF.into());
            }
            path => path?,
        };
        // A folder's own name may end in the kernel's mark.
        let is_deleted = path.as_os_str().as_bytes().ends_with(b" (deleted)")
            && matches!(resolver.resolve(&path, false), Found::Absent(_) | Found::Hidden { .. });
        Ok(if path.is_absolute() && !is_deleted { Base::At(path) } else { Base::Nowhere })
    }
}

/// Where a path argument leads.
pub(super) fn find(trap: &Trap, name: Name, resolver: Resolver) -> io::Result<Found> {
    let Some(Spelling { link, path, follow }) = spelling(trap, name)? else {
        return Ok(Found::Elsewhere);
    };
    Ok(match Base::read(link.as_deref(), resolver)? {
        Base::At(base) => resolver.resolve(&base.join(path), follow),
        Base::TooDeep | Base::Nowhere => Found::Elsewhere,
    })
}

/// None if the argument names no file.
pub(super) fn spelling(trap: &Trap, name: Name) -> io::Result<Option<Spelling>> {
    let (folder, path, follow) = match name {
        Name::At { folder, address, follow } => {
            match read_path(trap, address, libc::PATH_MAX as usize) {
                // To `futimesat`, a null path means the descriptor.
                Err(error) if address == 0 && error.raw_os_error() == Some(libc::EFAULT) => {
                    (folder, PathBuf::new(), follow)
                }
                path => (folder, path?, follow),
            }
        }
        Name::Socket { address, length } => {
            let length = (length as u32).saturating_sub(2).min(108) as usize;
            // An empty name begins an abstract address, which is no file.
            let path = read_path(trap, address.saturating_add(2), length)?;
            (libc::AT_FDCWD, path, trap.nr == libc::SYS_connect)
        }
        Name::Descriptor(fd) => (fd, PathBuf::new(), false),
    };
    let link = match folder {
        _ if path.is_absolute() => None,
        libc::AT_FDCWD if path == Path::new("") => return Ok(None),
        libc::AT_FDCWD => Some(format!("/proc/{}/cwd", trap.tid)),
        fd => Some(format!("/proc/{}/fd/{fd}", trap.tid)),
    };
    Ok(Some(Spelling { link, path, follow }))
}

fn read_path(trap: &Trap, address: u64, most: usize) -> io::Result<PathBuf> {
    for size in [SHORT_PATH.min(most), most] {
        let mut bytes = vec![0; size];
        let got = trap.read(address, &mut bytes)?;
        let end = memchr::memchr(0, &bytes[..got]).or((got == most).then_some(got));
        if let Some(end) = end {
            return Ok(OsStr::from_bytes(&bytes[..end]).into());
        }
    }
    Err(Errno::EFAULT.into())
}

/// The names that a thread's program goes by: its file, its title, and an interpreter's script or module.
pub(super) fn program_names(tid: u32) -> Vec<String> {
    let last = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let file = std::fs::read_link(format!("/proc/{tid}/exe")).unwrap_or_default();
    let file = last(&file.to_string_lossy());
    let mut line = [0; 1024];
    let got = std::fs::File::open(format!("/proc/{tid}/cmdline"))
        .and_then(|mut f| io::Read::read(&mut f, &mut line));
    let line = String::from_utf8_lossy(&line[..got.unwrap_or(0)]);
    let mut words = line.split('\0');
    let mut names: Vec<String> =
        words.next().and_then(|title| title.split(' ').next()).map(last).into_iter().collect();
    if INTERPRETERS.iter().any(|name| file.starts_with(name)) {
        let script = words
            .take_while(|word| !matches!(*word, "-c" | "-e" | "-p"))
            .find(|word| !word.starts_with('-'));
        names.extend(script.map(last));
    }
    names.push(file);
    names
}
