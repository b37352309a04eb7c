//! How a call's cost grows at ten times the usual.

use serde_json::{Value, json};

use crate::build::Build;
use crate::measure::*;
use crate::support::*;

const ROUNDS: usize = 60;
const AT_ONCE: usize = 256;

/// One thing at ten times the usual.
pub struct Setting {
    pub name: &'static str,
    /// What the supervisor is started under.
    wrapper: &'static [&'static str],
    policy: fn(&Scratch) -> Value,
}

/// `$0` is a folder for the mounts.
const MOUNTS: &str =
    r#"for n in $(seq 1000); do mkdir $0/$n && mount -t tmpfs none $0/$n || exit; done; exec "$@""#;

pub const SETTINGS: [Setting; 4] = [
    Setting {
        name: "500 path rules: 250 granted, 250 denied",
        wrapper: &[],
        policy: |scratch| {
            let granted: Vec<_> = (0..250).map(|n| scratch.dir(format!("grants/{n}"))).collect();
            let denied: Vec<_> =
                (0..250).map(|n| scratch.write(&format!("workspace/{n}"), "")).collect();
            sandbox(json!({ "filesystem": { "readOnlyPaths": granted, "deniedPaths": denied } }))
        },
    },
    Setting {
        name: "1,000 hosts",
        wrapper: &[],
        policy: |_| {
            let hosts: Vec<_> = (0..1000).map(|n| format!("host{n}.example.test")).collect();
            sandbox(json!({ "network": { "outbound": "restricted", "allowedHosts": hosts } }))
        },
    },
    Setting {
        name: "200 agents",
        wrapper: &[],
        policy: |scratch| {
            let agent = |n| json!({ "id": format!("a{n}"), "workspace": scratch.dir(format!("agents/{n}")) });
            let agents: Vec<_> =
                (1..200).map(agent).chain([json!({ "id": "first", "default": true })]).collect();
            json!({ "agents": { "list": agents } })
        },
    },
    Setting {
        name: "A host with 1,000 mounts",
        wrapper: &["unshare", "-m", "sh", "-c", MOUNTS],
        policy: |_| json!({}),
    },
];

/// A row's suffix, and whether each call has new limits, so that it finds no spare.
pub const KINDS: [(&str, bool); 2] = [("", false), (", no spare", true)];

fn sandbox(keys: Value) -> Value {
    json!({ "security": { "sandbox": keys } })
}

impl Setting {
    pub fn start(&self, build: &Build) -> Supervisor {
        let scratch = Scratch::new();
        let (policy, folder) = ((self.policy)(&scratch).to_string(), scratch.dir("mounts"));
        let folder = folder.to_str().filter(|_| !self.wrapper.is_empty());
        build.start_in(scratch, &policy, &[self.wrapper, folder.as_slice()].concat())
    }
}

pub fn run() {
    SETTINGS.iter().for_each(compare);
    let mut crowd = Crowd::start(&Build::this());
    let memory = crate::footprint::memory(&crowd.supervisor);
    lone_row(
        "256 calls at once: until all run",
        format!("{:.0} ms, {memory:.0} MiB in all", crowd.starting),
    );
    let (mut client, mut samples) = (crowd.supervisor.connect(), Samples::default());
    let payload = true_call(&crowd.supervisor.workspace);
    (0..ROUNDS).for_each(|_| samples.time_after_gap(|| call(&mut client, &payload)));
    lone_row("One more call beside those", format!("{:.2} ms", samples.median()));
    crowd.release();
}

fn compare(setting: &Setting) {
    let supervisors = [setting.start(&Build::this()), Supervisor::start("{}")];
    let mut clients = supervisors.each_ref().map(Supervisor::connect);
    for (kind, vary) in KINDS {
        let mut samples = <[Samples; 2]>::default();
        for round in 0..ROUNDS {
            for ((supervisor, client), samples) in
                supervisors.iter().zip(&mut clients).zip(&mut samples)
            {
                samples.push(one_call(supervisor, client, vary.then_some(round)));
            }
        }
        let name = format!("{}{kind}", setting.name);
        row(&name, samples[0].median(), "ms", "default policy", samples[1].median());
    }
}

/// The milliseconds that a call takes. One with a `round` has limits of its own.
pub fn one_call(supervisor: &Supervisor, client: &mut Client, round: Option<usize>) -> f64 {
    let limits = json!({ "resources": { "maxProcesses": 100 + round.unwrap_or(0) } });
    let payload = with(true_call(&supervisor.workspace), limits);
    std::thread::sleep(GAP * 2);
    after_gap(|| call(client, &payload))
}

/// A supervisor with 256 running calls.
pub struct Crowd {
    held: Vec<(Client, String)>,
    pub supervisor: Supervisor,
    /// The milliseconds until all ran.
    pub starting: f64,
}

impl Crowd {
    pub fn start(build: &Build) -> Crowd {
        let supervisor =
            build.start(&json!({ "supervisor": { "maxConcurrent": AT_ONCE + 1 } }).to_string());
        let mut clients: Vec<_> = (0..AT_ONCE).map(|_| supervisor.connect()).collect();
        let payload = supervisor
            .in_workspace(with(shell("echo in; read line; true"), json!({ "stream": true })));
        let mut ids = Vec::new();
        let starting = milliseconds(|| {
            ids = clients.iter_mut().map(|client| client.start(payload.clone())).collect();
            clients.iter_mut().zip(&ids).for_each(|(client, id)| drop(client.read_until(id, "in")));
        });
        Crowd { held: clients.into_iter().zip(ids).collect(), supervisor, starting }
    }

    pub fn release(&mut self) {
        for (mut client, id) in self.held.drain(..) {
            client.release(&id).assert_clean();
        }
    }
}
