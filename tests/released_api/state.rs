use std::fmt::{Debug, Display};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use paddock::policy::Plan;
use paddock::protocol::{MemoryScope, ToolArgs, Violation};
use paddock::sandbox::{Folder, HostDir};
use paddock::state::{Error, Lease, MEMORY, SessionHold, State, Ttl, Visit};
use paddock::tools::Request;

use crate::check::{AutoTraits, implements, of, sendable};

fn ttl_type(value: Ttl) {
    let Ttl { private, team } = &value;
    of(private).is::<Option<Duration>>();
    of(team).is::<Option<Duration>>();
    let _: fn(Ttl) -> Duration = Ttl::sweep_interval;
    implements!(Ttl: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq);
}

fn lease_type() {
    let _: fn(&Lease) -> Vec<Folder> = Lease::folders;
    let _: fn(&Lease) -> Option<PathBuf> = Lease::builtin_cwd;
    let _: fn(&Lease, ToolArgs, &Plan) -> Request = Lease::request;
    implements!(Lease: AutoTraits);
}

async fn lease_overrun(this: &Lease) -> Result<Violation, Error> {
    sendable(Lease::overrun(this)).await
}

async fn lease_finish(this: &Lease) -> Result<Option<Violation>, Error> {
    sendable(Lease::finish(this)).await
}

const _: &str = MEMORY;

fn session_hold_type() {
    let _: fn(&SessionHold) -> PathBuf = SessionHold::mask_dir;
    implements!(SessionHold: AutoTraits);
}

fn visit_type<'a>(value: Visit<'a>) {
    let Visit { agent, uid, session, shared_memory, scopes, team, ttl, plan, args } = &value;
    of(agent).is::<&'a str>();
    of(uid).is::<u32>();
    of(session).is::<Option<&'a str>>();
    of(shared_memory).is::<bool>();
    of(scopes).is::<&'a [MemoryScope]>();
    of(team).is::<Option<&'a str>>();
    of(ttl).is::<Ttl>();
    of(plan).is::<&'a Plan>();
    of(args).is::<&'a ToolArgs>();
    implements!(Visit<'static>: AutoTraits + Clone + Copy);
}

fn error_type(value: Error) {
    match &value {
        Error::Refused(field0) => of(field0).is::<Box<Violation>>(),
        Error::Io { step, path, cause } => {
            of(step).is::<&'static str>();
            of(path).is::<PathBuf>();
            of(cause).is::<io::Error>();
        }
        Error::Locked(field0) => of(field0).is::<PathBuf>(),
        Error::NotOurs(field0) => of(field0).is::<PathBuf>(),
        Error::Newer { path, found } => {
            of(path).is::<PathBuf>();
            of(found).is::<u32>();
        }
        Error::Damaged { path, cause } => {
            of(path).is::<PathBuf>();
            of(cause).is::<String>();
        }
        Error::NoUid(field0) => of(field0).is::<String>(),
    }
    implements!(Error: Send + Sync + Unpin + Debug + std::error::Error + Display);
    implements!(paddock::supervisor::Error: From<Error>);
}

fn state_type() {
    let _: fn(&State, Ttl) = State::expire;
    let _: fn(&State, &str, &str, u32, Ttl) -> Result<SessionHold, Error> = State::hold_session;
    let _: fn(&State, &str, RangeInclusive<u32>) -> Result<u32, Error> = State::uid;
    let _: fn(&State, &[&str], RangeInclusive<u32>) -> Result<(), Error> = State::enrol;
    let _: fn(&Path) -> Result<State, Error> = State::open;
    let _: for<'s> fn(&'s State) -> &'s Path = State::path;
    implements!(State: AutoTraits + Clone);
}

async fn state_enter(this: &State, visit: Visit<'_>) -> Result<Lease, Error> {
    sendable(State::enter(this, visit)).await
}

fn functions() {
    let _: fn(Option<&str>) -> String = paddock::state::session_folder_name;
    let _: fn(&HostDir, Option<&str>) -> Result<HostDir, Error> = paddock::state::session_workspace;
}
