//! The cost of one call, and of many.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::build::Build;
use crate::measure::*;
use crate::support::*;

const ROUNDS: usize = 300;
pub const FIRST_CALLS: usize = 50;
const CLIENTS: usize = 4;
const SPELL: Duration = Duration::from_secs(2);

pub fn run() {
    let supervisor = Supervisor::start("{}");
    let workspace = &supervisor.workspace;
    let (mut client, payload) = (supervisor.connect(), true_call(workspace));
    call(&mut client, &payload);
    let [mut bare, mut wrapped, mut socket, mut program] = <[Samples; 4]>::default();
    for _ in 0..ROUNDS {
        bare.time_after_gap(|| execute(Command::new("/bin/true").env_clear()));
        wrapped.time_after_gap(|| bubblewrap(workspace));
        socket.time_after_gap(|| call(&mut client, &payload));
        let mut command = Build::this().run(&supervisor, &["/bin/true"]);
        program.time_after_gap(|| execute(&mut command));
    }
    row("Call over the socket, median", socket.median(), "ms", "bubblewrap", wrapped.median());
    row("The same", socket.median(), "ms", "no sandbox", bare.median());
    row("The same, p99", socket.quantile(0.99), "ms", "bubblewrap's median", wrapped.median());
    row("`paddock run`, median", program.median(), "ms", "bubblewrap", wrapped.median());
    first_calls();

    let (mut ours, mut theirs) = (0.0, 0.0);
    for _ in 0..3 {
        ours += rate(|| {
            let (mut client, payload) = (supervisor.connect(), payload.clone());
            move || call(&mut client, &payload)
        }) / 3.0;
        theirs += rate(|| || bubblewrap(workspace)) / 3.0;
    }
    row("Sustained, 4 clients", ours, "calls/s", "bubblewrap", theirs);
}

/// A supervisor with [`FIRST_CALLS`] agents, each with a workspace.
pub fn with_agents(build: &Build) -> Supervisor {
    let scratch = Scratch::new();
    let agents: Vec<_> = (0..FIRST_CALLS)
        .map(|n| json!({ "id": format!("a{n}"), "workspace": scratch.dir(format!("a{n}")) }))
        .collect();
    build.start_in(scratch, &json!({ "agents": { "list": agents } }).to_string(), &[])
}

pub fn call_of_agent(n: usize) -> Value {
    with(true_call(Path::new("")), json!({ "agentId": format!("a{n}"), "workspace": null }))
}

fn first_calls() {
    let (by_agent, by_workspace) = (with_agents(&Build::this()), Supervisor::start("{}"));
    let (mut first, mut second) = (by_agent.connect(), by_workspace.connect());
    let [mut wrapped, mut agent, mut workspace] = <[Samples; 3]>::default();
    for n in 0..FIRST_CALLS {
        let folder = by_workspace.scratch.dir(format!("w{n}"));
        wrapped.time_after_gap(|| bubblewrap(&folder));
        workspace.time_after_gap(|| call(&mut second, &true_call(&folder)));
        agent.time_after_gap(|| call(&mut first, &call_of_agent(n)));
    }
    row("First call in a new workspace", workspace.median(), "ms", "bubblewrap", wrapped.median());
    row("First call of a new agent", agent.median(), "ms", "bubblewrap", wrapped.median());
}

/// Calls a second, when each of several threads repeats its own `worker`.
pub fn rate<W: FnMut() + Send>(worker: impl Fn() -> W) -> f64 {
    // What the last spell left to tear down is not this one's to pay for.
    std::thread::sleep(Duration::from_millis(500));
    let started = Instant::now();
    let total: usize = std::thread::scope(|scope| {
        let repeat = |mut work: W| {
            scope.spawn(move || {
                (0..).take_while(|_| started.elapsed() < SPELL).map(|_| work()).count()
            })
        };
        let threads: Vec<_> = (0..CLIENTS).map(|_| repeat(worker())).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    total as f64 / started.elapsed().as_secs_f64()
}
