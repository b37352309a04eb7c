use std::ffi::{CStr, CString};
use std::fmt::Debug;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use paddock::protocol::{Failure, MemoryScope, ToolArgs, Violation};
use paddock::tools::memory::{ENTRIES, Holds, Memory, Shelf};
use paddock::tools::walk::{Step, Walk};
use paddock::tools::{Reply, Request, Room};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::check::{AutoTraits, implements, of};

fn memory_memory_type(value: Memory) {
    let Memory { agent, team, shelves } = &value;
    of(agent).is::<String>();
    of(team).is::<Option<String>>();
    of(shelves).is::<Vec<Shelf>>();
    implements!(Memory: AutoTraits + Clone + Debug + Default + Serialize + for<'de> Deserialize<'de>);
}

fn memory_shelf_type(value: Shelf) {
    let Shelf { scope, path, holds } = &value;
    of(scope).is::<MemoryScope>();
    of(path).is::<PathBuf>();
    of(holds).is::<Holds>();
    implements!(Shelf: AutoTraits + Clone + Debug + Serialize + for<'de> Deserialize<'de>);
}

fn memory_holds_type(value: Holds) {
    match &value {
        Holds::Entries => {}
        Holds::Notes => {}
    }
    implements!(Holds: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de>);
}

const _: &str = ENTRIES;

fn walk_step_type(value: Step) {
    match &value {
        Step::Entry(field0, field1) => {
            of(field0).is::<CString>();
            of(field1).is::<Stat>();
        }
        Step::Left(field0) => of(field0).is::<CString>(),
    }
    implements!(Step: AutoTraits);
}

fn walk_walk_type() {
    let _: fn(OwnedFd) -> io::Result<Walk> = Walk::new;
    let _: fn(OwnedFd, usize) -> io::Result<Walk> = Walk::bounded;
    let _: for<'s> fn(&'s Walk) -> BorrowedFd<'s> = Walk::dir;
    let _: for<'s> fn(&'s Walk) -> &'s Stat = Walk::dir_stat;
    let _: fn(&Walk, &CStr) -> PathBuf = Walk::path_of;
    let _: fn(&mut Walk, &CStr) -> io::Result<()> = Walk::enter;
    let _: fn(&Walk) -> u64 = Walk::missed;
    let _: fn(&Walk) -> io::Result<()> = Walk::check_whole;
    let _: fn(&mut Walk) -> Option<Step> = Walk::step;
    implements!(Walk: AutoTraits);
}

fn call_walk_remove_tree(
    path: &Path,
    sealed: impl Fn(&Stat, &Stat) -> bool,
) -> Result<(), (PathBuf, io::Error)> {
    paddock::tools::walk::remove_tree(path, sealed)
}

fn reply_type(value: Reply) {
    match &value {
        Reply::Done(field0) => of(field0).is::<Map<String, Value>>(),
        Reply::Failed { errno, message } => {
            of(errno).is::<String>();
            of(message).is::<String>();
        }
        Reply::Invalid(field0) => of(field0).is::<String>(),
        Reply::Refused(field0) => of(field0).is::<Violation>(),
    }
    let _: fn(&[u8]) -> Option<Reply> = Reply::decode;
    let _: fn(Reply) -> (Result<Map<String, Value>, Failure>, Option<Violation>) =
        Reply::into_parts;
    implements!(Reply: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de>);
}

fn request_type(value: Request) {
    let Request { args, confined, max_output, margin, memory, room } = &value;
    of(args).is::<ToolArgs>();
    of(confined).is::<bool>();
    of(max_output).is::<Option<u64>>();
    of(margin).is::<usize>();
    of(memory).is::<Memory>();
    of(room).is::<Option<Room>>();
    of(&Request::MAX_REPLY).is::<usize>();
    let _: fn(&Request) -> serde_json::Result<Vec<u8>> = Request::encode;
    implements!(Request: AutoTraits + Clone + Debug + Serialize + for<'de> Deserialize<'de>);
}

fn room_type(value: Room) {
    let Room { limit, left, folders } = &value;
    of(limit).is::<u64>();
    of(left).is::<u64>();
    of(folders).is::<Vec<PathBuf>>();
    implements!(Room: AutoTraits + Clone + Debug + Serialize + for<'de> Deserialize<'de>);
}

fn functions() {
    let _: fn(&str, u64) -> Violation = paddock::tools::session_disk_violation;
    let _: fn() -> i32 = paddock::tools::main;
    let _: fn(&Request) -> Reply = paddock::tools::run;
}
