//! The other end of a connection, as its calls see it.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::outbox::{Line, Outbox};
use super::registry::Handle;
use crate::sandbox::Caller;
use crate::sync::lock;
use crate::sys::peer::peer_groups;

/// One connection's peer, its calls, and the way back to it.
pub struct Client {
    pub id: u64,
    pub caller: Caller,
    /// Absent if the client is in another PID namespace.
    pub pid: Option<i32>,
    pub outbox: Outbox,
    /// By `toolCallId`.
    calls: Mutex<HashMap<String, Arc<Handle>>>,
    none_left: Notify,
}

impl Client {
    pub fn new(socket: UnixStream, id: u64) -> io::Result<Client> {
        let peer =
            nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials)?;
        let caller =
            Caller { uid: peer.uid(), gid: peer.gid(), groups: peer_groups(socket.as_fd())? };
        let outbox = Outbox::new(socket)?;
        let pid = Some(peer.pid()).filter(|&pid| pid != 0);
        Ok(Client { id, caller, pid, outbox, calls: Mutex::default(), none_left: Notify::new() })
    }

    pub fn add(&self, call: Arc<Handle>) {
        lock(&self.calls).insert(call.tool_call_id.clone(), call);
    }

    pub fn find(&self, tool_call_id: &str) -> Option<Arc<Handle>> {
        lock(&self.calls).get(tool_call_id).cloned()
    }

    pub fn call_count(&self) -> usize {
        lock(&self.calls).len()
    }

    pub fn is_running(&self, call: &Arc<Handle>) -> bool {
        self.find(&call.tool_call_id).is_some_and(|found| Arc::ptr_eq(&found, call))
    }

    /// Sends a call's result and frees its id, as one step to whoever reads the next line.
    pub fn finish(&self, call: &Handle, result: Line) {
        let mut calls = lock(&self.calls);
        calls.remove(&call.tool_call_id);
        self.outbox.send_line(result);
        if calls.is_empty() {
            self.none_left.notify_one();
        }
    }

    pub fn close_inputs(&self) {
        lock(&self.calls).values().for_each(|call| call.input.close());
    }

    pub fn cancel_all(&self, reason: &str) {
        lock(&self.calls).values().for_each(|call| call.cancel(reason));
    }

    pub async fn all_ended(&self) {
        while !lock(&self.calls).is_empty() {
            self.none_left.notified().await;
        }
    }
}
