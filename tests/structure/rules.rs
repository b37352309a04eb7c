//! The rules that the imports obey.

use std::collections::{BTreeMap, BTreeSet};

use crate::resolve::{Edge, Target, edges, resolve};
use crate::source::{Modules, Path};

/// A folder's files and subfolders, and what each pair uses.
type Graph<'a> = BTreeMap<(&'a str, &'a str), Vec<&'a Edge>>;

/// For each folder with a cycle, a line for each import that lies on one.
pub fn cycles(modules: &Modules) -> BTreeMap<String, Vec<String>> {
    let edges = edges(modules);
    let mut folders = BTreeMap::<String, Graph>::new();
    for edge in edges.iter().filter(|edge| edge.from[0] == edge.to[0]) {
        let depth = edge.from.iter().zip(&edge.to).take_while(|(from, to)| from == to).count();
        let pair = (node(&edge.from, depth), node(&edge.to, depth));
        folders
            .entry(edge.from[..depth].join("/"))
            .or_default()
            .entry(pair)
            .or_default()
            .push(edge);
    }
    let on_cycles = |graph: &Graph| -> Vec<String> {
        let closed = graph.iter().filter(|((from, to), _)| reaches(graph, to, from));
        let names =
            |edges: &[&Edge]| BTreeSet::from_iter(edges.iter().map(|edge| edge.item.clone()));
        closed
            .map(|((from, to), edges)| {
                format!("{from} -> {to}: {}", Vec::from_iter(names(edges)).join(", "))
            })
            .collect()
    };
    let found = folders.into_iter().map(|(folder, graph)| (folder, on_cycles(&graph)));
    found.filter(|(_, lines)| !lines.is_empty()).collect()
}

fn node(file: &Path, depth: usize) -> &str {
    file.get(depth).map_or("mod", String::as_str)
}

fn reaches(graph: &Graph, start: &str, goal: &str) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(at) = pending.pop() {
        if seen.insert(at) {
            pending.extend(graph.keys().filter(|(from, _)| *from == at).map(|(_, to)| *to));
        }
    }
    seen.contains(goal)
}

/// A line for each use of `src/compat` from outside, other than `#[doc(hidden)] pub use crate::compat::MODULE::*`.
pub fn uses_of_compat(modules: &Modules) -> Vec<String> {
    let in_compat =
        |path: &Path| path[0] == "src" && path.get(1).is_some_and(|name| name == "compat");
    let used =
        edges(modules).into_iter().filter(|edge| in_compat(&edge.to) && !in_compat(&edge.from));
    let mut lines: Vec<_> =
        used.map(|edge| format!("{} uses {}", edge.from.join("/"), edge.item)).collect();
    for (here, module) in modules.iter().filter(|(here, _)| !in_compat(here)) {
        for import in module.imports.iter().filter(|import| import.reexport && !import.hidden) {
            if let Some(Target::Module(home) | Target::Item(home, _)) =
                resolve(modules, here, &import.path)
                && in_compat(&home)
            {
                lines.push(format!(
                    "{} re-exports {} without #[doc(hidden)]",
                    here.join("/"),
                    import.path.join("::")
                ));
            }
        }
    }
    lines
}
