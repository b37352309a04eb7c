use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use paddock::policy::Plan;
use paddock::policy::plan::Layer;
use paddock::protocol::{Contact, TerminalSize, Usage, Violation};
use paddock::sandbox::{
    Access, Caller, Control, Error, Event, Exit, Explanation, Folder, HostDir, Job, Outcome, Owner,
    Place, Probe, Running, SPAWNER_COMMAND, Sandboxes, Work,
};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::check::{AutoTraits, implements, of, sendable};

fn error_type(value: Error) {
    match &value {
        Error::Refused(field0) => of(field0).is::<Box<Violation>>(),
        Error::Invalid(field0) => of(field0).is::<String>(),
        Error::Unavailable { step, cause, remedy } => {
            of(step).is::<String>();
            of(cause).is::<String>();
            of(remedy).is::<String>();
        }
    }
    implements!(Error: AutoTraits + Clone + Debug + std::error::Error + Display + Serialize + for<'de> Deserialize<'de>);
    implements!(paddock::supervisor::Error: From<Error>);
}

fn explanation_type(value: Explanation) {
    let Explanation { violation, needs_confirmation, key, layer } = &value;
    of(violation).is::<Option<Violation>>();
    of(needs_confirmation).is::<bool>();
    of(key).is::<&'static str>();
    of(layer).is::<Layer>();
    implements!(Explanation: AutoTraits + Clone + Debug);
}

fn caller_type(value: Caller) {
    let Caller { uid, gid, groups } = &value;
    of(uid).is::<u32>();
    of(gid).is::<u32>();
    of(groups).is::<Vec<u32>>();
    implements!(Caller: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn host_dir_type(value: HostDir) {
    let HostDir { named, path, owner, .. } = &value;
    of(named).is::<PathBuf>();
    of(path).is::<PathBuf>();
    of(owner).is::<Owner>();
    let _: fn(&Path, Option<&Caller>, &[PathBuf]) -> Result<HostDir, Error> = HostDir::open;
    implements!(HostDir: AutoTraits + Clone + Debug);
}

fn probe_type(value: Probe) {
    let Probe { layer, result } = &value;
    of(layer).is::<&'static str>();
    of(result).is::<Result<String, (String, String)>>();
    implements!(Probe: AutoTraits + Clone + Debug);
}

fn access_reexport(value: Access) {
    of(&value).is::<paddock::view::Access>();
}

const _: &str = SPAWNER_COMMAND;

fn sandboxes_type() {
    let _: fn() -> Result<Sandboxes, Error> = Sandboxes::start;
    let _: fn(&Sandboxes, bool) = Sandboxes::build_ahead;
    let _: fn(&Sandboxes) = Sandboxes::shutdown;
    implements!(Sandboxes: AutoTraits);
}

async fn sandboxes_launch(this: &Sandboxes, job: Job) -> Result<Running, Error> {
    sendable(Sandboxes::launch(this, job)).await
}

fn job_type(value: Job) {
    let Job { plan, place, work, cwd, terminal } = &value;
    of(plan).is::<Arc<Plan>>();
    of(place).is::<Place>();
    of(work).is::<Work>();
    of(cwd).is::<Option<PathBuf>>();
    of(terminal).is::<Option<TerminalSize>>();
    implements!(Job: AutoTraits);
}

fn place_type(value: Place) {
    let Place { uid, owner, workspace, mounts, folders } = &value;
    of(uid).is::<u32>();
    of(owner).is::<Owner>();
    of(workspace).is::<Option<HostDir>>();
    of(mounts).is::<Vec<(HostDir, PathBuf)>>();
    of(folders).is::<Vec<Folder>>();
    implements!(Place: AutoTraits + Clone);
}

fn owner_type(value: Owner) {
    let Owner { uid, gid } = &value;
    of(uid).is::<u32>();
    of(gid).is::<u32>();
    implements!(Owner: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de>);
}

fn folder_type(value: Folder) {
    let Folder { source, target, writable } = &value;
    of(source).is::<PathBuf>();
    of(target).is::<PathBuf>();
    of(writable).is::<bool>();
    implements!(Folder: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn work_type(value: Work) {
    match &value {
        Work::Command(field0) => of(field0).is::<Vec<String>>(),
        Work::Builtin => {}
    }
    implements!(Work: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de>);
}

fn running_type(value: Running) {
    let Running { stdin, stdout, stderr, events, control, ran_as_owner, warnings } = &value;
    of(stdin).is::<OwnedFd>();
    of(stdout).is::<OwnedFd>();
    of(stderr).is::<Option<OwnedFd>>();
    of(events).is::<UnboundedReceiver<Event>>();
    of(control).is::<Box<dyn Control>>();
    of(ran_as_owner).is::<bool>();
    of(warnings).is::<Vec<String>>();
    implements!(Running: Send + Sync + Unpin);
}

struct OwnControl;

impl Control for OwnControl {
    fn signal(&self, _: i32) {
        unreachable!()
    }
    fn stop(&self, _: Option<Violation>) {
        unreachable!()
    }
    fn confirm_delete(&self, _: Result<(), String>) {
        unreachable!()
    }
}

const _: Option<&dyn Control> = None;

fn event_type(value: Event) {
    match &value {
        Event::ConfirmDelete(field0) => of(field0).is::<PathBuf>(),
        Event::Finished(field0) => of(field0).is::<Outcome>(),
    }
    implements!(Event: AutoTraits + Debug);
}

fn exit_type(value: Exit) {
    match &value {
        Exit::Code(field0) => of(field0).is::<i32>(),
        Exit::Signal(field0) => of(field0).is::<i32>(),
    }
    implements!(Exit: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de>);
}

fn outcome_type(value: Outcome) {
    let Outcome { exit, stopped_by, violations, hosts, usage, fault } = &value;
    of(exit).is::<Exit>();
    of(stopped_by).is::<Option<Violation>>();
    of(violations).is::<Vec<Violation>>();
    of(hosts).is::<Vec<Contact>>();
    of(usage).is::<Usage>();
    of(fault).is::<Option<String>>();
    implements!(Outcome: AutoTraits + Debug);
}

fn functions() {
    let _: fn(&[u8], Owner) -> Option<Vec<u8>> = paddock::sandbox::nscd::answer;
    let _: fn(Duration) -> Violation = paddock::sandbox::quota::time;
    let _: fn(u64, &str) -> Violation = paddock::sandbox::quota::output;
    let _: fn(&Plan, &Place, paddock::view::Access, &Path) -> Result<Explanation, Error> =
        paddock::sandbox::explain;
    let _: fn() -> Vec<Probe> = paddock::sandbox::probe;
    let _: fn(fn() -> i32) -> ! = paddock::sandbox::spawner_main;
}
