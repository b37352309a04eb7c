//! Output, patterns and readers.

use std::fs;
use std::process::Command;

use super::*;

/// No automaton for this fits its cache, so every byte is costly.
const SLOW_MASKING: &str = "sandbox: { masking: { patterns: { slow: '[ab]*a[ab]{200}c' } } }";

fn slow_text(letters: usize) -> String {
    let mut seed = 1_u32;
    let letter = || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        if seed >> 31 == 0 { 'a' } else { 'b' }
    };
    std::iter::repeat_with(letter).take(letters).collect::<String>() + &"a".repeat(201) + "c"
}

#[test]
fn slow_masking_holds_up_no_other_agent_even_on_the_same_connection() {
    let supervisor = Supervisor::start(&two_agents(SLOW_MASKING, ""));
    let mut gateway = supervisor.connect();
    assert_other_is_served(&mut gateway);
    let text = slow_text(60_000);
    gateway.send("mask", json!({"agentId": "one", "text": text}));
    gateway.send("version", json!({}));
    gateway.start(with(shell("true"), json!({"agentId": "other"})));
    let kinds = [(); 3].map(|()| gateway.receive().unwrap()["type"].take());
    assert_eq!(kinds, ["tool-result", "masked", "version"]);
}

#[test]
fn masking_the_warning_about_a_burst_holds_up_no_other_agents_refusal() {
    let supervisor = Supervisor::start(&two_agents(SLOW_MASKING, ""));
    let mut gateway = supervisor.connect();
    let reads = "for n in $(seq 12); do cat /root/$n; done";
    let slow = gateway.start(as_one(reads, json!({"sessionKey": slow_text(60_000)})));
    // The warning comes between the record and the result.
    let is_end = |record: &Value| record["event"] == "end";
    wait_until("the call is recorded", || audit_records(&supervisor).iter().any(is_end));
    let refused = gateway.start(with(shell("true"), json!({"agentId": "other", "mode": "off"})));
    let first = Answer(gateway.expect("tool-result"));
    assert_eq!(first["toolCallId"], refused);
    assert_eq!(first.violations().len(), 1);
    gateway.result(&slow);
    assert!(supervisor.log().contains("violation burst"));
}

#[test]
fn masked_text_that_nobody_reads_counts_on_all_of_a_users_connections() {
    let supervisor = Supervisor::start(&two_agents("", ""));
    let payload = json!({"agentId": "one", "text": "x".repeat(30 << 20)});
    let line = format!("{}\n", json!({"type": "mask", "payload": payload}));
    let deaf = [(); 9].map(|()| {
        let mut deaf = supervisor.connect();
        deaf.send_raw(&line);
        std::io::Read::read_exact(&mut deaf.stream(), &mut [0]).unwrap();
        deaf
    });
    let ask = |agent| supervisor.connect().ask("mask", json!({"agentId": agent, "text": "x"}));
    assert_eq!(ask("one")["payload"]["code"], "busy");
    assert_eq!(ask("other")["type"], "masked");
    drop(deaf);
    wait_until("the agent is served again", || ask("one")["type"] == "masked");
}

#[test]
fn a_pattern_that_reads_far_ahead_masks_a_megabyte() {
    let masking = r"sandbox: { masking: { patterns: { ticket: '[A-Z]+-\\d+|[A-Z]{4}' } } }";
    let supervisor = Supervisor::start(&two_agents(masking, ""));
    // Searching afresh from each match would read 125 GB.
    let reply =
        supervisor.connect().ask("mask", json!({"agentId": "one", "text": "A".repeat(1 << 20)}));
    assert_eq!(reply["payload"]["text"].as_str().unwrap().matches("[TICKET_").count(), 1 << 18);
}

#[test]
fn results_that_wait_for_their_reader_take_no_more_memory_than_their_output() {
    const SIZE: usize = 10_000_000;
    let supervisor = Supervisor::start(&two_agents("", ""));
    let mut deaf = supervisor.connect();
    // In JSON these take six, six, three and two bytes each.
    for byte in [r"\0", r"\0", r"\377", "\""].repeat(3) {
        deaf.start(as_one(&format!("head -c {SIZE} /dev/zero | tr '\\0' '{byte}'"), json!({})));
    }
    let ends =
        || audit_records(&supervisor).iter().filter(|record| record["event"] == "end").count();
    wait_until("the first result waits", || ends() > 0);
    assert_other_is_served(&mut supervisor.connect());
    for count in 2..=13 {
        wait_until("the next result waits", || ends() >= count);
    }
    wait_until("every result waits", || supervisor.status()["running"] == 0);
    assert!(!supervisor.log().contains("disconnecting"));
    let peak = supervisor.megabytes("VmHWM");
    assert!(peak < 256, "{peak} MB");
}

#[test]
fn a_large_result_arrives_whole_whatever_it_needs_escaped() {
    let supervisor = Supervisor::start("{}");
    let bytes: Vec<u8> = (0..=255).chain("沙箱".bytes()).cycle().take(600_000).collect();
    supervisor.scratch.write("workspace/bytes", &bytes);
    assert!(supervisor.sh("cat bytes").assert_clean().stdout() == String::from_utf8_lossy(&bytes));
}

#[test]
fn a_stream_that_nobody_reads_gives_its_slot_to_a_call_that_waits() {
    let supervisor = Supervisor::start(&two_agents("maxConcurrent: 2", ""));
    let mut deaf = supervisor.connect();
    let stream = as_one("echo up; read go; head -c 5000000 /dev/zero", json!({"stream": true}));
    let ids = [(); 2].map(|()| deaf.hold(stream.clone()));
    ids.iter().for_each(|id| deaf.input(id, "go\n"));
    supervisor.connect().call(as_one("true", json!({}))).assert_clean();
    let mut messages = ids.map(|id| deaf.result(&id).message().to_owned());
    messages.sort();
    assert!(messages[0].is_empty() && messages[1].contains("stopped reading"), "{messages:?}");
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing_and_tells_what_it_lost() {
    let scratch = Scratch::new();
    let pipe = scratch.at("pipe");
    assert_eq!(run(Command::new("mkfifo").arg(&pipe)).code, 0);
    let mut ends = fs::File::options().read(true).write(true).open(&pipe).unwrap();
    rustix::io::ioctl_fionbio(&ends, true).unwrap();
    let wrapper = ["sh", "-c", &format!("exec \"$@\" 2>{pipe}"), "sh"];
    let mut supervisor = Supervisor::start_in(scratch, &two_agents("", ""), &wrapper);
    while std::io::Write::write(&mut ends, b"-").is_ok() {}
    let before = supervisor.status()["policyDigest"].take();
    fs::write(&supervisor.config, two_agents("maxConcurrent: 3", "")).unwrap();
    supervisor.signal(nix::sys::signal::Signal::SIGHUP);
    wait_until("the reload is recorded", || audit_records(&supervisor).len() == 2);
    assert_ne!(supervisor.status()["policyDigest"], before);
    assert_other_is_served(&mut supervisor.connect());
    let mut log = Vec::new();
    std::io::Read::read_to_end(&mut ends, &mut log).unwrap_err();
    assert!(supervisor.stop().is_some_and(|status| status.success()));
    std::io::Read::read_to_end(&mut ends, &mut log).unwrap_err();
    assert!(String::from_utf8_lossy(&log).contains("lines of this log were lost"));
}

#[test]
fn with_more_agents_than_slots_one_still_runs_several_calls() {
    let agents: String = (0..20).map(|n| format!("{{ id: 'a{n}' }},")).collect();
    let policy =
        format!("{{ supervisor: {{ maxConcurrent: 8 }}, agents: {{ list: [{agents}] }} }}");
    let supervisor = Supervisor::start(&policy);
    let mut gateway = supervisor.connect();
    for _ in 0..6 {
        gateway.start_held(json!({"agentId": "a0"}));
    }
    let status = || supervisor.status();
    wait_until("half of the slots are in use", || {
        status()["running"] == 4 && status()["queued"] == 2
    });
    gateway.call(with(shell("true"), json!({"agentId": "a1"}))).assert_clean();
}
