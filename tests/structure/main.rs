//! Holds `src/` to two rules: no import cycle within a folder, and no use of `src/compat`.
//!
//! It reads paths, not types, so it does not see which file a method call leads to.

mod examples;
mod resolve;
mod rules;
mod source;

use std::fs;
use std::path::Path;

use source::{Files, Modules};

fn checkout() -> Modules {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut files, mut pending) = (Files::new(), vec![top.join("src")]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(
                path.strip_prefix(top).unwrap().display().to_string(),
                fs::read_to_string(&path).unwrap(),
            );
        }
    }
    let modules = source::read(&files);
    for root in ["src", "src/bin/paddock", "src/bin/paddockd", "src/bin/paddock-mcp"] {
        assert!(modules.contains_key(&vec![root.to_owned()]), "the crate in {root} was not read");
    }
    modules
}

#[test]
fn no_folder_has_an_import_cycle() {
    let cycles = rules::cycles(&checkout());
    let report: Vec<_> = cycles
        .iter()
        .map(|(folder, lines)| format!("{folder}\n  {}", lines.join("\n  ")))
        .collect();
    assert!(
        report.is_empty(),
        "these imports lie on a cycle; move what is shared to a file of its own:\n{}",
        report.join("\n")
    );
}

#[test]
fn nothing_uses_the_aliases_of_released_names() {
    let uses = rules::uses_of_compat(&checkout());
    assert!(
        uses.is_empty(),
        "src/compat is for other people's programs; use today's names:\n{}",
        uses.join("\n")
    );
}
