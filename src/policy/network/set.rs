//! A list of host entries, indexed so that a lookup does not grow with the list.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::address::carried;
use super::{Host, HostEntry, Name, Pattern};
use crate::policy::layer::Layer;

/// An entry and the layer that wrote it.
pub(crate) type Listed = (HostEntry, Layer);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Listed>", into = "Vec<Listed>")]
pub(crate) struct HostSet {
    entries: Vec<Listed>,
    /// These three hold positions in `entries`.
    names: HashMap<String, Vec<usize>>,
    suffixes: HashMap<String, Vec<usize>>,
    ranges: HashMap<IpNet, Vec<usize>>,
    prefix_lengths: BTreeSet<u8>,
}

impl HostSet {
    pub fn new(entries: &[HostEntry], layer: &Layer) -> HostSet {
        entries.iter().map(|entry| (entry.clone(), layer.clone())).collect::<Vec<_>>().into()
    }

    pub fn entries(&self) -> &[Listed] {
        &self.entries
    }

    /// The entries that stand for `host`, on whatever ports.
    pub fn matching(&self, host: &Host) -> Vec<&Listed> {
        match host {
            Host::Name(name) => self.covering(&Pattern::Name(name.clone())),
            Host::Address(address) => self.covering(&Pattern::Range((*address).into())),
        }
    }

    /// Like [`Self::matching`], and also through the IPv4 address that an IPv6 one carries.
    pub fn reaching(&self, host: &Host) -> Vec<&Listed> {
        let mut found = self.matching(host);
        if let Host::Address(address @ IpAddr::V6(_)) = host {
            found.extend(self.matching(&carried(*address).into()));
        }
        found
    }

    /// The entries that stand for every host of `pattern`.
    pub fn covering(&self, pattern: &Pattern) -> Vec<&Listed> {
        let above = |name: &Name| -> Vec<_> {
            name.parents().map(|parent| self.suffixes.get(parent)).collect()
        };
        let hits = match pattern {
            Pattern::Name(name) => [vec![self.names.get(name.as_str())], above(name)].concat(),
            Pattern::Beneath(name) => {
                [vec![self.suffixes.get(name.as_str())], above(name)].concat()
            }
            Pattern::Range(range) => (self.prefix_lengths.range(..=range.prefix_len()).rev())
                .map(|length| self.ranges.get(&IpNet::new(range.addr(), *length).ok()?.trunc()))
                .collect(),
        };
        hits.into_iter().flatten().flatten().map(|position| &self.entries[*position]).collect()
    }

    fn index_range(&mut self, range: IpNet, position: usize) {
        self.prefix_lengths.insert(range.prefix_len());
        self.ranges.entry(range).or_default().push(position);
    }
}

impl From<Vec<Listed>> for HostSet {
    fn from(entries: Vec<Listed>) -> HostSet {
        let mut set = HostSet::default();
        for (position, (entry, _)) in entries.iter().enumerate() {
            match &entry.pattern {
                Pattern::Name(name) => {
                    set.names.entry(name.to_string()).or_default().push(position);
                    // A tool finds `localhost` in its own hosts file, and connects by address.
                    if name.as_str() == "localhost" {
                        set.index_range(IpAddr::V4(Ipv4Addr::LOCALHOST).into(), position);
                        set.index_range(IpAddr::V6(Ipv6Addr::LOCALHOST).into(), position);
                    }
                }
                Pattern::Beneath(name) => {
                    set.suffixes.entry(name.to_string()).or_default().push(position)
                }
                Pattern::Range(range) => set.index_range(*range, position),
            }
        }
        HostSet { entries, ..set }
    }
}

impl From<HostSet> for Vec<Listed> {
    fn from(set: HostSet) -> Self {
        set.entries
    }
}
