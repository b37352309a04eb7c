//! The cost of masking, with every detector and one pattern on: in this process, and through a supervisor.

use paddock::mask::Tables;
use serde_json::json;

use crate::build::Build;
use crate::measure::*;
use crate::support::*;

const DETECTORS: [&str; 5] = ["phone", "nationalId", "email", "bankCard", "secret"];
const PATTERN: (&str, &str) = ("staff", r"\bEMP-\d{6}\b");
/// Each text is repeated to about this many bytes.
const TOTAL: usize = 200_000_000;

/// Numbers that look random, and are the same in each run.
fn scrambled(count: u64) -> impl Iterator<Item = u64> {
    (1..=count).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// A service's log, with a phone number and an address in one line of twenty.
fn log() -> String {
    let line = |n: u64| {
        let who = match (n >> 40) % 20 {
            0 => format!(" 用户138{:08} u{}@example.com", n % 100_000_000, n % 9973),
            _ => String::new(),
        };
        let (minute, order, millis) = (n % 60, n % 1_000_000, n % 900);
        format!(
            "2025-03-01T09:{minute:02}:00Z INFO req={n:x} GET /api/orders/{order} 200 {millis}ms{who}\n"
        )
    };
    scrambled(100_000).map(line).collect()
}

/// Half of its bytes are values, and nearly all of those differ.
fn customers() -> String {
    let line = |n: u64| {
        format!("张三,138{:08},u{}@example.com,上海市浦东新区\n", n % 100_000_000, n >> 44)
    };
    scrambled(100_000).map(line).collect()
}

pub fn run() {
    let source =
        include_str!("../../src/mask/tests.rs").to_owned() + include_str!("../../docs/audit.md");
    for (name, text) in
        [("a log", log()), ("code and prose", source), ("a customer list", customers())]
    {
        let session = Scratch::new();
        let masker = Tables::default().masker(DETECTORS, [PATTERN], Some(session.path())).unwrap();
        let (mut samples, mut stream, rounds) =
            (Samples::default(), masker.output_stream(), TOTAL / text.len());
        samples.time(|| {
            for piece in (0..rounds).flat_map(|_| text.as_bytes().chunks(64 << 10)) {
                std::hint::black_box(stream.push(piece));
            }
        });
        lone_row(&format!("Masking {name}"), rate(rounds * text.len(), &samples));
    }
    through_a_call();
    small_calls();
}

/// What a call with little text pays, at first and from then on, beside an agent without masking.
fn small_calls() {
    const AGENTS: usize = 30;
    const ROUNDS: usize = 300;
    let masking = json!({"detectors": DETECTORS, "patterns": {PATTERN.0: PATTERN.1}});
    let agents = (0..AGENTS).flat_map(|n| {
        [
            json!({"id": format!("masked{n}"), "sandbox": {"masking": masking}}),
            json!({"id": format!("plain{n}")}),
        ]
    });
    let supervisor =
        Supervisor::start(&json!({"agents": {"list": Vec::from_iter(agents)}}).to_string());
    let mut client = supervisor.connect();
    let echo = supervisor.in_workspace(shell("echo 13812345678"));
    let firsts: Vec<usize> = (0..AGENTS).collect();
    for (measure, numbers) in
        [("A masked agent's first call", firsts), ("A masked call", vec![0; ROUNDS])]
    {
        let [mut masked, mut plain] = <[Samples; 2]>::default();
        for n in numbers {
            for (kind, samples) in [("masked", &mut masked), ("plain", &mut plain)] {
                let payload = with(echo.clone(), json!({"agentId": format!("{kind}{n}")}));
                samples.time_after_gap(|| call(&mut client, &payload));
            }
        }
        row(&format!("{measure}, median"), masked.median(), "ms", "no masking", plain.median());
    }
}

/// A supervisor that masks, with a log in its workspace.
pub fn with_log(build: &Build) -> Supervisor {
    let masking = json!({"detectors": DETECTORS, "patterns": {PATTERN.0: PATTERN.1}});
    let keys = json!({"resources": {"maxOutputSize": "unlimited"}, "masking": masking});
    let supervisor = build.start(&json!({"security": {"sandbox": keys}}).to_string());
    supervisor.scratch.write("workspace/log", log());
    supervisor
}

/// Prints the log until about [`TOTAL`] bytes are out, and gives their number.
pub fn print_log(build: &Build, supervisor: &Supervisor) -> usize {
    let length = supervisor.workspace.join("log").metadata().unwrap().len() as usize;
    execute(build.run(supervisor, &["cat"]).args(vec!["log"; TOTAL / length]));
    TOTAL / length * length
}

fn through_a_call() {
    let supervisor = with_log(&Build::this());
    let (mut samples, mut bytes, before) = (Samples::default(), 0, supervisor.megabytes("VmHWM"));
    samples.time(|| bytes = print_log(&Build::this(), &supervisor));
    let grown = supervisor.megabytes("VmHWM") - before;
    let figure = format!("{}, peak memory up {grown} MiB", rate(bytes, &samples));
    lone_row("Masking a log through `paddock run`", figure);
}

fn rate(bytes: usize, samples: &Samples) -> String {
    format!("{:.0} MB/s", bytes as f64 / 1e3 / samples.median())
}
