//! The worker's confinement, its death, and floods.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use paddock::egress::{WORKER_COMMAND, WORKER_ID, limits};

use super::*;

fn status(pid: i32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

/// The worker of this supervisor and no other.
pub(super) fn worker(supervisor: &Supervisor) -> Option<i32> {
    let is_child = |pid: &i32| status(*pid, "PPid") == Some(supervisor.pid().to_string());
    processes_with(WORKER_COMMAND).into_iter().find(is_child)
}

fn descriptors(pid: i32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

fn peak_megabytes(pid: i32) -> u64 {
    status(pid, "VmHWM").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

#[test]
fn the_worker_is_unprivileged_and_dies_with_the_supervisor() {
    let internet = Internet::start();
    let mut paddock = with_network(&internet, "");
    paddock.sh("true").assert_clean();
    assert_eq!(worker(&paddock), None, "a call without network started it");
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);

    let pid = worker(&paddock).unwrap();
    let ids = vec![WORKER_ID.to_string(); 4].join("\t");
    for (field, expected) in
        [("Uid", &*ids), ("Gid", &ids), ("Groups", ""), ("NoNewPrivs", "1"), ("Seccomp", "2")]
    {
        assert_eq!(status(pid, field).unwrap(), expected, "{field}");
    }
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_eq!(status(pid, set).unwrap(), "0".repeat(16), "{set}");
    }
    assert_eq!(fs::read_to_string(format!("/proc/{pid}/environ")).unwrap(), "LOCALDOMAIN=.\0");

    paddock.signal(Signal::SIGKILL);
    wait_until("the worker is gone", || !processes_with(WORKER_COMMAND).contains(&pid));
    // The next start removes what the killed supervisor left.
    paddock.restart();
}

#[test]
fn a_killed_worker_cuts_connections_and_is_replaced() {
    let internet = Internet::start();
    let paddock = with_network(
        &internet,
        r#"outbound: "restricted", allowedHosts: ["web.test:7", "other.test"]"#,
    );
    let script = r"
denied, other = socket.gethostbyname('denied.test'), socket.gethostbyname('other.test')
s = dial('web.test', 7); s.sendall(b'x'); s.recv(1); open('connected', 'w')
print(outcome(lambda: s.recv(1))); wait_for('replaced')
print(outcome(lambda: dial(denied, 80)), outcome(lambda: dial('web.test', 7)))
s = dial(other, 80); s.sendall(b'GET / HTTP/1.0\r\n\r\n'); print(everything(s).split()[-1])";
    let mut client = paddock.connect();
    let id = client.start(python_call(&paddock, script));
    wait_until("the tool is connected", || paddock.workspace.join("connected").exists());

    let first = worker(&paddock).unwrap();
    kill(Pid::from_raw(first), Signal::SIGKILL).unwrap();
    wait_until("there is a new worker", || worker(&paddock).is_some_and(|pid| pid != first));
    paddock.scratch.write("workspace/replaced", "");

    // Addresses from before the restart still stand for the same names.
    let answer = client.result(&id);
    assert_eq!(answer.stdout(), "ECONNRESET\nEACCES ok\nb'203.0.113.20'\n", "{}", answer.0);
    assert_eq!(answer.violations(), [("network.host", "denied.test:80")]);
    assert!(paddock.log().contains("the egress worker ended"));
}

#[test]
fn a_worker_killed_at_any_moment_lets_nothing_denied_out() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"deniedHosts: ["denied.test"]"#);
    let script = "until [ -e stop ]; do
        curl -s http://web.test http://denied.test --next -H 'Host: denied.test' http://web.test; done; true";
    let mut client = paddock.connect();
    let id = client.start(paddock.in_workspace(shell(script)));
    let mut killed = None;
    for round in 0..8 {
        wait_until("there is a new worker", || {
            worker(&paddock).is_some_and(|pid| Some(pid) != killed)
        });
        killed = worker(&paddock);
        std::thread::sleep(std::time::Duration::from_millis(round * round));
        kill(Pid::from_raw(killed.unwrap()), Signal::SIGKILL).unwrap();
    }
    paddock.scratch.write("workspace/stop", "");
    assert_eq!(client.result(&id)["success"], true);
    assert!(!internet.scratch.read("log").unwrap().contains("denied.test"));
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);
}

#[test]
fn a_flood_of_names_stops_at_the_limit_and_harms_no_other_call() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"outbound: "restricted", allowedHosts: ["web.test"]"#);
    let script = format!(
        r"
s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', 53))
query = lambda n: b'id\1\0\0\1' + bytes(6) + b'\x08n%07d\4test\0\0\1\0\1' % n
answered = 0
for n in range({} + 100): s.send(query(n)); answered += s.recv(512)[7]
print(answered); open('flooding', 'w')
for n in range(200000):
    s.send(query(n) if n % 2 else os.urandom(40))
    if n % 1000 == 0 and os.path.exists('stop'): break",
        limits::NAMES
    );
    let mut client = paddock.connect();
    let id = client.start(python_call(&paddock, &script));
    wait_until("the flood is on", || paddock.workspace.join("flooding").exists());
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);
    paddock.scratch.write("workspace/stop", "");

    let answer = client.result(&id);
    assert_eq!(answer.stdout(), format!("{}\n", limits::NAMES));
    assert!(
        answer["violations"].to_string().contains("past the limit of 4096 names"),
        "{}",
        answer.0
    );
    assert!(internet.saw("dns").iter().all(|name| name == "web.test"));
    assert!(peak_megabytes(worker(&paddock).unwrap()) < 100 && peak_megabytes(paddock.pid()) < 200);
}

#[test]
fn a_flood_of_connections_stops_at_the_limit_and_leaves_nothing_open() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["web.test:7"]"#);
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);
    let pid = worker(&paddock).unwrap();
    let idle = descriptors(pid);
    let script = format!(
        "
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held, address = [], socket.gethostbyname('web.test')
def hold(): s = dial(address, 7); s.sendall(b'x'); s.recv(1); held.append(s)
for _ in range({} + 50): outcome(hold)
print(len(held)); open('full', 'w'); wait_for('stop')",
        limits::CONNECTIONS
    );
    let mut client = paddock.connect();
    let id = client.start(python_call(&paddock, &script));
    wait_until("the tool holds all that it can", || paddock.workspace.join("full").exists());
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);
    paddock.scratch.write("workspace/stop", "");

    let answer = client.result(&id);
    assert_eq!(answer.stdout(), format!("{}\n", limits::CONNECTIONS));
    let message = answer.assert_violation("network.host", "web.test:7")["message"].to_string();
    assert!(message.contains("limit of 1024 open connections"), "{message}");
    wait_until("the worker has closed the call's sockets", || descriptors(pid) <= idle);
    assert!(peak_megabytes(pid) < 100);
}

#[test]
fn a_flood_of_destinations_stops_at_the_limit() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["2001:db8::/64:7"]"#);
    let script = format!(
        "print([outcome(lambda: dial('2001:db8::%x' % (n + 1), 7)) for n in range({} + 2)].count('ok'))",
        limits::DESTINATIONS
    );
    let answer = python(&paddock, &script);
    assert_eq!(answer.stdout(), format!("{}\n", limits::DESTINATIONS));
    assert_eq!(answer["hosts"].as_array().unwrap().len(), limits::DESTINATIONS);
    answer.assert_violation("network.host", "[2001:db8::402]:7");
}

#[test]
fn a_tool_that_ends_in_time_is_not_blamed_while_its_data_is_delivered() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let (mut client, limit) = (paddock.connect(), scaled(3.0));
    let call = python_call(&paddock, "socket.socket(); print('up', flush=True); input()");
    let id = client
        .hold(with(call, json!({"resources": {"maxExecutionTime": limit.as_millis() as u64}})));
    let worker = Pid::from_raw(worker(&paddock).unwrap());
    kill(worker, Signal::SIGSTOP).unwrap();
    client.input(&id, "\n");
    std::thread::sleep(limit + std::time::Duration::from_secs(1));
    kill(worker, Signal::SIGCONT).unwrap();
    client.result(&id).assert_clean();
}
