//! What `/proc` tells of a tool's thread. A tool can change its names, so they only label and guard.

use std::fs::File;
use std::io::{self, Read};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::fuse::Context;
use crate::sys::notify::Trap;
use crate::sys::open::ON_BEHALF;

/// How long a thread is given to go to sleep after it has sent its request, if it has a core.
const SETTLE: Duration = Duration::from_millis(5);
/// How much of a process's list of mappings is read. Long paths can make it hundreds of megabytes.
const MAX_MAPS: u64 = 8 << 20;
const INTERPRETERS: [&str; 4] = ["python", "node", "perl", "ruby"];

/// The system call that a thread waiting on the tripwire is in.
#[derive(Clone, Copy)]
pub(super) struct BlockedCall {
    pub trap: Trap,
    program_counter: u64,
}

/// The kernel shows a thread's registers only while it sleeps. A signal wakes one that waits on the tripwire, and it
/// needs a core to go back to sleep.
struct Runnable(u32);

impl BlockedCall {
    /// That of the thread that asks. The request is postponed while that is runnable.
    pub fn behind(context: &Context) -> io::Result<Option<BlockedCall>> {
        context.may_wait()?;
        BlockedCall::of_tool(context.pid).or_else(|_| context.postpone().map(|()| None))
    }

    /// For init's thread, it is the tool's `openat2`.
    fn of_tool(tid: u32) -> Result<Option<BlockedCall>, Runnable> {
        match BlockedCall::of(tid) {
            Ok(Some(BlockedCall {
                trap: Trap { nr: libc::SYS_openat2, args: [.., tool, ON_BEHALF], .. },
                ..
            })) => BlockedCall::of(tool as u32),
            call => call,
        }
    }

    fn of(tid: u32) -> Result<Option<BlockedCall>, Runnable> {
        let started = Instant::now();
        loop {
            match registers(tid) {
                Err(_) if started.elapsed() < SETTLE => sleep(Duration::from_micros(20)),
                text => return text.map(|text| BlockedCall::parse(tid, &text)),
            }
        }
    }

    /// `text` has the call's number, and then its arguments, the stack pointer and the program counter.
    fn parse(tid: u32, text: &str) -> Option<BlockedCall> {
        let mut fields = text.split_whitespace();
        let nr = fields.next()?.parse().ok()?;
        let mut values = [0; 8];
        for value in &mut values {
            *value = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
        }
        let [args @ .., _, program_counter] = values;
        Some(BlockedCall { trap: Trap { tid, nr, args }, program_counter })
    }

    /// Whether `address` lies in the file whose code made the call, which is the C library as a rule.
    pub fn is_in_calling_file(&self, address: u64) -> bool {
        let Ok(maps) = File::open(format!("/proc/{}/maps", self.trap.tid)) else { return false };
        let mut text = Vec::new();
        let _ = maps.take(MAX_MAPS).read_to_end(&mut text);
        let maps = String::from_utf8_lossy(&text);
        let file_at = |address| maps.lines().find_map(|line| mapped_file(line, address));
        file_at(address).is_some_and(|file| file_at(self.program_counter) == Some(file))
    }
}

/// Empty if they cannot be read.
fn registers(tid: u32) -> Result<String, Runnable> {
    let text = std::fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap_or_default();
    if text.starts_with("running") { Err(Runnable(tid)) } else { Ok(text) }
}

pub(super) fn is_runnable(tid: u32) -> bool {
    registers(tid).is_err()
}

/// The device and inode of a line of `maps`, if it maps a file at `address`.
fn mapped_file(line: &str, address: u64) -> Option<(&str, &str)> {
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    Some((fields.nth(2)?, fields.next()?)).filter(|it| it.1 != "0" && range.contains(&address))
}

/// Holds a thread that waits on the tripwire until its whole call is killed, a moment later. If it were answered it would
/// run on, and if it were killed first its parent would.
pub(super) fn hold(tid: u32) {
    let (tid, signal) = match BlockedCall::of_tool(tid) {
        Ok(Some(BlockedCall { trap: Trap { tid, .. }, .. })) | Err(Runnable(tid)) => {
            (tid, Signal::STOP)
        }
        Ok(None) => (tid, Signal::KILL),
    };
    // It fails only if the thread is not one that the supervisor can see.
    let _ = Pid::from_raw(tid as i32).map(|thread| kill_process(thread, signal));
}

/// The names that a thread's program goes by: its file, its title, and an interpreter's script or module.
pub(super) fn program_names(tid: u32) -> Vec<String> {
    let last = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let file = std::fs::read_link(format!("/proc/{tid}/exe")).unwrap_or_default();
    let file = last(&file.to_string_lossy());
    let mut line = [0; 1024];
    let got = File::open(format!("/proc/{tid}/cmdline")).and_then(|mut f| f.read(&mut line));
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
