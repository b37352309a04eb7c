//! One client's connection: its lines in, and its calls.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tokio::sync::{Notify, watch};

use super::allowance::{Allowance, Held, MAX_CONNECTIONS};
use super::calls::Call;
use super::life::Life;
use super::lines::Lines;
use super::outbox::{BACKLOG, Outbox};
use super::refusal::Refusal;
use super::{Supervisor, crunch, queries, record};
use crate::protocol::{
    BadLine, ErrorCode, Failure, MAX_VALUES, Reply, Request, TerminalSize, ToolCall, read_request,
};
use crate::sandbox::Caller;
use crate::sync::lock;
use crate::sys::peer::peer_groups;

/// Calls that one connection may have under way.
const MAX_CALLS: usize = 4096;
/// About what one parsed JSON value costs.
const VALUE_BYTES: usize = 160;

/// What a connection's calls share.
pub struct Connection {
    pub id: u64,
    pub caller: Caller,
    /// Absent if the client is in another PID namespace.
    pub pid: Option<i32>,
    pub outbox: Outbox,
    /// By `toolCallId`.
    calls: Mutex<HashMap<String, Arc<Call>>>,
    none_left: Notify,
}

/// Serves a non-blocking `socket` until the client has gone, or has stopped sending and has all its
/// results. Once `stopping` is true its calls are cancelled.
pub async fn serve(
    supervisor: Arc<Supervisor>,
    socket: UnixStream,
    id: u64,
    mut stopping: watch::Receiver<bool>,
) {
    let connection = match Connection::new(socket, id) {
        Ok(connection) => Arc::new(connection),
        Err(error) => return tracing::warn!("cannot take a connection: {error}"),
    };
    // Kept to the end: a client that has stopped sending still holds a connection.
    let allowance = match connection.admit(&supervisor) {
        Ok(allowance) => allowance,
        Err(failure) => return connection.outbox.send(&Reply::Error(failure)),
    };
    let converse = async {
        tokio::select! {
            biased;
            _ = stopping.wait_for(|&stopping| stopping) => {
                connection.cancel_all("the supervisor is shutting down");
            }
            () = async {
                connection.read(&supervisor, &allowance).await;
                connection.all_ended().await;
            } => {}
        }
        connection.all_ended().await;
        connection.outbox.room(0).await;
    };
    tokio::select! {
        biased;
        () = converse => {}
        () = connection.outbox.deliver() => connection.cancel_all("its client disconnected"),
    }
    connection.outbox.close();
}

impl Connection {
    fn new(socket: UnixStream, id: u64) -> io::Result<Connection> {
        let peer =
            nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials)?;
        let caller =
            Caller { uid: peer.uid(), gid: peer.gid(), groups: peer_groups(socket.as_fd())? };
        let outbox = Outbox::new(socket)?;
        let pid = Some(peer.pid()).filter(|&pid| pid != 0);
        Ok(Connection {
            id,
            caller,
            pid,
            outbox,
            calls: Mutex::default(),
            none_left: Notify::new(),
        })
    }

    fn admit(&self, supervisor: &Supervisor) -> Result<Allowance, Failure> {
        let uid = self.caller.uid;
        if supervisor.policy().settings.supervisor.uid_range.contains(&uid) {
            let message = format!(
                "Request refused: user {uid} is in supervisor.uidRange, which is for tools"
            );
            return Err(Failure::new(ErrorCode::SandboxViolation, message));
        }
        supervisor.allowances.connect(uid).ok_or_else(|| {
            Failure::new(
                ErrorCode::Busy,
                format!("user {uid} has {MAX_CONNECTIONS} connections open"),
            )
        })
    }

    pub fn is_running(&self, call: &Arc<Call>) -> bool {
        self.find(&call.tool_call_id).is_some_and(|found| Arc::ptr_eq(&found, call))
    }

    /// Sends a call's result and frees its id, as one step to whoever reads the next line.
    pub fn finish(&self, call: &Call, line: Vec<u8>) {
        let mut calls = lock(&self.calls);
        calls.remove(&call.tool_call_id);
        self.outbox.send_line(line);
        if calls.is_empty() {
            self.none_left.notify_one();
        }
    }

    async fn read(self: &Arc<Self>, supervisor: &Arc<Supervisor>, allowance: &Allowance) {
        let mut lines = Lines::new(&self.outbox.socket, allowance);
        while let Some(line) = lines.next().await {
            match line {
                Ok((line, _)) if line.trim_ascii().is_empty() => {}
                Ok((line, mut held)) => match crunch(line.len(), || parse(line, &mut held)) {
                    Ok(request) => self.handle(supervisor, request, held).await,
                    Err(bad) => self.reject(supervisor, ErrorCode::InvalidRequest, bad),
                },
                Err((code, bad)) => self.reject(supervisor, code, bad),
            }
            self.outbox.room(BACKLOG).await;
            // One read can hold thousands of lines.
            tokio::task::coop::consume_budget().await;
        }
        self.outbox.note_half_closed();
        lock(&self.calls).values().for_each(|call| call.input.close());
    }

    /// A line for a call that has ended is ignored: its sender could not have known.
    async fn handle(self: &Arc<Self>, supervisor: &Arc<Supervisor>, request: Request, held: Held) {
        match request {
            Request::ToolCall(request) => self.start(supervisor, request, held).await,
            Request::ToolInput { tool_call_id, data, eof } => {
                if let Some(call) = self.find(&tool_call_id) {
                    self.take_input(&call, data, eof, held).await;
                }
            }
            Request::ToolSignal { tool_call_id, signal } => {
                match (self.find(&tool_call_id), signal.number()) {
                    (Some(call), Some(number)) => call.signal(number),
                    (Some(call), None) => self.complain(&call, "there is no such signal"),
                    (None, _) => {}
                }
            }
            Request::ToolResize { tool_call_id, rows, cols } => {
                self.find(&tool_call_id).inspect(|call| call.resize(TerminalSize { rows, cols }));
            }
            Request::ToolCancel { tool_call_id } => {
                self.find(&tool_call_id).inspect(|call| call.cancel("its client asked"));
            }
            Request::Status {} => {
                self.outbox.send_line(queries::status_line(supervisor, self.caller.uid))
            }
            query => {
                let reply = crunch(held.bytes(), || queries::answer(supervisor, self, query));
                self.outbox.send(&reply.unwrap_or_else(|refusal| Reply::Error(refusal.failure())));
            }
        }
    }

    async fn start(
        self: &Arc<Self>,
        supervisor: &Arc<Supervisor>,
        request: Box<ToolCall>,
        held: Held,
    ) {
        let id = request.tool_call_id.clone();
        if let Some(running) = self.find(&id) {
            return self.complain(&running, "this toolCallId is in use; the new call was not made");
        }
        if lock(&self.calls).len() >= MAX_CALLS {
            let message = format!("this connection has {MAX_CALLS} calls under way");
            return self.reject(
                supervisor,
                ErrorCode::Busy,
                BadLine { tool_call_id: Some(id), message },
            );
        }
        let (call, inbox) = supervisor.calls.add(self.caller.uid, id.clone());
        if !request.takes_input() {
            call.input.close();
        }
        lock(&self.calls).insert(id, call.clone());
        let life =
            Life { supervisor: supervisor.clone(), connection: self.clone(), call, request, held };
        spawn_in_order(life.live(inbox)).await;
    }

    async fn take_input(&self, call: &Call, data: String, eof: bool, held: Held) {
        let bytes = match BASE64.decode(data) {
            Ok(bytes) => bytes,
            Err(error) => return self.complain(call, &format!("`data` is not base64: {error}")),
        };
        if !bytes.is_empty() && !call.input.send(bytes, held).await {
            self.complain(call, "its stdin is closed, or it was made without `stream`");
        }
        if eof {
            call.input.close();
        }
    }

    /// Answers a line that was not acted on. A running call's one result is not spent on it.
    fn reject(&self, supervisor: &Supervisor, code: ErrorCode, bad: BadLine) {
        let BadLine { tool_call_id, message } = bad;
        match tool_call_id.map(|id| (self.find(&id), id)) {
            Some((Some(call), _)) => self.complain(&call, &message),
            Some((None, id)) => {
                let result = Refusal::new(code, message).into_result(id);
                record::rejected(supervisor, self, &result);
                self.outbox.send(&Reply::ToolResult(Box::new(result)));
            }
            None => self.outbox.send(&Reply::Error(Failure::new(code, message))),
        }
    }

    fn complain(&self, call: &Call, message: &str) {
        let message = format!("call {:?}: {message}", call.tool_call_id);
        self.outbox.send(&Reply::Error(Failure::new(ErrorCode::InvalidRequest, message)));
    }

    fn find(&self, tool_call_id: &str) -> Option<Arc<Call>> {
        lock(&self.calls).get(tool_call_id).cloned()
    }

    fn cancel_all(&self, reason: &str) {
        lock(&self.calls).values().for_each(|call| call.cancel(reason));
    }

    async fn all_ended(&self) {
        while !lock(&self.calls).is_empty() {
            self.none_left.notified().await;
        }
    }
}

/// Runs `task` up to its first wait, and the rest beside the caller. So calls take their places in
/// the queue in the order of their lines, and the next line finds them there.
async fn spawn_in_order(task: impl Future<Output = ()> + Send + 'static) {
    let mut task = Box::pin(task);
    let first_step = std::future::poll_fn(|context| {
        Poll::Ready(catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(context))))
    });
    if let Ok(Poll::Pending) = tokio::task::coop::unconstrained(first_step).await {
        tokio::spawn(task);
    }
}

/// Many small values take far more memory than their line, and count toward the allowance as such.
fn parse(line: Vec<u8>, held: &mut Held) -> Result<Request, BadLine> {
    held.grow(memchr::memchr_iter(b',', &line).count().min(MAX_VALUES) * VALUE_BYTES);
    read_request(&line)
}
