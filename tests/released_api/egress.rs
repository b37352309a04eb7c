use std::collections::BTreeSet;
use std::fmt::{Debug, Display};
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use paddock::egress::dns::{Answer, Query};
use paddock::egress::inspect::{Cleared, Inspector, Unreadable};
use paddock::egress::limits::{
    CONNECT_WAIT, CONNECTIONS, DESTINATIONS, DIAL_TIMEOUT, DRAIN, EARLY_DATA, HEAD_BYTES,
    HEAD_FIELDS, LOOKUPS, NAMES,
};
use paddock::egress::{Egress, WORKER_COMMAND, WORKER_ID};
use paddock::policy::network::Name;

use crate::check::{AutoTraits, implements, of};

fn dns_query_type() {
    let _: fn(&[u8]) -> Option<Query> = Query::read;
    let _: fn(&Query) -> Option<Name> = Query::name;
    let _: fn(&Query, Answer) -> Option<Vec<u8>> = Query::reply;
    implements!(Query: AutoTraits + Debug);
}

fn dns_answer_type(value: Answer) {
    match &value {
        Answer::Address(field0) => of(field0).is::<Ipv4Addr>(),
        Answer::NoSuchName => {}
        Answer::Failure => {}
    }
    implements!(Answer: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn inspect_unreadable_type(value: Unreadable) {
    match &value {
        Unreadable::Tls => {}
        Unreadable::Http => {}
        Unreadable::TooLarge => {}
    }
    implements!(Unreadable: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + std::error::Error + Display);
}

fn inspect_cleared_type(value: Cleared) {
    let Cleared { bytes, hosts } = &value;
    of(bytes).is::<Vec<u8>>();
    of(hosts).is::<BTreeSet<String>>();
    implements!(Cleared: AutoTraits + Debug + Default + PartialEq + Eq);
}

fn inspect_inspector_type() {
    let _: fn(&mut Inspector, &[u8]) -> Result<Cleared, Unreadable> = Inspector::push;
    let _: fn(&Inspector) -> bool = Inspector::is_done;
    implements!(Inspector: AutoTraits + Default);
}

const _: usize = CONNECTIONS;
const _: usize = NAMES;
const _: usize = DESTINATIONS;
const _: usize = HEAD_BYTES;
const _: usize = HEAD_FIELDS;
const _: usize = EARLY_DATA;
const _: usize = LOOKUPS;
const _: Duration = CONNECT_WAIT;
const _: Duration = DIAL_TIMEOUT;
const _: Duration = DRAIN;

fn egress_type() {
    let _: fn() -> io::Result<Egress> = Egress::start;
    implements!(Egress: AutoTraits);
}

const _: &str = WORKER_COMMAND;
const _: u32 = WORKER_ID;

fn functions() {
    let _: fn() -> ! = paddock::egress::worker_main;
}
