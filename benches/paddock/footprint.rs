//! Memory, size, and the rate of output.

use std::process::Stdio;

use serde_json::json;

use crate::build::Build;
use crate::measure::*;
use crate::support::*;

const CALLS: usize = 32;
const MEBIBYTE: f64 = (1 << 20) as f64;

/// The proportional set size of a supervisor and all its processes but the tools, in MiB.
pub fn memory(supervisor: &Supervisor) -> f64 {
    let is_own = |pid: &i32| {
        std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.ends_with("paddockd"))
    };
    let pss = |pid: i32| {
        let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        text.lines().find_map(|line| {
            line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<f64>().ok()
        })
    };
    descendants(supervisor.pid())
        .into_iter()
        .filter(is_own)
        .chain([supervisor.pid()])
        .filter_map(pss)
        .sum::<f64>()
        / 1024.0
}

pub fn run() {
    lone_row(
        "Client binary",
        format!("{:.2} MiB", binary("paddock").metadata().unwrap().len() as f64 / MEBIBYTE),
    );
    let supervisor = Supervisor::start("{}");
    let mut client = supervisor.connect();
    for _ in 0..20 {
        call(&mut client, &true_call(&supervisor.workspace));
    }
    std::thread::sleep(GAP * 10);
    let idle = memory(&supervisor);
    lone_row("Supervisor, helpers and spares, idle", format!("{idle:.1} MiB"));
    let held: Vec<_> =
        (0..CALLS).map(|_| client.hold(supervisor.in_workspace(json!({})))).collect();
    lone_row(
        "Each running call",
        format!("{:.2} MiB", (memory(&supervisor) - idle) / CALLS as f64),
    );
    held.iter().for_each(|id| drop(client.release(id)));
}

pub const UNLIMITED_OUTPUT: &str =
    "{ security: { sandbox: { resources: { maxOutputSize: 'unlimited' } } } }";

pub fn stream() {
    let supervisor = Supervisor::start(UNLIMITED_OUTPUT);
    let before = supervisor.megabytes("VmHWM");
    let mut samples = Samples::default();
    (0..3).for_each(|_| samples.time(|| stream_a_gigabyte(&Build::this(), &supervisor)));
    let grown = supervisor.megabytes("VmHWM") - before;
    lone_row(
        "Streaming 1 GB through `paddock run`",
        format!("{:.0} MB/s, peak memory up {grown} MiB", 1e6 / samples.median()),
    );
}

pub fn stream_a_gigabyte(build: &Build, supervisor: &Supervisor) {
    let mut command = build.run(supervisor, &["head", "-c", "1GB", "/dev/zero"]);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = std::io::BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
    assert_eq!(std::io::copy(&mut output, &mut std::io::sink()).unwrap(), 1_000_000_000);
    assert!(child.wait().unwrap().success());
}
