//! A connection to a supervisor that speaks plain JSON.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde_json::{Value, json};

use super::{Answer, patience};

/// One connection. Every read and write has a deadline.
pub struct Client {
    reader: BufReader<UnixStream>,
    /// Messages that were passed over while waiting for another.
    passed: Vec<Value>,
    calls: u64,
}

impl Client {
    /// Connects as the calling thread's user.
    pub fn connect(socket: &Path) -> Client {
        let stream = UnixStream::connect(socket).expect("connect to the supervisor");
        stream.set_read_timeout(Some(patience())).unwrap();
        stream.set_write_timeout(Some(patience())).unwrap();
        Client { reader: BufReader::new(stream), passed: Vec::new(), calls: 0 }
    }

    /// Connects as `uid`, with the group of the same number and the supplementary `groups`.
    pub fn connect_as(socket: &Path, uid: u32, groups: &[u32]) -> Client {
        // The kernel keeps credentials for each thread, and these calls change only the caller's.
        let connect = || {
            let (user, group) = (Uid::from_raw(uid), Gid::from_raw(uid));
            let groups: Vec<Gid> = groups.iter().map(|&gid| Gid::from_raw(gid)).collect();
            set_thread_groups(&groups).unwrap();
            set_thread_res_gid(group, group, group).unwrap();
            set_thread_res_uid(user, user, user).unwrap();
            Client::connect(socket)
        };
        std::thread::scope(|scope| scope.spawn(connect).join().unwrap())
    }

    pub fn stream(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// Sends bytes as they are.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).expect("write to the supervisor");
    }

    /// Sends one message.
    pub fn send(&mut self, kind: &str, payload: Value) {
        self.send_raw(format!("{}\n", json!({"type": kind, "payload": payload})));
    }

    /// The next whole message, or `None` once the supervisor has closed the connection.
    #[track_caller]
    pub fn receive(&mut self) -> Option<Value> {
        if self.passed.is_empty() { self.read() } else { Some(self.passed.remove(0)) }
    }

    /// The payload of the next message of type `kind`. Others are kept for later.
    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        self.first(|message| message["type"] == kind)
    }

    /// Sends a `tool-call` and returns its `toolCallId`, which is made up if `payload` has none.
    pub fn start(&mut self, mut payload: Value) -> String {
        self.calls += 1;
        if payload["toolCallId"].is_null() {
            payload["toolCallId"] = format!("call-{}", self.calls).into();
        }
        let id = payload["toolCallId"].as_str().unwrap().to_owned();
        self.send("tool-call", payload);
        id
    }

    /// Waits for the result of the call `id`. Other messages are kept for later.
    #[track_caller]
    pub fn result(&mut self, id: &str) -> Answer {
        Answer(self.first(|m| m["type"] == "tool-result" && m["payload"]["toolCallId"] == id))
    }

    /// Makes one call and waits for its result.
    #[track_caller]
    pub fn call(&mut self, payload: Value) -> Answer {
        let id = self.start(payload);
        self.result(&id)
    }

    /// Sends a message that names no call, and gives the whole answer.
    #[track_caller]
    pub fn ask(&mut self, kind: &str, payload: Value) -> Value {
        self.send(kind, payload);
        self.read().expect("an answer")
    }

    /// Starts a command that runs until [`Client::release`], with `fields` added to its call.
    pub fn start_held(&mut self, fields: Value) -> String {
        self.start(with(with(shell("echo up; cat"), json!({"stream": true})), fields))
    }

    /// Like [`Client::start_held`], and waits until the command runs.
    #[track_caller]
    pub fn hold(&mut self, fields: Value) -> String {
        let id = self.start_held(fields);
        self.read_until(&id, "up\n");
        id
    }

    /// Ends a streaming call's input, and waits for its result.
    #[track_caller]
    pub fn release(&mut self, id: &str) -> Answer {
        self.send("tool-input", json!({"toolCallId": id, "eof": true}));
        self.result(id)
    }

    pub fn input(&mut self, id: &str, bytes: impl AsRef<[u8]>) {
        self.send("tool-input", json!({"toolCallId": id, "data": BASE64.encode(bytes)}));
    }

    /// The next piece of a streaming call's output, from either stream. The call must not end first.
    #[track_caller]
    pub fn output(&mut self, id: &str) -> Vec<u8> {
        let piece = self.first(|message| {
            message["payload"]["toolCallId"] == id
                && (message["type"] == "tool-output" || message["type"] == "tool-result")
        });
        let Some(data) = piece["data"].as_str() else { panic!("the call ended: {piece}") };
        BASE64.decode(data).unwrap()
    }

    /// Reads a streaming call's output until it has held `text`, and gives what was read.
    #[track_caller]
    pub fn read_until(&mut self, id: &str, text: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(text) {
            seen += &String::from_utf8_lossy(&self.output(id));
        }
        seen
    }

    #[track_caller]
    fn first(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.passed.iter().position(&wanted) {
            return self.passed.remove(index)["payload"].take();
        }
        loop {
            let Some(mut message) = self.read() else { panic!("closed after {:?}", self.passed) };
            if wanted(&message) {
                return message["payload"].take();
            }
            self.passed.push(message);
        }
    }

    #[track_caller]
    fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        match self.reader.read_line(&mut line) {
            Ok(0) => None,
            Ok(_) => Some(serde_json::from_str(&line).expect("a line of JSON")),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => None,
            Err(error) => panic!("no message ({error}) after {:?}", self.passed),
        }
    }
}

/// `base` with the top-level fields of `more` added.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The payload of a call that runs `line` in a shell. It names no workspace.
pub fn shell(line: &str) -> Value {
    json!({"tool": "execute_command", "args": {"command": line}})
}
