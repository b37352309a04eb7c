//! The lines on their way to one client.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use super::lock;
use crate::protocol::Reply;
use crate::sys::readiness;

/// With more than this unsent, a streaming call's output stays in its pipe.
pub const STREAM_BACKLOG: usize = 256 << 10;
/// With more than this unsent, the connection is not read and its calls do not start.
pub const BACKLOG: usize = 16 << 20;
/// A client that is over [`BACKLOG`] and reads nothing for this long is disconnected.
const STALL: Duration = Duration::from_secs(60);

/// A client's socket, with what it has yet to read. Sending never waits: senders ask for room first.
pub struct Outbox {
    pub socket: AsyncFd<UnixStream>,
    queue: Mutex<Queue>,
    unsent: watch::Sender<usize>,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// How much of the first line has been written.
    written: usize,
    closed: bool,
}

impl Outbox {
    /// Takes a non-blocking socket.
    pub fn new(socket: UnixStream) -> std::io::Result<Outbox> {
        let socket = readiness::watch(socket, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Outbox { socket, queue: Mutex::default(), unsent: watch::Sender::new(0) })
    }

    pub fn line(reply: &Reply) -> Vec<u8> {
        let mut line = serde_json::to_vec(reply).expect("replies have only text keys");
        line.push(b'\n');
        line
    }

    pub fn send(&self, reply: &Reply) {
        self.send_line(Outbox::line(reply));
    }

    pub fn send_line(&self, line: Vec<u8>) {
        let mut queue = lock(&self.queue);
        if !queue.closed {
            self.unsent.send_modify(|unsent| *unsent += line.len());
            queue.lines.push_back(line);
            if queue.lines.len() == 1 {
                self.flush(&mut queue);
            }
        }
    }

    pub fn has_room(&self, backlog: usize) -> bool {
        *self.unsent.borrow() <= backlog
    }

    /// Waits until at most `backlog` bytes are unsent.
    pub async fn room(&self, backlog: usize) {
        if !self.has_room(backlog) {
            self.unsent.subscribe().wait_for(|&unsent| unsent <= backlog).await.ok();
        }
    }

    /// Writes as the client reads, and returns when it has gone. A client that has only stopped
    /// sending has not gone: the kernel reports a hang-up once both directions are shut.
    pub async fn deliver(&self) {
        loop {
            tokio::select! {
                biased;
                ready = self.socket.writable() => match ready {
                    Ok(mut guard) if !guard.ready().is_write_closed() => guard.clear_ready(),
                    _ => return,
                },
                () = self.stalled() => {
                    return tracing::warn!("disconnecting a client that does not read its results");
                }
            }
            self.flush(&mut lock(&self.queue));
        }
    }

    /// Drops what is unsent, and whatever is sent later.
    pub fn close(&self) {
        self.shut(&mut lock(&self.queue));
    }

    async fn stalled(&self) {
        self.unsent.subscribe().wait_for(|&unsent| unsent > BACKLOG).await.ok();
        tokio::time::sleep(STALL).await;
    }

    fn flush(&self, queue: &mut Queue) {
        while let Some(line) = queue.lines.front() {
            match self.socket.get_ref().write(&line[queue.written..]) {
                Ok(count) => {
                    self.unsent.send_modify(|unsent| *unsent -= count);
                    queue.written += count;
                    if queue.written == line.len() {
                        queue.lines.pop_front();
                        queue.written = 0;
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => self.shut(queue),
            }
        }
    }

    fn shut(&self, queue: &mut Queue) {
        *queue = Queue { closed: true, ..Queue::default() };
        self.unsent.send_replace(0);
        self.socket.get_ref().shutdown(std::net::Shutdown::Both).ok();
    }
}
