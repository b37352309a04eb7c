use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use paddock::policy::network::{
    AddressClass, Decision, Destination, Host, HostEntry, HostError, Listen, Name, NetworkPlan,
    NetworkRules, NetworkSection, NetworkWarning, Outbound, Pattern, Pins, Ports, Proxy, Range,
};
use paddock::policy::plan::Layer;
use paddock::protocol::Violation;
use schemars::JsonSchema;
use serde::de::Visitor;
use serde::{Deserialize, Serialize};

use crate::check::{AutoTraits, implements, of};

fn network_address_class_type(value: AddressClass) {
    match &value {
        AddressClass::Public => {}
        AddressClass::Loopback => {}
        AddressClass::LinkLocal => {}
        AddressClass::Metadata => {}
        AddressClass::Private => {}
        AddressClass::Reserved => {}
    }
    let _: fn(IpAddr) -> AddressClass = AddressClass::of;
    let _: fn(AddressClass) -> &'static str = AddressClass::describe;
    implements!(AddressClass: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn network_host_entry_type(value: HostEntry) {
    let HostEntry { pattern, ports } = &value;
    of(pattern).is::<Pattern>();
    of(ports).is::<Ports>();
    implements!(HostEntry: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + FromStr<Err = HostError> + Display + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn network_pattern_type(value: Pattern) {
    match &value {
        Pattern::Name(field0) => of(field0).is::<Name>(),
        Pattern::Beneath(field0) => of(field0).is::<Name>(),
        Pattern::Range(field0) => of(field0).is::<IpNet>(),
    }
    implements!(Pattern: AutoTraits + Clone + Debug + PartialEq + Eq + Hash);
}

fn network_ports_type(value: Ports) {
    match &value {
        Ports::Web => {}
        Ports::One(field0) => of(field0).is::<u16>(),
        Ports::All => {}
    }
    let _: fn(Ports, u16) -> bool = Ports::contains;
    implements!(Ports: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Hash);
}

fn network_destination_type(value: Destination) {
    let Destination { host, port } = &value;
    of(host).is::<Host>();
    of(port).is::<u16>();
    let _: fn(&str, u16) -> Result<Destination, HostError> = Destination::parse;
    implements!(Destination: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + FromStr<Err = HostError> + From<SocketAddr> + Display);
}

fn network_host_type(value: Host) {
    match &value {
        Host::Name(field0) => of(field0).is::<Name>(),
        Host::Address(field0) => of(field0).is::<IpAddr>(),
    }
    implements!(Host: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + From<IpAddr> + FromStr<Err = HostError> + Display);
}

fn network_host_error_type() {
    implements!(HostError: AutoTraits + Clone + Debug + PartialEq + Eq + std::error::Error + Display);
}

fn network_name_type() {
    let _: for<'s> fn(&'s Name) -> &'s str = Name::as_str;
    let _: fn(&Name) -> bool = Name::is_localhost;
    implements!(Name: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + Display);
}

fn network_decision_type(value: Decision) {
    let Decision { violation, key, layer } = &value;
    of(violation).is::<Option<Violation>>();
    of(key).is::<&'static str>();
    of(layer).is::<Layer>();
    implements!(Decision: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn network_network_plan_type(value: NetworkPlan) {
    let NetworkPlan { listen, .. } = &value;
    of(listen).is::<bool>();
    let _: fn(&NetworkPlan, &NetworkPlan) -> NetworkPlan = NetworkPlan::intersect;
    let _: fn(&NetworkPlan, &Destination) -> Decision = NetworkPlan::decide;
    let _: fn(&NetworkPlan, &Destination, IpAddr, bool) -> Option<Violation> =
        NetworkPlan::check_address;
    let _: fn(&NetworkPlan, &Name) -> bool = NetworkPlan::may_resolve;
    let _: fn(&NetworkPlan, &Name) -> Option<IpAddr> = NetworkPlan::pin;
    let _: for<'s> fn(&'s NetworkPlan, &Destination) -> Option<&'s Proxy> = NetworkPlan::proxy_for;
    let _: fn(&NetworkPlan) -> bool = NetworkPlan::has_proxy;
    implements!(NetworkPlan: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + Default);
}

fn network_network_rules_type() {
    let _: fn(&mut NetworkRules, &NetworkSection, &Layer) = NetworkRules::apply;
    let _: fn(&mut NetworkRules, &NetworkSection, &Layer) = NetworkRules::apply_restrictions;
    let _: fn(&NetworkRules) -> NetworkPlan = NetworkRules::plan;
    let _: fn(&NetworkRules) -> NetworkSection = NetworkRules::effective;
    let _: fn(&NetworkRules) -> Vec<NetworkWarning> = NetworkRules::warnings;
    implements!(NetworkRules: AutoTraits + Clone + Debug + Default + PartialEq + Eq);
}

fn network_network_rules_allow(
    this: &mut NetworkRules,
    entries: impl IntoIterator<Item = HostEntry>,
) {
    NetworkRules::allow(this, entries)
}

fn network_network_warning_type(value: NetworkWarning) {
    let NetworkWarning { layer, key, message } = &value;
    of(layer).is::<Layer>();
    of(key).is::<&'static str>();
    of(message).is::<String>();
    implements!(NetworkWarning: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn network_listen_type(value: Listen) {
    match &value {
        Listen::Loopback => {}
        Listen::Deny => {}
    }
    implements!(Listen: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd + Ord + Display + FromStr<Err = HostError> + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn network_network_section_type(value: NetworkSection) {
    let NetworkSection {
        outbound,
        allowed_hosts,
        denied_hosts,
        listen,
        hosts,
        private_ranges,
        upstream_proxy,
        no_proxy,
    } = &value;
    of(outbound).is::<Option<Outbound>>();
    of(allowed_hosts).is::<Option<Vec<HostEntry>>>();
    of(denied_hosts).is::<Vec<HostEntry>>();
    of(listen).is::<Option<Listen>>();
    of(hosts).is::<Option<Pins>>();
    of(private_ranges).is::<Option<Vec<Range>>>();
    of(upstream_proxy).is::<Option<Option<Proxy>>>();
    of(no_proxy).is::<Option<Vec<HostEntry>>>();
    implements!(NetworkSection: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn network_outbound_type(value: Outbound) {
    match &value {
        Outbound::Http => {}
        Outbound::Restricted => {}
        Outbound::None => {}
    }
    implements!(Outbound: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd + Ord + Display + FromStr<Err = HostError> + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn network_pins_type(value: Pins) {
    let Pins(field0) = &value;
    of(field0).is::<BTreeMap<Name, IpAddr>>();
    implements!(Pins: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Serialize + JsonSchema + for<'de> Deserialize<'de> + for<'de> Visitor<'de, Value = Pins>);
}

fn network_proxy_type(value: Proxy) {
    let Proxy { server, credentials } = &value;
    of(server).is::<Destination>();
    of(credentials).is::<Option<String>>();
    implements!(Proxy: AutoTraits + Serialize + for<'de> Deserialize<'de> + JsonSchema + Clone + PartialEq + Eq + FromStr<Err = HostError> + Display + Debug);
}

fn network_range_type(value: Range) {
    let Range(field0) = &value;
    of(field0).is::<IpNet>();
    implements!(Range: AutoTraits + Serialize + for<'de> Deserialize<'de> + JsonSchema + Clone + Copy + Debug + PartialEq + Eq + FromStr<Err = HostError> + Display);
}
