//! A supervisor that is short of descriptors or threads.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::faults::worker;
use super::*;
use crate::blindness::ALL_IN_USE;
use crate::blindness::tracer::Tracer;

fn streaming(supervisor: &Supervisor, script: &str) -> Value {
    let prelude = "def step(text): print(text, flush=True); input()\n";
    with(python_call(supervisor, &format!("{prelude}{script}")), json!({ "stream": true }))
}

#[test]
fn a_socket_that_cannot_be_looked_at_does_not_listen() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let script =
        "s = socket.socket(); s.bind(('', 8000)); step('bound'); step(f'{outcome(s.listen)}.')";
    let mut client = paddock.connect();
    let id = client.start(streaming(&paddock, script));
    client.read_until(&id, "bound\n");
    paddock.limit_descriptors(ALL_IN_USE);
    client.input(&id, "\n");
    assert_eq!(client.read_until(&id, ".\n"), "ENETDOWN.\n");
}

#[test]
fn a_call_keeps_its_names_when_a_new_worker_cannot_be_reached_at_first() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let script = r"
def get(address):
    with dial(address, 80) as s: s.sendall(b'GET / HTTP/1.0\r\n\r\n'); return everything(s).split()[-1].decode()
other = socket.gethostbyname('other.test'); step('named')
step(f'{outcome(socket.socket)}.')
socket.gethostbyname('web.test'); print(get(other), end='!\n')";
    let mut client = paddock.connect();
    let id = client.start(streaming(&paddock, script));
    client.read_until(&id, "named\n");
    let first = worker(&paddock).unwrap();
    kill(Pid::from_raw(first), Signal::SIGKILL).unwrap();
    wait_until("there is a new worker", || worker(&paddock).is_some_and(|pid| pid != first));

    // The first new thread makes the resolver's socket. The second would take the names over.
    let tracer = Tracer::fail(&paddock, "clone,clone3", &[], "EAGAIN:when=2");
    client.input(&id, "\n");
    assert_eq!(client.read_until(&id, ".\n"), "ENETDOWN.\n");
    drop(tracer);
    client.input(&id, "\n");
    assert_eq!(client.read_until(&id, "\n"), "203.0.113.20!\n");
    client.release(&id).assert_clean();
}

#[test]
fn a_call_whose_socket_buffers_cannot_be_counted_is_stopped() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let mut client = paddock.connect();
    let script = "import time; s = socket.socket(); print('made', flush=True); time.sleep(30)";
    let id = client.start(streaming(&paddock, script));
    client.read_until(&id, "made\n");
    paddock.limit_descriptors(ALL_IN_USE);
    assert!(
        client.result(&id).assert_error("sandbox_unavailable").message().contains("socket buffers")
    );
}
