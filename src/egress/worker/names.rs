//! A call's names: the stub resolver, and the one upstream lookup of each.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::UdpSocket;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::call::Call;
use crate::egress::dns::{Answer, Query};
use crate::egress::wire::Event;
use crate::egress::{limits, synthetic};
use crate::policy::network::{Destination, Host, Name, NetworkPlan};
use crate::policy::plan;
use crate::protocol::Violation;

/// Queries being answered at once. More wait in the socket, and past its size are dropped.
const QUERIES: usize = 256;
/// A failed lookup is not repeated sooner than this.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Behind a proxy, this machine may have no resolver that answers.
const WAIT_BEHIND_PROXY: Duration = Duration::from_secs(1);
/// Names beyond the limit, or only looked up, that get a violation of their own.
const REPORTS: usize = 64;

/// A name's real addresses, or what to tell the tool.
type Found = Result<Arc<[IpAddr]>, Answer>;

pub struct Names {
    table: Mutex<Table>,
    lookups: Arc<Semaphore>,
}

#[derive(Default)]
struct Table {
    /// In the order of their synthetic addresses.
    entries: Vec<Entry>,
    indexes: HashMap<Name, usize>,
    overflows: usize,
}

struct Entry {
    name: Name,
    /// The tool went on to use the address.
    used: bool,
    found: Arc<Mutex<Option<(Found, Instant)>>>,
}

impl Table {
    fn add(&mut self, name: Name, used: bool) -> usize {
        self.indexes.insert(name.clone(), self.entries.len());
        self.entries.push(Entry { name, used, found: Arc::default() });
        self.entries.len() - 1
    }
}

impl Names {
    /// Starts with the names to which an earlier worker gave addresses.
    pub fn new(known: Vec<Name>) -> Names {
        let mut table = Table::default();
        for name in known {
            table.add(name, true);
        }
        Names { table: Mutex::new(table), lookups: Arc::new(Semaphore::new(limits::LOOKUPS)) }
    }

    /// What a tool means by `address`. None for a synthetic address that no name has.
    pub async fn host_at(&self, address: IpAddr) -> Option<Host> {
        let Some(index) = synthetic::index(address) else { return Some(address.into()) };
        let mut table = self.table.lock().await;
        let entry = table.entries.get_mut(index)?;
        entry.used = true;
        Some(Host::Name(entry.name.clone()))
    }

    /// The real addresses of an allowed name that has a synthetic one. The first success holds for the whole call.
    pub async fn addresses(&self, plan: &NetworkPlan, name: &Name) -> Found {
        if let Some(pin) = plan.pin(name) {
            return Ok([pin].into());
        }
        let slot = {
            let table = self.table.lock().await;
            table.entries[*table.indexes.get(name).ok_or(Answer::Failure)?].found.clone()
        };
        let mut slot = slot.lock().await;
        match &*slot {
            Some((found, when))
                if found.is_ok() || plan.has_proxy() || when.elapsed() < RETRY_AFTER =>
            {
                found.clone()
            }
            _ => {
                let wait = if plan.has_proxy() { WAIT_BEHIND_PROXY } else { limits::DIAL_TIMEOUT };
                let found = self.look_up(name.clone(), wait).await;
                slot.insert((found, Instant::now())).0.clone()
            }
        }
    }

    /// Violations for the denied names that the tool looked up and never connected to.
    pub async fn unused_refusals(&self, plan: &NetworkPlan) -> Vec<Violation> {
        let table = self.table.lock().await;
        let denied =
            table.entries.iter().filter(|entry| !entry.used && !plan.may_resolve(&entry.name));
        let refusal = |Entry { name, .. }: &Entry| {
            let to = Destination { host: Host::Name(name.clone()), port: 443 };
            let Violation { rule, message, hint, .. } = plan.decide(&to).violation?;
            let without_port = |text: String| text.replace(&to.to_string(), name.as_str());
            Some(Violation::new(
                rule,
                "resolve",
                name.as_str(),
                without_port(message),
                without_port(hint),
            ))
        };
        denied.filter_map(refusal).take(REPORTS).collect()
    }

    async fn look_up(&self, name: Name, wait: Duration) -> Found {
        let turn = self.lookups.clone().acquire_owned().await;
        let lookup = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match (name.as_str(), 0).to_socket_addrs() {
                Ok(found) => Ok(found.map(|address| address.ip().to_canonical()).collect()),
                // The standard library gives only the text of EAI_AGAIN.
                Err(error) if error.to_string().contains("Temporary") => Err(Answer::Failure),
                Err(_) => Err(Answer::NoSuchName),
            }
        });
        timeout(wait, lookup).await.ok().and_then(Result::ok).unwrap_or(Err(Answer::Failure))
    }
}

/// The stub resolver. It returns once the tool is gone.
pub async fn answer_queries(call: Arc<Call>, socket: UdpSocket) {
    let socket = Arc::new(socket);
    let mut answering = JoinSet::new();
    let mut packet = [0; 1500];
    loop {
        let (length, from) = tokio::select! {
            biased;
            () = call.ended() => return,
            Some(_) = answering.join_next() => continue,
            Ok(received) = socket.recv_from(&mut packet), if answering.len() < QUERIES => received,
        };
        let Some(query) = Query::read(&packet[..length]) else { continue };
        let (call, socket) = (call.clone(), socket.clone());
        answering.spawn(async move {
            let answer = match query.name() {
                Some(name) => answer(&call, name).await,
                None => Answer::NoSuchName,
            };
            socket.send_to(&query.reply(answer)?, from).await.ok()
        });
    }
}

/// A denied name gets an address too, with no lookup, so that its refusal can name the port.
async fn answer(call: &Call, name: Name) -> Answer {
    if call.plan.pin(&name).is_none() && (name.is_localhost() || name.as_str() == plan::USER) {
        return Answer::Address(Ipv4Addr::LOCALHOST);
    }
    let Some(index) = index_of(call, &name).await else { return Answer::NoSuchName };
    if call.plan.may_resolve(&name)
        && let Err(answer) = call.names.addresses(&call.plan, &name).await
        && !call.plan.has_proxy()
    {
        return answer;
    }
    Answer::Address(synthetic::address(index))
}

async fn index_of(call: &Call, name: &Name) -> Option<usize> {
    let mut table = call.names.table.lock().await;
    if let Some(index) = table.indexes.get(name) {
        return Some(*index);
    }
    if table.entries.len() == limits::NAMES {
        table.overflows += 1;
        if table.overflows <= REPORTS {
            call.refuse(limits::exceeded("resolve", name, limits::NAMES, "names")).await;
        }
        return None;
    }
    // Sent under the lock, so that the supervisor's list has the same order.
    call.send(Event::Named(name.clone())).await;
    Some(table.add(name.clone(), false))
}
