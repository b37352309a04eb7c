//! A program's entry without Rust's own start-up, which reads `/proc/self/maps` only to word a stack overflow. That takes
//! about 0.3 ms. The client starts once a call, and a call waits for the first start of a worker.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags};

/// The status of a program that panicked, as Rust gives it.
const PANICKED: u8 = 101;

/// Makes `$main`, from the arguments to the exit status, the entry of a `#![no_main]` program.
#[doc(hidden)]
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(export_name = "main")]
        extern "C" fn entry(count: i32, words: *const *const ::std::ffi::c_char) -> i32 {
            // SAFETY: these are the C library's arguments to `main`.
            unsafe { $crate::sys::entry::run(count, words, $main) }
        }
    };
}

/// Runs `main` as Rust would: with descriptors 0 to 2 open, SIGPIPE ignored, and stdout flushed at the end.
///
/// # Safety
///
/// `words` has to point to `count` C strings.
pub unsafe fn run(
    count: c_int,
    words: *const *const c_char,
    main: fn(Vec<OsString>) -> u8,
) -> c_int {
    // SAFETY: the caller's promise.
    let word = |index| unsafe { CStr::from_ptr(*words.add(index)) };
    let arguments =
        (0..count as usize).map(|index| OsStr::from_bytes(word(index).to_bytes()).into());
    let arguments = arguments.collect();
    for number in 0..3 {
        // SAFETY: fcntl takes any number, and fails if it is not open.
        if unsafe { libc::fcntl(number, libc::F_GETFD) } < 0 {
            // It takes the lowest free number, which a socket would otherwise get.
            let Ok(null) = rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty()) else {
                std::process::abort()
            };
            let _ = null.into_raw_fd();
        }
    }
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let status = std::panic::catch_unwind(|| main(arguments)).unwrap_or(PANICKED);
    let _ = std::io::stdout().flush();
    status.into()
}
