//! The service log, on stderr. A reader that falls behind loses lines, and holds up nobody.

use std::io::{self, Write};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sync::lock;

/// Lines that were lost since the last one that was written whole.
static LOST: Mutex<u64> = Mutex::new(0);

/// Sends `tracing`'s events up to `level` to stderr.
pub fn init(level: tracing::Level) {
    tracing_subscriber::fmt()
        .with_writer(|| Lines)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

/// Logs one line, in a process that has no `tracing`.
pub(crate) fn line(text: impl std::fmt::Display) {
    write_line(format!("paddockd: {text}\n").as_bytes());
}

/// Each write is one line.
struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_line(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_line(line: &[u8]) {
    let mut lost = lock(&LOST);
    // The last of them may have been cut short, hence the newline.
    let note =
        || format!("\npaddockd: {lost} lines of this log were lost, as its reader fell behind\n");
    if *lost > 0 && write_without_waiting(note().as_bytes()) {
        *lost = 0;
    }
    if *lost > 0 || !write_without_waiting(line) {
        *lost += 1;
    }
}

/// Stderr is shared with other processes, so it is not made non-blocking. A pipe or a socket that is ready takes
/// `PIPE_BUF` bytes at once.
fn write_without_waiting(bytes: &[u8]) -> bool {
    let stderr = io::stderr();
    bytes.chunks(libc::PIPE_BUF).all(|piece| {
        let ready = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default()));
        ready == Ok(1) && (&stderr).write_all(piece).is_ok()
    })
}
