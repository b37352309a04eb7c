//! What a call costs, beside bubblewrap and beside no sandbox, in one interleaved run. Run it with `benches/run`.
//!
//! Arguments choose sections by name; with none, all but the soaks run. `--baseline=FOLDER` compares with the programs
//! in that folder instead.

mod audit;
mod baseline;
mod build;
mod calls;
mod footprint;
mod masking;
mod measure;
mod scale;
mod sessions;
mod soak;
mod soak_sessions;
#[allow(dead_code, unused_imports, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;
mod survey;
mod tenants;
mod undo;
mod workloads;

/// The section that is a program of its own.
const NETWORK: &str = "network";

fn main() {
    let sections: &[(&str, fn())] = &[
        ("calls", calls::run),
        ("sessions", sessions::run),
        ("workloads", workloads::run),
        ("undo", undo::run),
        ("stream", footprint::stream),
        ("footprint", footprint::run),
        ("scale", scale::run),
        ("survey", survey::run),
        ("tenants", tenants::run),
        ("masking", masking::run),
        ("audit", audit::run),
        ("soak", soak::run),
        ("soak-sessions", soak_sessions::run),
    ];
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let chosen: Vec<_> = arguments.iter().filter(|it| !it.starts_with('-')).collect();
    let is_chosen = |name: &str| {
        chosen.iter().any(|it| *it == name) || (chosen.is_empty() && !name.starts_with("soak"))
    };
    let baseline = arguments.iter().find_map(|it| it.strip_prefix("--baseline="));
    let known: Vec<_> = match baseline {
        Some(_) => baseline::SECTIONS.iter().map(|it| it.0).chain([NETWORK]).collect(),
        None => sections.iter().map(|it| it.0).chain([NETWORK]).collect(),
    };
    if let Some(name) = chosen.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no section {name:?}; choose among {}", known.join(", "));
        std::process::exit(2);
    }
    if let Some(folder) = baseline {
        let builds = baseline::Builds::beside(build::Build(folder.into()));
        println!("| Measure | This build | Baseline | Ratio | Over the starts |");
        println!("| --- | --- | --- | --- | --- |");
        let sections = baseline::SECTIONS.iter().filter(|(name, _)| is_chosen(name));
        return sections.for_each(|(_, run)| run(&builds));
    }
    println!("| Measure | Paddock | Compared with | Ratio |\n| --- | --- | --- | --- |");
    sections.iter().filter(|(name, _)| is_chosen(name)).for_each(|(_, run)| run());
}
