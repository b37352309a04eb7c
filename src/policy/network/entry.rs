//! One entry of `allowedHosts` or `deniedHosts`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

use super::host::{parse_port, split_port};
use super::{Host, HostError, Name, WEB_PORTS};

/// The hosts that an entry stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Name(Name),
    /// `*.suffix`: any depth, and not the bare suffix.
    Beneath(Name),
    /// A CIDR or a single address.
    Range(IpNet),
}

/// The ports that an entry stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ports {
    /// None was written: 80 and 443.
    Web,
    One(u16),
    /// `:*`.
    All,
}

/// `name`, `*.suffix`, an address or a CIDR, with an optional `:port`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostEntry {
    pub pattern: Pattern,
    pub ports: Ports,
}

impl Ports {
    pub fn contains(self, port: u16) -> bool {
        match self {
            Ports::Web => WEB_PORTS.contains(&port),
            Ports::One(only) => only == port,
            Ports::All => true,
        }
    }

    pub(super) fn covers(self, other: Ports) -> bool {
        match other {
            Ports::Web => WEB_PORTS.iter().all(|port| self.contains(*port)),
            Ports::One(port) => self.contains(port),
            Ports::All => self == Ports::All,
        }
    }
}

impl FromStr for HostEntry {
    type Err = HostError;

    fn from_str(typed: &str) -> Result<HostEntry, HostError> {
        let text = typed.trim();
        exact(text).map_err(|error| match respell(text) {
            Some(entry) => HostError::new(typed, format!("is not a host entry; write \"{entry}\"")),
            None => error,
        })
    }
}

fn exact(text: &str) -> Result<HostEntry, HostError> {
    let (host, port) = split_port(text);
    let ports = match port {
        None => Ports::Web,
        Some("*") => Ports::All,
        Some(port) => Ports::One(parse_port(text, port)?),
    };
    let problem = match host {
        "*" | "*.*" => "is not a host entry; for every public host write outbound: \"http\"",
        _ => {
            "is not a host entry; write one host an entry, such as \"example.com\", \"*.example.com\", \
             \"example.com:8443\", \"10.0.0.0/8:5432\" or \"[2001:db8::1]:22\""
        }
    };
    let pattern = pattern(host).ok_or_else(|| HostError::new(text, problem))?;
    Ok(HostEntry { pattern, ports })
}

fn pattern(text: &str) -> Option<Pattern> {
    if let Some(range) = parse_range(text) {
        return Some(Pattern::Range(range));
    }
    match (text.strip_prefix("*."), text.strip_prefix("*.").unwrap_or(text).parse().ok()?) {
        (None, Host::Name(name)) => Some(Pattern::Name(name)),
        (Some(_), Host::Name(name)) => Some(Pattern::Beneath(name)),
        (_, Host::Address(_)) => None,
    }
}

/// Reads a CIDR or an address in the usual notation, with or without brackets.
pub(super) fn parse_range(text: &str) -> Option<IpNet> {
    let text = text.replace(['[', ']'], "");
    let address = text.split('/').next()?.parse::<IpAddr>().ok()?;
    let range = if text.contains('/') { text.parse::<IpNet>().ok()? } else { address.into() };
    Some(match (range, address.to_canonical()) {
        (IpNet::V6(_), IpAddr::V4(mapped)) if range.prefix_len() >= 96 => {
            Ipv4Net::new(mapped, range.prefix_len() - 96).ok()?.trunc().into()
        }
        _ => range.trunc(),
    })
}

/// What was probably meant by a URL, `.suffix`, `*suffix`, an odd spelling of an address, or inner spaces.
fn respell(text: &str) -> Option<HostEntry> {
    let text = text.split(':').map(str::trim).collect::<Vec<_>>().join(":");
    let text = text.split('.').map(str::trim).collect::<Vec<_>>().join(".");
    let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let bare = authority.trim_start_matches(['*', '.']);
    if bare.len() < authority.len() {
        return exact(&format!("*.{bare}")).ok();
    }
    let (host, port) = split_port(authority);
    match host.parse().ok()? {
        // A path after an address is a mistyped prefix length, unless a scheme came first.
        Host::Address(_) if rest == text && rest.contains('/') => None,
        Host::Address(address) => {
            exact(&format!("[{address}]{}", port.map_or(String::new(), |port| format!(":{port}"))))
                .ok()
        }
        Host::Name(_) => exact(authority).ok(),
    }
}

impl fmt::Display for HostEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Name(name) => write!(f, "{name}"),
            Pattern::Beneath(name) => write!(f, "*.{name}"),
            Pattern::Range(range) if range.prefix_len() < range.max_prefix_len() => {
                write!(f, "{range}")
            }
            Pattern::Range(IpNet::V6(one)) if self.ports != Ports::Web => {
                write!(f, "[{}]", one.addr())
            }
            Pattern::Range(one) => write!(f, "{}", one.addr()),
        }?;
        match self.ports {
            Ports::Web => Ok(()),
            Ports::One(port) => write!(f, ":{port}"),
            Ports::All => f.write_str(":*"),
        }
    }
}
