use std::fmt::Debug;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use paddock::egress::Egress;
use paddock::monitor::sockets::{Sockets, TRAPPED, TRAPPED_WITH_ADDRESS, UNTRAPPED_SEND};
use paddock::monitor::{
    Denials, Errand, Habits, Monitor, Ruling, Scene, Test, Tripwire, Watch, Watcher,
};
use paddock::policy::Plan;
use paddock::policy::network::NetworkPlan;
use paddock::policy::plan::ProfileLists;
use paddock::protocol::{Contact, Violation};
use paddock::sys::notify::{Answer, Trap};
use paddock::view::{NodeId, RawPath, View};
use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};

use crate::check::{AutoTraits, implements, of};

const _: &[i64] = TRAPPED;
const _: SendFlags = UNTRAPPED_SEND;
const _: &[(i64, u8)] = TRAPPED_WITH_ADDRESS;

fn sockets_sockets_type() {
    let _: fn(
        Arc<Egress>,
        Arc<NetworkPlan>,
        Arc<OwnedFd>,
        Arc<dyn Fn(Violation) + Send + Sync>,
    ) -> Sockets = Sockets::new;
    let _: fn(&mut Sockets, &Trap) -> Option<Errno> = Sockets::on_call;
    let _: fn(Sockets) -> Vec<Contact> = Sockets::finish;
    implements!(Sockets: Send + Unpin);
}

fn test_type(value: Test) {
    match &value {
        Test::HasAny(field0, field1) => {
            of(field0).is::<u8>();
            of(field1).is::<u32>();
        }
        Test::Is(field0, field1) => {
            of(field0).is::<u8>();
            of(field1).is::<u32>();
        }
        Test::IsNot(field0, field1) => {
            of(field0).is::<u8>();
            of(field1).is::<u32>();
        }
        Test::NotNull(field0) => of(field0).is::<u8>(),
        Test::PastFileSize(field0) => of(field0).is::<u8>(),
    }
    implements!(Test: AutoTraits + Clone + Copy + Debug);
}

fn denials_type() {
    let _: fn(Arc<OwnedFd>, bool) -> Denials = Denials::new;
    let _: fn(&Denials, Violation) = Denials::record;
    let _: fn(&Denials, Option<Violation>) = Denials::stop;
    let _: fn(&Denials) -> bool = Denials::is_stopped;
    let _: fn(&Denials) -> (Option<Violation>, Vec<Violation>) = Denials::take;
    implements!(Denials: AutoTraits);
}

fn habits_type(value: Habits) {
    let Habits { lists, .. } = &value;
    of(lists).is::<Arc<ProfileLists>>();
    let _: fn(Arc<ProfileLists>) -> Habits = Habits::new;
    implements!(Habits: AutoTraits);
}

fn tripwire_type() {
    let _: fn(OwnedFd, Arc<View>, Arc<Habits>) -> Tripwire = Tripwire::new;
    let _: fn(&Tripwire, Arc<Scene>) = Tripwire::arm;
    let _: fn(&mut Tripwire) -> io::Result<()> = Tripwire::serve;
    implements!(Tripwire: AutoTraits + AsFd);
}

fn watch_type() {
    implements!(Watch: AutoTraits);
}

fn watcher_type() {
    let _: fn(&Arc<Watcher>, &View, Arc<dyn Fn(&Path) + Send + Sync>) -> io::Result<Watch> =
        Watcher::watch;
    implements!(Watcher: AutoTraits + Default);
}

fn scene_type(value: Scene) {
    let Scene { view, scratch, habits, denials } = &value;
    of(view).is::<Arc<View>>();
    of(scratch).is::<Arc<OwnedFd>>();
    of(habits).is::<Arc<Habits>>();
    of(denials).is::<Arc<Denials>>();
    implements!(Scene: AutoTraits);
}

fn ruling_type(value: Ruling) {
    match &value {
        Ruling::Answer(field0) => of(field0).is::<Answer>(),
        Ruling::Confirm(field0) => of(field0).is::<PathBuf>(),
        Ruling::Errand(field0) => of(field0).is::<Errand>(),
    }
    implements!(Ruling: AutoTraits);
}

fn errand_type(value: Errand) {
    match &value {
        Errand::ChmodFolder { path, mode } => {
            of(path).is::<RawPath>();
            of(mode).is::<u32>();
        }
        Errand::Remove { private, path, folder } => {
            of(private).is::<RawPath>();
            of(path).is::<RawPath>();
            of(folder).is::<bool>();
        }
        Errand::Rename { private, from, to, flags } => {
            of(private).is::<RawPath>();
            of(from).is::<RawPath>();
            of(to).is::<RawPath>();
            of(flags).is::<u32>();
        }
    }
    implements!(Errand: AutoTraits + Serialize + for<'de> Deserialize<'de>);
}

fn monitor_type() {
    let _: fn(Arc<Scene>, Arc<Plan>, Sockets, bool) -> Monitor = Monitor::new;
    let _: fn(&mut Monitor, &Trap) -> Ruling = Monitor::rule;
    let _: fn(&mut Monitor, Result<(), String>) = Monitor::confirm_deletes;
    let _: fn(Monitor) -> Vec<Contact> = Monitor::finish;
    implements!(Monitor: Send + Unpin);
}

fn functions() {
    let _: fn() -> Vec<(i64, Vec<Test>)> = paddock::monitor::trapped_calls;
    let _: fn() -> Violation = paddock::monitor::foreign_abi;
    let _: fn(NodeId) -> PathBuf = paddock::monitor::cover_path;
    let _: fn(Option<&Path>, u64) -> Violation = paddock::monitor::file_size_violation;
}
