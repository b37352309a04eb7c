//! Deciding one connection.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::address::within_closed_block;
use super::refusal::Refusal;
use super::set::HostSet;
use super::{
    AddressClass, Decision, Destination, Host, HostEntry, Name, Outbound, Pattern, Pins, Ports,
    Proxy, Range, WEB_PORTS,
};
use crate::policy::layer::Layer;
use crate::protocol::Violation;

/// The network rules of one call. The default allows nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPlan {
    /// The tool may listen on its own loopback.
    pub listen: bool,
    /// The policy's, then that of the request's mode. A connection has to pass each.
    pub(super) allowances: Vec<Allowance>,
    pub(super) denied: HostSet,
    pub(super) pins: Pins,
    pub(super) private_ranges: Vec<Range>,
    pub(super) proxy: Option<Proxy>,
    pub(super) no_proxy: HostSet,
}

/// `outbound` and `allowedHosts`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Allowance {
    pub outbound: Outbound,
    pub outbound_layer: Layer,
    pub hosts: HostSet,
    pub hosts_layer: Layer,
}

impl NetworkPlan {
    /// Narrows this plan by the plan of a request's `mode`. A profile that lists no hosts keeps the policy's list,
    /// so `strict` leaves exactly the policy's `allowedHosts`.
    pub fn intersect(&self, mode: &NetworkPlan) -> NetworkPlan {
        let mut plan = self.clone();
        plan.listen &= mode.listen;
        plan.denied = [self.denied.entries(), mode.denied.entries()].concat().into();
        for allowance in &mode.allowances {
            let unset = match &allowance.hosts_layer {
                Layer::Profile(name) => matches!(&**name, "standard" | "strict"),
                layer => *layer == Layer::BuiltIn,
            };
            let list = if unset && allowance.hosts.entries().is_empty() {
                &self.allowances[0]
            } else {
                allowance
            };
            plan.allowances.push(Allowance {
                outbound: allowance.outbound,
                outbound_layer: Layer::Request,
                ..list.clone()
            });
        }
        plan
    }

    /// Decides a connection as far as that is possible with no lookup. Where an unpinned name leads is for
    /// [`Self::check_address`].
    pub fn decide(&self, to: &Destination) -> Decision {
        let decision = self.decide_host(to, false);
        let (None, Host::Name(name)) = (&decision.violation, &to.host) else { return decision };
        let refusal = self.pin(name).and_then(|address| self.refuse_address(to, address, false));
        refusal.unwrap_or(decision)
    }

    /// Why the allowed destination `to` may not be reached at `address`. `own`: the machine itself has that address.
    pub fn check_address(&self, to: &Destination, address: IpAddr, own: bool) -> Option<Violation> {
        match to.host {
            Host::Name(_) => self.refuse_address(to, address.to_canonical(), own)?.violation,
            Host::Address(_) => self.decide_host(to, own).violation,
        }
    }

    /// Whether `name` is allowed on any port. No other name is ever looked up.
    pub fn may_resolve(&self, name: &Name) -> bool {
        let host = Host::Name(name.clone());
        let listed =
            || self.allowances.iter().flat_map(|allowance| allowance.hosts.matching(&host));
        let named_ports = listed().filter_map(|(entry, _)| match entry.ports {
            Ports::One(port) => Some(port),
            _ => None,
        });
        // For `:*`, one port that no denied entry names stands for all of them.
        let denied = self.denied.matching(&host);
        let unnamed = (1..=u16::MAX)
            .find(|port| denied.iter().all(|(entry, _)| entry.ports != Ports::One(*port)));
        let mut ports = WEB_PORTS.into_iter().chain(named_ports).chain(unnamed);
        ports.any(|port| {
            self.decide_host(&Destination { host: host.clone(), port }, false).violation.is_none()
        })
    }

    /// The address that `hosts` gives `name`.
    pub fn pin(&self, name: &Name) -> Option<IpAddr> {
        self.pins.0.get(name).copied()
    }

    /// The proxy through which `to` is reached.
    pub fn proxy_for(&self, to: &Destination) -> Option<&Proxy> {
        let direct =
            self.no_proxy.matching(&to.host).iter().any(|(entry, _)| entry.ports.contains(to.port));
        self.proxy.as_ref().filter(|_| !direct)
    }

    /// Whether some connections go through a proxy, which may know names that this machine does not.
    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    fn decide_host(&self, to: &Destination, own: bool) -> Decision {
        if let Some((entry, layer)) =
            self.denied.reaching(&to.host).iter().find(|(entry, _)| entry.ports.contains(to.port))
        {
            return Refusal::Denied(entry).of(to, layer);
        }
        let decision = self.allowances[0].decide(to, own);
        if decision.violation.is_some() {
            return decision;
        }
        let mut narrowing = self.allowances[1..].iter().map(|allowance| allowance.decide(to, own));
        narrowing.find(|narrowed| narrowed.violation.is_some()).unwrap_or(decision)
    }

    fn refuse_address(&self, to: &Destination, address: IpAddr, own: bool) -> Option<Decision> {
        let literal = Destination { host: address.into(), port: to.port };
        let denied = self.denied.reaching(&literal.host);
        if let Some((entry, layer)) = denied.iter().find(|(entry, _)| entry.ports.contains(to.port))
        {
            return Some(Refusal::LeadsToDenied(address, entry).of(to, layer));
        }
        let kind = closed_kind(address, own)?;
        let opened = matches!(&to.host, Host::Name(name) if self.pin(name) == Some(address))
            || self.private_ranges.iter().any(|range| range.0.contains(&address))
            || self.allowances[0].decide(&literal, own).violation.is_none();
        (!opened).then(|| Refusal::LeadsToClosed(address, kind).of(to, &Layer::BuiltIn))
    }
}

impl Allowance {
    fn decide(&self, to: &Destination, own: bool) -> Decision {
        if self.outbound == Outbound::None {
            return Refusal::Offline.of(to, &self.outbound_layer);
        }
        let lists = |(entry, _): &&(HostEntry, Layer)| {
            entry.ports.contains(to.port) && opens(entry, &to.host, own)
        };
        if let Some((_, layer)) = self.hosts.matching(&to.host).into_iter().find(lists) {
            return Decision::allowed("network.allowedHosts", layer);
        }
        let closed = match &to.host {
            Host::Address(address) => closed_kind(*address, own),
            Host::Name(name) => name.is_localhost().then_some(AddressClass::Loopback.describe()),
        };
        match (closed, self.outbound) {
            (Some(kind), _) => Refusal::Closed(kind).of(to, &self.outbound_layer),
            (None, Outbound::Http) if WEB_PORTS.contains(&to.port) => {
                Decision::allowed("network.outbound", &self.outbound_layer)
            }
            (None, Outbound::Http) => Refusal::Port.of(to, &self.outbound_layer),
            (None, _) if self.hosts.entries().is_empty() => {
                Refusal::Unlisted.of(to, &self.outbound_layer)
            }
            (None, _) => Refusal::Unlisted.of(to, &self.hosts_layer),
        }
    }
}

/// What `address` is, unless it is a public one of another machine.
fn closed_kind(address: IpAddr, own: bool) -> Option<&'static str> {
    match AddressClass::of(address) {
        AddressClass::Public => own.then_some("an address of this machine"),
        class => Some(class.describe()),
    }
}

/// Whether a matching entry counts: a range as wide as `0.0.0.0/0` stands for its public addresses only.
fn opens(entry: &HostEntry, host: &Host, own: bool) -> bool {
    let (Pattern::Range(range), Host::Address(address)) = (&entry.pattern, host) else {
        return true;
    };
    match AddressClass::of(*address) {
        AddressClass::Public => !own || range.prefix_len() >= 8,
        _ => within_closed_block(*range),
    }
}
