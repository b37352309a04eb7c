//! Whatever one agent does, another is served, the supervisor stops when told, and the first can clean up.

mod disk;
mod hangs;
mod records;
mod text;

use serde_json::{Value, json};

use crate::support::*;

/// Agents `one` and `other`, with `keys` added to the first and `top` to the file.
fn two_agents(keys: &str, top: &str) -> String {
    format!("{{ agents: {{ list: [{{ id: 'one', {keys} }}, {{ id: 'other' }}] }}, {top} }}")
}

/// A command of agent `one`, with more `fields`.
fn as_one(line: &str, fields: Value) -> Value {
    with(with(shell(line), json!({"agentId": "one"})), fields)
}

#[track_caller]
fn assert_other_is_served(client: &mut Client) {
    client.call(with(shell("true"), json!({"agentId": "other"}))).assert_clean();
}

fn audit_records(supervisor: &Supervisor) -> Vec<Value> {
    let log = supervisor.scratch.read("state/audit/audit.jsonl").unwrap();
    // The last line may be half written.
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
