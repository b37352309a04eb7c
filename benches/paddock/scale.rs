//! How a call's cost grows at ten times the usual.

use serde_json::{Value, json};

use crate::measure::*;
use crate::support::*;

const ROUNDS: usize = 60;
const AT_ONCE: usize = 256;

pub fn run() {
    let sandbox = |keys: Value| json!({ "security": { "sandbox": keys } });
    compare("500 path rules: 250 granted, 250 denied", &[], |scratch| {
        let granted: Vec<_> = (0..250).map(|n| scratch.dir(format!("grants/{n}"))).collect();
        let denied: Vec<_> =
            (0..250).map(|n| scratch.write(&format!("workspace/{n}"), "")).collect();
        sandbox(json!({ "filesystem": { "readOnlyPaths": granted, "deniedPaths": denied } }))
    });
    compare("1,000 hosts", &[], |_| {
        let hosts: Vec<_> = (0..1000).map(|n| format!("host{n}.example.test")).collect();
        sandbox(json!({ "network": { "outbound": "restricted", "allowedHosts": hosts } }))
    });
    compare("200 agents", &[], |scratch| {
        let agent =
            |n| json!({ "id": format!("a{n}"), "workspace": scratch.dir(format!("agents/{n}")) });
        let agents: Vec<_> =
            (1..200).map(agent).chain([json!({ "id": "first", "default": true })]).collect();
        json!({ "agents": { "list": agents } })
    });
    let place = Scratch::new();
    let folder = place.path().display();
    let mounts = format!(
        "for n in $(seq 1000); do mkdir {folder}/$n && mount -t tmpfs none {folder}/$n || exit; done; exec \"$@\""
    );
    compare("A host with 1,000 mounts", &["unshare", "-m", "sh", "-c", &mounts, "sh"], |_| {
        json!({})
    });
    at_once();
}

/// Rows for a call that finds a spare, and for one that does not because its limits are new.
fn compare(name: &str, wrapper: &[&str], policy: impl Fn(&Scratch) -> Value) {
    let scratch = Scratch::new();
    let policy = policy(&scratch).to_string();
    let supervisors = [Supervisor::start_in(scratch, &policy, wrapper), Supervisor::start("{}")];
    let mut clients = supervisors.each_ref().map(Supervisor::connect);
    for (kind, vary) in [("", 0), (", no spare", 1)] {
        let mut samples = <[Samples; 2]>::default();
        for round in 0..ROUNDS {
            for ((supervisor, client), samples) in
                supervisors.iter().zip(&mut clients).zip(&mut samples)
            {
                let payload = with(
                    true_call(&supervisor.workspace),
                    json!({ "resources": { "maxProcesses": 100 + round * vary } }),
                );
                std::thread::sleep(GAP * 2);
                samples.time_after_gap(|| call(client, &payload));
            }
        }
        row(
            &format!("{name}{kind}"),
            samples[0].median(),
            "ms",
            "default policy",
            samples[1].median(),
        );
    }
}

fn at_once() {
    let supervisor =
        Supervisor::start(&json!({ "supervisor": { "maxConcurrent": AT_ONCE + 1 } }).to_string());
    let mut clients: Vec<_> = (0..AT_ONCE).map(|_| supervisor.connect()).collect();
    let (mut starting, mut held) = (Samples::default(), Vec::new());
    starting.time(|| {
        let payload = supervisor
            .in_workspace(with(shell("echo in; read line; true"), json!({ "stream": true })));
        held = clients.iter_mut().map(|client| client.start(payload.clone())).collect();
        clients.iter_mut().zip(&held).for_each(|(client, id)| drop(client.read_until(id, "in")));
    });
    let memory = crate::footprint::memory(&supervisor);
    lone_row(
        "256 calls at once: until all run",
        format!("{:.0} ms, {memory:.0} MiB in all", starting.median()),
    );
    let (mut client, mut samples) = (supervisor.connect(), Samples::default());
    (0..ROUNDS).for_each(|_| {
        samples.time_after_gap(|| call(&mut client, &true_call(&supervisor.workspace)))
    });
    lone_row("One more call beside those", format!("{:.2} ms", samples.median()));
    clients
        .iter_mut()
        .zip(&held)
        .for_each(|(client, id)| drop(client.release(id).assert_clean().to_owned()));
}
