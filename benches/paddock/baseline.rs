//! This build beside another commit's, on the rows that both have.
//!
//! The two take turns, and each goes first in every other round. The machine drifts, so a ratio is the median of the
//! rounds' own. A process can be a few percent off for its whole life, so each row starts its supervisors several times.

use crate::build::Build;
use crate::measure::*;
use crate::support::*;
use crate::{audit, calls, footprint, masking, scale, workloads};

const STARTS: usize = 5;

pub struct Builds([Build; 2]);

type Section = fn(&Builds);

pub const SECTIONS: [(&str, Section); 6] = [
    ("calls", calls),
    ("workloads", workloads),
    ("stream", stream),
    ("scale", scale),
    ("masking", masking),
    ("audit", audit),
];

/// One build's turn.
struct Turn<'a> {
    build: &'a Build,
    supervisor: &'a Supervisor,
    client: &'a mut Client,
    round: usize,
}

impl Builds {
    pub fn beside(baseline: Build) -> Builds {
        Builds([Build::this(), baseline])
    }

    /// Prints a row for the median of the milliseconds that `measure` gives, and returns them all.
    fn row<S>(
        &self,
        name: &str,
        rounds: usize,
        start: impl Fn(&Build) -> S,
        measure: impl Fn(&Build, &mut S, usize) -> f64,
    ) -> [Samples; 2] {
        let mut all = <[Samples; 2]>::default();
        let [mut ratios, mut by_start] = <[Samples; 2]>::default();
        for number in 0..STARTS {
            let order = |round: usize| [0, 1].map(|turn| (number + round + turn) % 2);
            let mut sides = order(0).map(|side| (side, start(&self.0[side])));
            sides.sort_by_key(|it| it.0);
            let mut own = Samples::default();
            for round in 0..rounds {
                let mut times = [0.0; 2];
                for side in order(round) {
                    times[side] = measure(&self.0[side], &mut sides[side].1, round);
                    all[side].push(times[side]);
                }
                own.push(times[0] / times[1]);
                ratios.push(times[0] / times[1]);
            }
            by_start.push(own.median());
        }
        let spread = format!("{:.2} to {:.2}", by_start.quantile(0.0), by_start.quantile(1.0));
        print(name, all.each_ref().map(Samples::median), ratios.median(), &spread);
        all
    }

    /// A [`Builds::row`] with a supervisor and a connection on each side.
    fn calls(
        &self,
        name: &str,
        rounds: usize,
        start: impl Fn(&Build) -> Supervisor,
        measure: impl Fn(Turn) -> f64,
    ) -> [Samples; 2] {
        let connected = |build: &Build| {
            let supervisor = start(build);
            (supervisor.connect(), supervisor)
        };
        self.row(name, rounds, connected, |build, (client, supervisor), round| {
            measure(Turn { build, supervisor, client, round })
        })
    }
}

fn print(name: &str, [ours, theirs]: [f64; 2], ratio: f64, spread: &str) {
    let digits = if theirs < 100.0 { 2 } else { 0 };
    println!("| {name} | {ours:.digits$} ms | {theirs:.digits$} ms | {ratio:.2} | {spread} |");
}

fn plain(build: &Build) -> Supervisor {
    build.start("{}")
}

/// Its first call, which is another row's, is over.
fn warm(build: &Build) -> Supervisor {
    let supervisor = plain(build);
    call(&mut supervisor.connect(), &true_call(&supervisor.workspace));
    supervisor
}

fn calls(builds: &Builds) {
    let all = builds.calls("Call over the socket", 300, warm, |turn| {
        let payload = true_call(&turn.supervisor.workspace);
        after_gap(|| call(turn.client, &payload))
    });
    let slow = all.map(|samples| samples.quantile(0.99));
    print("The same, p99", slow, slow[0] / slow[1], "");
    builds.calls("`paddock run`", 100, warm, |turn| {
        let mut command = turn.build.run(turn.supervisor, &["/bin/true"]);
        after_gap(|| execute(&mut command))
    });
    builds.calls("First call in a new workspace", calls::FIRST_CALLS, plain, |turn| {
        let payload = true_call(&turn.supervisor.scratch.dir(format!("w{}", turn.round)));
        after_gap(|| call(turn.client, &payload))
    });
    builds.calls("First call of a new agent", calls::FIRST_CALLS, calls::with_agents, |turn| {
        let payload = calls::call_of_agent(turn.round);
        after_gap(|| call(turn.client, &payload))
    });
    builds.calls("Sustained, 4 clients: each call", 3, warm, |Turn { supervisor, .. }| {
        let worker = || {
            let (mut client, payload) = (supervisor.connect(), true_call(&supervisor.workspace));
            move || call(&mut client, &payload)
        };
        1000.0 / calls::rate(worker)
    });
}

fn workloads(builds: &Builds) {
    let scratch = Scratch::new();
    let workspace = scratch.dir("workspace");
    workloads::prepare(&workspace);
    let compare = |name: &str, line: &str, before: &dyn Fn()| {
        let payload = with(shell(line), serde_json::json!({ "workspace": workspace }));
        before();
        let once = milliseconds(|| call(&mut warm(&builds.0[1]).connect(), &payload));
        builds.calls(name, (2500.0 / once).clamp(2.0, 60.0) as usize, warm, |turn| {
            before();
            after_gap(|| call(turn.client, &payload))
        });
    };
    workloads::WORKLOADS.iter().for_each(|(name, line)| compare(name, line, &|| {}));
    let on_host = || workloads::native(&workspace, workloads::STATUS);
    compare("`git status`, the first after the host's", workloads::STATUS, &on_host);
}

fn stream(builds: &Builds) {
    let start = |build: &Build| build.start(footprint::UNLIMITED_OUTPUT);
    builds.calls("Streaming 1 GB through `paddock run`", 2, start, |turn| {
        milliseconds(|| footprint::stream_a_gigabyte(turn.build, turn.supervisor))
    });
}

fn scale(builds: &Builds) {
    for setting in &scale::SETTINGS {
        for (kind, vary) in scale::KINDS {
            let name = format!("{}{kind}", setting.name);
            builds.calls(
                &name,
                30,
                |build| setting.start(build),
                |turn| scale::one_call(turn.supervisor, turn.client, vary.then_some(turn.round)),
            );
        }
    }
    builds.row(
        "256 calls at once: until all run",
        2,
        |_| (),
        |build, (), _| {
            // The last turn's sandboxes are still being torn down.
            std::thread::sleep(GAP * 50);
            let mut crowd = scale::Crowd::start(build);
            crowd.release();
            crowd.starting
        },
    );
    let crowded = |build: &Build| {
        let crowd = scale::Crowd::start(build);
        (crowd.supervisor.connect(), crowd)
    };
    builds.row("One more call beside those", 100, crowded, |_, (client, crowd), _| {
        let payload = true_call(&crowd.supervisor.workspace);
        after_gap(|| call(client, &payload))
    });
}

fn masking(builds: &Builds) {
    builds.calls("Masking 200 MB through `paddock run`", 1, masking::with_log, |turn| {
        milliseconds(|| _ = masking::print_log(turn.build, turn.supervisor))
    });
}

fn audit(builds: &Builds) {
    let state = Scratch::new();
    audit::fill(&state);
    for reader in audit::READERS {
        let name = format!("`audit {reader}`, a million records");
        builds.row(&name, 1, |_| (), |build, (), _| audit::read(build, &state, reader));
    }
}
