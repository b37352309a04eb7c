//! Timing, and the rows of the table.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::Client;

/// The pause before each timed call, as between an agent's calls.
pub const GAP: Duration = Duration::from_millis(20);

/// Times, in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, milliseconds: f64) {
        self.0.push(milliseconds);
    }

    pub fn time(&mut self, work: impl FnOnce()) {
        self.push(milliseconds(work));
    }

    pub fn time_after_gap(&mut self, work: impl FnOnce()) {
        self.push(after_gap(work));
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

pub fn after_gap(work: impl FnOnce()) -> f64 {
    std::thread::sleep(GAP);
    milliseconds(work)
}

pub fn row(measure: &str, ours: f64, unit: &str, other: &str, theirs: f64) {
    let digits = if theirs < 100.0 { 2 } else { 0 };
    println!(
        "| {measure} | {ours:.digits$} {unit} | {other} {theirs:.digits$} {unit} | {:.2} |",
        ours / theirs
    );
}

pub fn lone_row(measure: &str, figure: String) {
    println!("| {measure} | {figure} | | |");
}

pub fn execute(command: &mut Command) {
    assert!(
        command.stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap().success(),
        "{command:?}"
    );
}

pub fn true_call(workspace: &Path) -> Value {
    json!({ "tool": "execute_command", "args": { "argv": ["/bin/true"] }, "workspace": workspace })
}

pub fn call(client: &mut Client, payload: &Value) {
    client.call(payload.clone()).assert_clean();
}

/// `/bin/true` under bubblewrap, with the same namespaces, `/usr`, and a workspace.
pub fn bubblewrap(workspace: &Path) {
    let options = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr --symlink usr/bin /bin \
                   --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --bind";
    execute(
        Command::new("/usr/bin/bwrap")
            .env_clear()
            .args(options.split_whitespace())
            .args([workspace; 2])
            .arg("/bin/true"),
    );
}
