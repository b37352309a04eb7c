//! Running a client outside and inside a sandbox.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub type Outcome<T> = Result<T, Box<dyn Error>>;

/// A debug build only shows that the benchmark runs.
pub const SCALE: usize = if cfg!(debug_assertions) { 1 } else { 20 };
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 5 };
/// Beside another build, each round is split into this many. It has only one first connection, whose time varies much.
pub const PARTS: usize = 10;

/// A client, and what it is compared with.
pub struct Comparison<'a> {
    /// Which client it is. It prints a line for each of `rows`.
    pub mode: &'a str,
    pub rows: &'a [&'a str],
    /// More keys for the top of the policy, and for its `network`. `FOLDER` in them is that of the client's files.
    pub top: &'a str,
    pub network: &'a str,
    /// The folder of another build's programs. Without one, the other side has no sandbox.
    pub baseline: Option<&'a Path>,
}

/// Prints a table of what the client prints on each side. Its files go in `folder`.
pub fn compare(folder: &Path, comparison: Comparison) -> Outcome<()> {
    let Comparison { mode, rows, top, network, baseline } = comparison;
    let policy = format!(
        r#"{{ {top} security: {{ sandbox: {{
            filesystem: {{ readOnlyPaths: ["FOLDER/client"] }}, resources: {{ maxExecutionTime: "5m" }},
            network: {{ hosts: {{ "bench.test": "127.0.0.1" }}, {network} }},
        }} }} }}"#
    );
    let at = |name: &str| folder.join(name);
    std::fs::copy(std::env::current_exe()?, at("client"))?;
    std::fs::write(at("policy.json5"), policy.replace("FOLDER", &folder.to_string_lossy()))?;
    std::fs::create_dir(at("workspace"))?;
    let sandboxed = |paddock: &Path, state: &str| {
        let mut command = Command::new(paddock);
        command.args(["run", "--config"]).arg(at("policy.json5")).arg("--").arg(at("client"));
        command.args([mode, "bench.test"]).current_dir(at("workspace"));
        command.env("PADDOCK_PRIVATE_DIR", at(state));
        command
    };
    let mut direct = Command::new(at("client"));
    direct.args([mode, "127.0.0.1"]);
    direct.env("NODE_EXTRA_CA_CERTS", at("server.pem")).env("TOKEN", "none");
    let ours = sandboxed(&programs().join("paddock"), "state");
    // Two builds are close, so it takes more rounds to tell them apart.
    let (mut sides, heading, rounds) = match baseline {
        Some(other) => {
            let theirs = sandboxed(&other.join("paddock"), "other-state");
            ([theirs, ours], "Baseline | This build", 10 * ROUNDS * PARTS)
        }
        None => ([direct, ours], "Direct | In a sandbox", ROUNDS),
    };

    let mut figures = vec![[Vec::new(), Vec::new()]; rows.len()];
    for round in 0..rounds {
        for side in [round % 2, (round + 1) % 2] {
            for (row, line) in figures.iter_mut().zip(output(&mut sides[side])?.lines()) {
                row[side].push(line.parse::<f64>()?);
            }
        }
    }
    println!(
        "| Median of {rounds} rounds | {heading} | Difference | Ratio |\n| --- | --- | --- | --- | --- |"
    );
    for (name, sides) in rows.iter().zip(figures) {
        let ratio = median(sides[0].iter().zip(&sides[1]).map(|it| it.1 / it.0).collect());
        let [theirs, ours] = sides.map(median);
        println!("| {name} | {theirs:.3} | {ours:.3} | {:+.3} | {ratio:.2} |", ours - theirs);
    }
    Ok(())
}

/// As in the tests, `PADDOCK_BIN_DIR` names other programs than those that Cargo built.
fn programs() -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_paddock")).with_file_name("");
    std::env::var_os("PADDOCK_BIN_DIR").map_or_else(built, PathBuf::from)
}

pub fn output(command: &mut Command) -> Outcome<String> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} ended with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
