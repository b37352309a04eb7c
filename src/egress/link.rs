//! One call's channel to the worker, from the supervisor's side. What comes back is bounded, since the worker reads
//! a tool's bytes.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{Shutdown, shutdown};

use super::broker::{self, Broker};
use super::process::PATIENCE;
use super::wire::{Event, Order, Setup, Transport, Verdict};
use super::{Egress, limits, ssh_socket, synthetic};
use crate::policy::network::{Host, Name, NetworkPlan};
use crate::process::Channel;
use crate::sync::lock;
use crate::wire::{Contact, Violation};

/// Takes a call's violations.
pub type Report = Arc<dyn Fn(Violation) + Send + Sync>;

/// What a call has done, kept here so that it outlives a worker.
#[derive(Clone, Default)]
pub struct History {
    names: Vec<Name>,
    contacts: BTreeMap<(String, u16), Contact>,
}

impl History {
    pub fn into_contacts(self) -> Vec<Contact> {
        self.contacts.into_values().collect()
    }

    pub fn add(&mut self, more: Contact) {
        let key = (more.host.clone(), more.port);
        if let Some(total) = self.contacts.get_mut(&key) {
            total.connections = total.connections.saturating_add(more.connections);
            total.bytes_sent = total.bytes_sent.saturating_add(more.bytes_sent);
            total.bytes_received = total.bytes_received.saturating_add(more.bytes_received);
        } else if self.contacts.len() < limits::DESTINATIONS {
            self.contacts.insert(key, more);
        }
    }
}

/// A call that a worker serves. Dropping it resets the call's connections.
pub struct Link {
    channel: Arc<Channel>,
    verdicts: Receiver<Verdict>,
    history: Arc<Mutex<History>>,
    reader: Option<JoinHandle<()>>,
}

impl Link {
    /// Has the worker answer on `resolver`. `history` is taken, and comes back from [`Link::finish`].
    pub fn open(
        egress: &Egress,
        plan: &Arc<NetworkPlan>,
        resolver: OwnedFd,
        history: &History,
        report: Report,
        broker: Option<&Arc<dyn Broker>>,
    ) -> io::Result<Link> {
        let mut setup = File::from(memfd_create("paddock-egress", MemfdFlags::CLOEXEC)?);
        setup.write_all(&serde_json::to_vec(&Setup {
            plan: plan.clone(),
            names: history.names.clone(),
        })?)?;
        setup.rewind()?;
        let (ours, theirs) = Channel::pair()?;
        set_socket_timeout(&ours, Timeout::Send, Some(PATIENCE))?;
        let brokers = broker.map(|it| broker::serve(it.clone(), plan.clone())).transpose()?;
        let mut descriptors = vec![theirs.as_fd(), resolver.as_fd(), setup.as_fd()];
        descriptors.extend(brokers.as_ref().map(AsFd::as_fd));
        egress.attach(&descriptors)?;

        let channel = Arc::new(ours);
        let (answer, verdicts) = sync_channel(1);
        let history = Arc::new(Mutex::new(history.clone()));
        let (events, kept) = (channel.clone(), history.clone());
        let reader = std::thread::Builder::new().name("egress-link".into());
        let reader = reader.spawn(move || read(&events, &kept, &answer, &report))?;
        Ok(Link { channel, verdicts, history, reader: Some(reader) })
    }

    /// Whether the worker is gone, and the call's listeners with it.
    pub fn is_broken(&self) -> bool {
        self.channel.is_hung_up()
    }

    /// Asks about an attempt on `to`. A refusal has been reported when this returns.
    pub fn ask(&self, to: SocketAddr, transport: Transport) -> io::Result<Verdict> {
        self.channel.send(&Order::Ask(to, transport), &[])?;
        self.verdicts.recv_timeout(PATIENCE).map_err(|_| {
            self.cut();
            io::Error::other("the egress worker did not answer")
        })
    }

    /// Gives the worker the socket that listens on `at`.
    pub fn listen(&self, at: SocketAddr, listener: OwnedFd) -> io::Result<()> {
        self.channel.send(&Order::Listen(at), &[listener.as_fd()])
    }

    /// Has the worker answer on the ssh-agent's socket in the sandbox's `scratch`.
    pub fn serve_ssh_agent(&self, scratch: BorrowedFd) -> io::Result<()> {
        self.channel.send(&Order::ServeSshAgent, &[ssh_socket::listen(scratch)?.as_fd()])
    }

    /// What a tool means by `address`, as a contact names it.
    pub fn host_at(&self, address: IpAddr) -> String {
        let name =
            synthetic::index(address).and_then(|it| lock(&self.history).names.get(it).cloned());
        name.map_or(address.into(), Host::Name).to_string()
    }

    /// Has the worker report what it has to so far, and takes the traffic with these hosts and ports.
    pub fn settle(&self, reached: &HashSet<(String, u16)>) -> Vec<Contact> {
        if self.channel.send(&Order::Settle, &[]).is_err()
            || self.verdicts.recv_timeout(PATIENCE).is_err()
        {
            self.cut();
        }
        let contacts = &mut lock(&self.history).contacts;
        let (taken, kept) =
            std::mem::take(contacts).into_iter().partition(|it| reached.contains(&it.0));
        *contacts = kept;
        BTreeMap::into_values(taken).collect()
    }

    /// Lets the worker deliver what the tool sent, and waits for its last reports.
    pub fn finish(mut self) -> History {
        if self.channel.send(&Order::Finish, &[]).is_ok() {
            // No verdict is due, so this ends when the reader does.
            self.verdicts.recv_timeout(limits::DRAIN + PATIENCE).ok();
        }
        self.cut();
        self.reader.take().map(JoinHandle::join);
        std::mem::take(&mut lock(&self.history))
    }

    fn cut(&self) {
        shutdown(&self.channel, Shutdown::Both).ok();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.cut();
    }
}

fn read(
    channel: &Channel,
    history: &Mutex<History>,
    answer: &SyncSender<Verdict>,
    report: &Report,
) {
    while let Ok(Some((event, _))) = channel.receive_short() {
        match event {
            Event::Verdict(verdict) if answer.try_send(verdict).is_ok() => {}
            Event::Named(name) if lock(history).names.len() < limits::NAMES => {
                lock(history).names.push(name)
            }
            Event::Refused(violation) => report(violation),
            Event::Traffic(contact) => lock(history).add(contact),
            Event::Verdict(_) | Event::Named(_) => break,
        }
    }
    shutdown(channel, Shutdown::Both).ok();
}
