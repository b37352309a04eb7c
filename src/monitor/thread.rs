//! What `/proc` tells of a tool's thread. A tool can change its names, so they only label and guard.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::sys::notify::Trap;
use crate::sys::open::ON_BEHALF;

/// How long a thread may take to go to sleep after it has sent its request.
const SETTLE: Duration = Duration::from_millis(100);
/// How much of a process's list of mappings is read. Long paths can make it hundreds of megabytes.
const MAX_MAPS: u64 = 8 << 20;
const INTERPRETERS: [&str; 4] = ["python", "node", "perl", "ruby"];

/// The system call that a thread waiting on the tripwire is in. For init's thread, it is the tool's `openat2`.
pub(super) fn blocked_call(tid: u32) -> Option<Trap> {
    match own_call(tid)? {
        Trap { nr: libc::SYS_openat2, args: [.., tool, ON_BEHALF], .. } => own_call(tool as u32),
        trap => Some(trap),
    }
}

fn own_call(tid: u32) -> Option<Trap> {
    let (nr, [args @ .., _, _]) = registers(tid)?;
    Some(Trap { tid, nr, args })
}

/// The call's number, and then its arguments, the stack pointer and the program counter.
fn registers(tid: u32) -> Option<(i64, [u64; 8])> {
    let started = Instant::now();
    loop {
        let text = std::fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
        if text.starts_with("running") && started.elapsed() < SETTLE {
            std::thread::sleep(Duration::from_micros(20));
            continue;
        }
        let mut fields = text.split_whitespace();
        let nr = fields.next()?.parse().ok()?;
        let mut values = [0; 8];
        for value in &mut values {
            *value = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
        }
        return Some((nr, values));
    }
}

/// Whether `address` lies in the file whose code made the thread's system call, which is the C library as a rule.
pub(super) fn is_in_calling_file(tid: u32, address: u64) -> bool {
    let Some((_, [.., counter])) = registers(tid) else { return false };
    let Ok(maps) = File::open(format!("/proc/{tid}/maps")) else { return false };
    let mut text = Vec::new();
    let _ = maps.take(MAX_MAPS).read_to_end(&mut text);
    let maps = String::from_utf8_lossy(&text);
    let file_at = |address| maps.lines().find_map(|line| mapped_file(line, address));
    file_at(address).is_some_and(|file| file_at(counter) == Some(file))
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
    let (tid, signal) = blocked_call(tid).map_or((tid, Signal::KILL), |it| (it.tid, Signal::STOP));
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
