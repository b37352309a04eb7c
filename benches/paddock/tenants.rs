//! The slowest call of one agent while another does its worst.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::*;
use crate::support::*;

const SPELL: Duration = Duration::from_secs(3);
const POLICY: &str = r"{ agents: { list: [
    { id: 'quiet' },
    { id: 'plain' },
    { id: 'masked', sandbox: { masking: { patterns: { ticket: '[A-Z]+-\\d+|[A-Z]{4}' } } } },
    { id: 'globs', sandbox: { filesystem: { deniedPaths: ['**/.env'] } } },
] } }";

pub fn run() {
    measure("masks 100 KB with a pattern that reads ahead", |_, client| {
        client.ask("mask", json!({ "agentId": "masked", "text": "A".repeat(100_000) }));
    });
    measure("asks for 64 mounts, each 2,000 folders deep", |supervisor, client| {
        let mount = |n| json!({ "source": supervisor.workspace, "target": format!("/m{n}{}", "/d".repeat(2000)) });
        client.call(call_of(
            "plain",
            "true",
            json!({ "mounts": (0..64).map(mount).collect::<Vec<_>>() }),
        ));
    });
    measure("leaves 12 results of 10 MB unread", |supervisor, client| {
        for _ in 0..12 {
            client.start(call_of("plain", "head -c 10000000 /dev/zero", json!({})));
        }
        std::thread::sleep(SPELL);
        wait_until("every result waits", || supervisor.status()["running"] == 0);
    });
    measure("sends refused calls without a pause", |_, client| {
        let refused =
            json!({ "agentId": "plain", "tool": "none", "args": { "a": "x".repeat(100_000) } });
        let ids: Vec<_> = (0..50).map(|_| client.start(refused.clone())).collect();
        ids.iter().for_each(|id| drop(client.result(id)));
    });
    let long = format!(
        "{}\n",
        json!({ "type": "tool-call", "payload": { "toolCallId": "long", "tool": "none", "agentId": "x".repeat(30 << 20) } })
    );
    measure("sends an `agentId` of 30 MB", |_, client| {
        client.send_raw(&long);
        client.result("long");
    });
    let tree = Scratch::new();
    for n in 0..50_000 {
        std::fs::File::create(tree.dir(format!("work/{}", n / 100)).join(n.to_string())).unwrap();
    }
    measure("cancels surveys of 50,000 files", |_, client| {
        let call = call_of("globs", "true", json!({ "workspace": tree.at("work") }));
        let ids: Vec<_> = (0..20).map(|_| client.start(call.clone())).collect();
        std::thread::sleep(GAP);
        ids.iter().for_each(|id| client.send("tool-cancel", json!({ "toolCallId": id })));
        ids.iter().for_each(|id| drop(client.result(id)));
    });
}

fn call_of(agent: &str, line: &str, fields: Value) -> Value {
    with(with(shell(line), json!({ "agentId": agent })), fields)
}

/// Repeats `load` for a spell, and times another agent's calls for as long as it goes on.
fn measure(what: &str, load: impl Fn(&Supervisor, &mut Client) + Sync) {
    let supervisor = Supervisor::start(POLICY);
    let payload = with(true_call(&supervisor.workspace), json!({ "agentId": "quiet" }));
    let (mut quiet, mut times) = (supervisor.connect(), Samples::default());
    call(&mut quiet, &payload);
    std::thread::scope(|scope| {
        let loader = scope.spawn(|| {
            let (mut client, started) = (supervisor.connect(), Instant::now());
            while started.elapsed() < SPELL {
                load(&supervisor, &mut client);
            }
        });
        while !loader.is_finished() {
            times.time_after_gap(|| call(&mut quiet, &payload));
        }
    });
    let files = std::fs::read_dir(supervisor.state.join("audit")).unwrap().flatten();
    let log = files.map(|file| file.metadata().unwrap().len()).sum::<u64>() as f64 / 1e6;
    let (slowest, peak) = (times.quantile(1.0), supervisor.megabytes("VmHWM"));
    lone_row(
        &format!("Another agent {what}"),
        format!("slowest {slowest:.0} ms, peak {peak} MiB, log {log:.1} MB"),
    );
}
