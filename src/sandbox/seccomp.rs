//! The seccomp filters, compiled once in the spawner.
//!
//! Three are stacked. The allowlist answers ENOSYS to whatever it does not name. A second hides the calls that only
//! the set-up may use. The third hands calls to the listener, and since an errno beats a notification, those have to
//! pass the allowlist too.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Error;
use super::allowlist::ALLOWED;
use super::error::Step;
use crate::monitor::{Test, trapped_calls};
use crate::sys::notify::install_with_listener;

const REMEDY: &str =
    "use Linux 6.1 or later with CONFIG_SECCOMP_FILTER, under no other seccomp listener";
/// Their arguments are in memory, where no filter can read them. Programs fall back to `clone` and `openat`.
const SET_UP_ONLY: [i64; 2] = [libc::SYS_clone3, libc::SYS_openat2];
/// seccompiler has no action for notification, so this one stands in for it and is rewritten.
const NOTIFY: SeccompAction = SeccompAction::Trace(0x9add);
/// Stands in for a call's file size limit, and is rewritten in the same way.
const FILE_SIZE: u64 = 0x7add_0c01_7add_0c02;

pub(super) struct Filters {
    allowlist: BpfProgram,
    hidden: BpfProgram,
    traps: BpfProgram,
}

impl Filters {
    pub fn compile() -> Result<Filters, Error> {
        let compile = || -> Result<Filters, seccompiler::BackendError> {
            let missing = SeccompAction::Errno(libc::ENOSYS as u32);
            let mut traps = BTreeMap::new();
            for (nr, cases) in trapped_calls() {
                traps.insert(nr, cases.iter().map(|tests| rule(tests)).collect::<Result<_, _>>()?);
            }
            let always =
                |calls: &[i64]| calls.iter().map(|&nr| (nr, vec![])).collect::<BTreeMap<_, _>>();
            let allowed: Vec<i64> =
                ALLOWED.iter().chain(traps.keys()).chain(&SET_UP_ONLY).copied().collect();
            // Should the supervisor die, a listener of the tool's own would come before the closed one.
            let mut hidden = always(&SET_UP_ONLY);
            let new_listener = Test::HasBits(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32);
            hidden.insert(libc::SYS_seccomp, vec![rule(&[new_listener])?]);
            Ok(Filters {
                allowlist: program(always(&allowed), missing.clone(), SeccompAction::Allow)?,
                hidden: program(hidden, SeccompAction::Allow, missing)?,
                traps: program(traps, SeccompAction::Allow, NOTIFY)?,
            })
        };
        compile().step("compile the seccomp filters")
    }

    /// The spawner installs this one, and every sandbox inherits it. It kills a process that uses a foreign ABI.
    pub fn install_allowlist(&self) -> Result<(), Error> {
        seccompiler::apply_filter(&self.allowlist).step_or("install the seccomp allowlist", REMEDY)
    }

    /// Installs the other two in a tool process, and gives the listener.
    pub fn install_traps(&self, file_size: Option<u64>) -> Result<OwnedFd, Error> {
        let halves = |value: u64| [(value >> 32) as u32, value as u32];
        let (marks, limit) = (halves(FILE_SIZE), halves(file_size.unwrap_or(u64::MAX)));
        let rewrites = [
            (NOTIFY.into(), libc::SECCOMP_RET_USER_NOTIF),
            (marks[0], limit[0]),
            (marks[1], limit[1]),
        ];
        let mut traps = self.traps.clone();
        for instruction in &mut traps {
            instruction.k = rewrites
                .iter()
                .find(|(mark, _)| *mark == instruction.k)
                .map_or(instruction.k, |to| to.1);
        }
        let listener =
            install_with_listener(&traps).step_or("install the seccomp listener", REMEDY)?;
        seccompiler::apply_filter(&self.hidden).step_or("install a seccomp filter", REMEDY)?;
        Ok(listener)
    }
}

fn program(
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    otherwise: SeccompAction,
    matched: SeccompAction,
) -> Result<BpfProgram, seccompiler::BackendError> {
    SeccompFilter::new(rules, otherwise, matched, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn rule(tests: &[Test]) -> Result<SeccompRule, seccompiler::BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    let condition = |test: &Test| match *test {
        Test::HasBits(arg, bits) => {
            SeccompCondition::new(arg, Dword, SeccompCmpOp::MaskedEq(bits.into()), bits.into())
        }
        Test::Is(arg, value) => SeccompCondition::new(arg, Dword, SeccompCmpOp::Eq, value.into()),
        Test::IsNot(arg, value) => {
            SeccompCondition::new(arg, Dword, SeccompCmpOp::Ne, value.into())
        }
        Test::NotNull(arg) => SeccompCondition::new(arg, Qword, SeccompCmpOp::Ne, 0),
        Test::PastFileSize(arg) => SeccompCondition::new(arg, Qword, SeccompCmpOp::Gt, FILE_SIZE),
    };
    SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)
}
