//! The steps by which a worker gives up what it does not need. Take them in order, while the process has one thread.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use rustix::thread::CapabilitySet;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

use super::privileges;
use crate::policy::WORKER_ID;
use crate::sys::fork;

/// For a container whose user namespace does not map [`WORKER_ID`].
const NOBODY: u32 = 65_534;

/// A step that failed, after which the worker must not run.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}; run `paddockd doctor`")]
pub struct Error {
    step: &'static str,
    cause: Cause,
}

pub type Cause = Box<dyn std::error::Error>;

/// System calls that are allowed only with certain arguments.
pub type Conditional = Vec<(i64, Vec<SeccompRule>)>;

/// Names the step in its error.
pub fn step(step: &'static str, work: impl FnOnce() -> Result<(), Cause>) -> Result<(), Error> {
    work().map_err(|cause| Error { step, cause })
}

/// Becomes the workers' user, named `name` in `ps`, with no capability, core dump or inherited descriptor.
pub fn drop_privileges(name: &CStr) -> Result<(), Error> {
    step("drop its privileges", || {
        prctl::set_name(name)?;
        fork::close_inherited()?;
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        if privileges::can_bound() {
            privileges::bound_to(CapabilitySet::empty())?;
        }
        match privileges::become_confined_user(WORKER_ID, WORKER_ID) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                Ok(privileges::become_confined_user(NOBODY, NOBODY)?)
            }
            became => Ok(became?),
        }
    })
}

/// Leaves it the files beneath `readable`, and takes the `refused` uses of TCP.
///
/// A worker that reads no file gets no call that opens one either, so it alone can do without Landlock.
pub fn restrict_files(readable: &[PathBuf], refused: BitFlags<AccessNet>) -> Result<(), Error> {
    step("apply Landlock", || {
        let mut rules = Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V6))?
            .handle_access(refused)?
            .scope(Scope::from_all(ABI::V6))?
            .create()?;
        for folder in readable.iter().filter(|folder| folder.exists()) {
            rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, AccessFs::ReadFile))?;
        }
        match rules.restrict_self()?.ruleset {
            RulesetStatus::NotEnforced if !readable.is_empty() => {
                Err("the kernel does not have it enabled".into())
            }
            _ => Ok(()),
        }
    })
}

/// Every other system call gets ENOSYS, so that `clone3` falls back to `clone`.
pub fn restrict_calls(
    allowed: &[i64],
    conditional: impl FnOnce() -> Result<Conditional, Cause>,
) -> Result<(), Error> {
    step("apply seccomp", || {
        let mut rules: BTreeMap<_, _> = allowed.iter().map(|call| (*call, Vec::new())).collect();
        rules.extend(conditional()?);
        let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    })
}
