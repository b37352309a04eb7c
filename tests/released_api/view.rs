use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Debug;
use std::fs::Metadata;
use std::io;
use std::ops::Index;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use paddock::policy::plan::Layer;
use paddock::protocol::Violation;
use paddock::view::{
    Access, Entry, Found, Identity, MAX_LINKS, Node, NodeId, ROOT, RawPath, ReadOnly, Refusal,
    Resolver, Role, Source, Spot, View, Watched,
};
use rustix::fs::{FileType, ResolveFlags, Statx};
use serde::{Deserialize, Serialize};

use crate::check::{AutoTraits, implements, of};

fn access_type(value: Access) {
    match &value {
        Access::Read => {}
        Access::Write => {}
        Access::Delete => {}
    }
    let _: fn(Access) -> &'static str = Access::name;
    implements!(Access: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn refusal_type(value: Refusal) {
    match &value {
        Refusal::Outside => {}
        Refusal::Denied(field0) => of(field0).is::<Layer>(),
        Refusal::ReadOnly(field0) => of(field0).is::<ReadOnly>(),
        Refusal::Delete(field0) => of(field0).is::<String>(),
    }
    let _: fn(&Refusal) -> nix::errno::Errno = Refusal::errno;
    let _: fn(&Refusal, &str, &Path) -> Violation = Refusal::violation;
    let _: fn() -> Refusal = Refusal::never_delete;
    implements!(Refusal: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn raw_path_type(value: RawPath) {
    match &value {
        RawPath::Text(field0) => of(field0).is::<String>(),
        RawPath::Bytes(field0) => of(field0).is::<Vec<u8>>(),
    }
    let _: fn(&RawPath) -> PathBuf = RawPath::to_path;
    implements!(RawPath: AutoTraits + Serialize + for<'de> Deserialize<'de> + From<&'static Path>);
}

fn found_type(value: Found) {
    match &value {
        Found::Present(field0, field1) => {
            of(field0).is::<PathBuf>();
            of(field1).is::<Option<OwnedFd>>();
        }
        Found::Absent(field0) => of(field0).is::<PathBuf>(),
        Found::Closed(field0) => of(field0).is::<PathBuf>(),
        Found::Hidden { first, path } => {
            of(first).is::<PathBuf>();
            of(path).is::<PathBuf>();
        }
        Found::Elsewhere => {}
        Found::Unknown(field0) => of(field0).is::<rustix::io::Errno>(),
    }
    let _: for<'s> fn(&'s Found) -> Option<&'s Path> = Found::path;
    let _: fn(&Found) -> Option<FileType> = Found::kind;
    implements!(Found: AutoTraits + Debug);
}

fn resolver_type<'a>(value: Resolver<'a>) {
    let Resolver { view, scratch, tid } = &value;
    of(view).is::<&'a View>();
    of(scratch).is::<Option<BorrowedFd<'a>>>();
    of(tid).is::<Option<u32>>();
    let _: fn(&Resolver<'a>, &Path, bool) -> Found = Resolver::resolve;
    let _: fn(&Resolver<'a>, &str) -> Option<PathBuf> = Resolver::thread_link;
    let _: fn(&Resolver<'a>, &Path) -> bool = Resolver::has_parent;
    implements!(Resolver<'static>: AutoTraits + Clone + Copy);
}

fn identity_type() {
    let _: fn(&Path) -> io::Result<Identity> = Identity::at;
    implements!(Identity: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + From<&'static Statx>);
}

fn source_type(value: Source) {
    let Source { identity, kind, uid, gid, .. } = &value;
    of(identity).is::<Identity>();
    of(kind).is::<FileType>();
    of(uid).is::<u32>();
    of(gid).is::<u32>();
    let _: fn(OwnedFd) -> io::Result<Source> = Source::new;
    let _: fn(Source) -> Source = Source::whatever_its_age;
    let _: fn(Source, &Source) -> Source = Source::mounted_on;
    let _: fn(&Source) -> bool = Source::is_folder;
    implements!(Source: AutoTraits + Clone + Debug + PartialEq + AsFd);
}

const _: usize = MAX_LINKS;

fn node_id_alias(value: NodeId) {
    of(&value).is::<usize>();
}

const _: NodeId = ROOT;

fn view_type() {
    let _: fn(&View, Access, &Path) -> Option<Refusal> = View::judge;
    let _: for<'s> fn(&'s View) -> &'s [Node] = View::nodes;
    let _: for<'s> fn(&'s mut View, &Path) -> &'s mut Node = View::node;
    let _: fn(&mut View, &Path, Option<Entry>) = View::show;
    let _: fn(&mut View) = View::hide_denied_grants;
    let _: fn(&View, &Path) -> Option<Metadata> = View::on_host;
    let _: fn(&View, &Node) -> bool = View::holds_writable_grant;
    let _: for<'s> fn(&'s View, &Path) -> Spot<'s> = View::locate;
    implements!(View: AutoTraits + Clone + Debug + PartialEq + Default + Index<usize, Output = Node>);
}

fn node_type(value: Node) {
    let Node { path, parent, children, shown, invented, entry, denied, read_only, pinned, watched } =
        &value;
    of(path).is::<PathBuf>();
    of(parent).is::<NodeId>();
    of(children).is::<BTreeMap<OsString, NodeId>>();
    of(shown).is::<bool>();
    of(invented).is::<bool>();
    of(entry).is::<Option<Entry>>();
    of(denied).is::<Option<Layer>>();
    of(read_only).is::<Option<ReadOnly>>();
    of(pinned).is::<bool>();
    of(watched).is::<Option<Watched>>();
    let _: fn(&Node) -> bool = Node::is_folder;
    let _: fn(&Node) -> bool = Node::is_writable_grant;
    implements!(Node: AutoTraits + Clone + Debug + Default + PartialEq);
}

fn watched_type(value: Watched) {
    match &value {
        Watched::Absent => {}
        Watched::Holds(field0) => of(field0).is::<Identity>(),
    }
    implements!(Watched: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn entry_type(value: Entry) {
    match &value {
        Entry::Link(field0) => of(field0).is::<PathBuf>(),
        Entry::Host(field0, field1) => {
            of(field0).is::<Source>();
            of(field1).is::<Role>();
        }
        Entry::Scratch(field0) => of(field0).is::<&'static str>(),
        Entry::MadeUp { name, folder } => {
            of(name).is::<&'static str>();
            of(folder).is::<bool>();
        }
        Entry::Proc => {}
        Entry::Terminals => {}
        Entry::Skeleton => {}
        Entry::Cover(field0) => of(field0).is::<Source>(),
    }
    implements!(Entry: AutoTraits + Clone + Debug + PartialEq);
}

fn role_type(value: Role) {
    match &value {
        Role::Runtime => {}
        Role::Device => {}
        Role::Grant { writable, mapped, layer } => {
            of(writable).is::<bool>();
            of(mapped).is::<bool>();
            of(layer).is::<Layer>();
        }
        Role::Folder { writable } => of(writable).is::<bool>(),
    }
    implements!(Role: AutoTraits + Clone + Debug + PartialEq);
}

fn read_only_type(value: ReadOnly) {
    match &value {
        ReadOnly::Rule(field0) => of(field0).is::<Layer>(),
        ReadOnly::Git(field0) => of(field0).is::<Layer>(),
        ReadOnly::Runtime => {}
        ReadOnly::Memory => {}
    }
    implements!(ReadOnly: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn spot_type<'a>(value: Spot<'a>) {
    let Spot { mount, shown, node, denied, read_only } = &value;
    of(mount).is::<Option<&'a Node>>();
    of(shown).is::<&'a Node>();
    of(node).is::<Option<&'a Node>>();
    of(denied).is::<Option<&'a Layer>>();
    of(read_only).is::<Option<&'a ReadOnly>>();
    let _: fn(&Spot<'a>) -> Option<&'a Entry> = Spot::entry;
    let _: fn(&Spot<'a>) -> bool = Spot::is_private;
    let _: fn(&Spot<'a>) -> bool = Spot::is_granted;
    let _: fn(&Spot<'a>) -> bool = Spot::is_writable_grant;
    let _: fn(&Spot<'a>) -> bool = Spot::is_skeleton;
    implements!(Spot<'static>: AutoTraits + Clone + Copy + Debug);
}

fn functions() {
    let _: fn(BorrowedFd<'_>, &Path, bool, ResolveFlags) -> Result<OwnedFd, rustix::io::Errno> =
        paddock::view::open_plainly;
    let _: fn(&Path) -> bool = paddock::view::climbs;
    let _: fn(&Path) -> PathBuf = paddock::view::normalise;
}
