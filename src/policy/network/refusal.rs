//! The words of each refusal.

use std::net::IpAddr;

use super::{Decision, Destination, Host, HostEntry};
use crate::policy::layer::Layer;
use crate::protocol::{Rule, Violation};

/// Why a connection is refused.
pub(super) enum Refusal<'a> {
    Offline,
    Denied(&'a HostEntry),
    Unlisted,
    Port,
    /// An address of this kind was asked for.
    Closed(&'static str),
    LeadsToDenied(IpAddr, &'a HostEntry),
    LeadsToClosed(IpAddr, &'static str),
}

impl Refusal<'_> {
    pub fn of(self, to: &Destination, layer: &Layer) -> Decision {
        let rule = match (&self, &to.host) {
            (Refusal::LeadsToDenied(..) | Refusal::LeadsToClosed(..), _)
            | (_, Host::Address(_)) => Rule::NetworkAddress,
            _ => Rule::NetworkHost,
        };
        let add = || format!("add \"{to}\" to network.allowedHosts");
        let remove = |entry| format!("remove \"{entry}\" from network.deniedHosts of {layer}");
        let (key, reason, hint) = match self {
            Refusal::Offline => (
                "network.outbound",
                "cannot be reached, because outbound network is off".into(),
                format!("set network.outbound to \"restricted\" and {}", add()),
            ),
            Refusal::Denied(entry) => {
                ("network.deniedHosts", "is a denied host".into(), remove(entry))
            }
            Refusal::Unlisted => ("network.allowedHosts", "is not an allowed host".into(), add()),
            Refusal::Port => {
                ("network.outbound", "is not on an allowed port (80 or 443)".into(), add())
            }
            Refusal::Closed(kind) => ("network.allowedHosts", format!("is {kind}"), add()),
            Refusal::LeadsToDenied(address, entry) => (
                "network.deniedHosts",
                format!("leads to {address}, a denied address"),
                remove(entry),
            ),
            Refusal::LeadsToClosed(address, kind) => (
                "network.privateRanges",
                format!("leads to {address}, {kind}"),
                "add the address to network.privateRanges, or pin the name in network.hosts".into(),
            ),
        };
        let message = format!("Network access denied: {to} {reason}");
        let violation = Violation::new(rule, "connect", to.to_string(), message, hint);
        Decision { violation: Some(violation), key, layer: layer.clone() }
    }
}
