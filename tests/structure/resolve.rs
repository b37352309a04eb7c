//! Follows paths through imports and re-exports to the file that defines what they name.

use std::collections::BTreeSet;

use crate::source::{Modules, Path};

/// One file's use of an item that another defines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: Path,
    pub to: Path,
    pub item: String,
}

pub enum Target {
    Module(Path),
    /// The module that defines an item, and its name there.
    Item(Path, String),
}

pub fn edges(modules: &Modules) -> BTreeSet<Edge> {
    let mut edges = BTreeSet::new();
    for (here, module) in modules {
        let imported =
            module.imports.iter().filter(|import| !import.reexport).map(|import| &import.path);
        for path in imported.chain(&module.mentions) {
            if let Some(Target::Item(home, item)) = resolve(modules, here, path) {
                let (from, to) = (module.file.clone(), modules[&home].file.clone());
                edges.extend((from != to).then_some(Edge { from, to, item }));
            }
        }
    }
    edges
}

/// What `path` means in the module `here`; `None` for a variable or what another crate defines.
pub fn resolve(modules: &Modules, here: &Path, path: &[String]) -> Option<Target> {
    Search { modules, open: Vec::new() }.path(here, path, false)
}

struct Search<'a> {
    modules: &'a Modules,
    /// The lookups under way. Globs may lead back to one.
    open: Vec<(Path, String, bool)>,
}

impl Search<'_> {
    /// A module and a function may share a name. `prefix` says that more follows, so the module is meant.
    fn path(&mut self, here: &Path, path: &[String], prefix: bool) -> Option<Target> {
        let mut at = here.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.truncate(1),
                "paddock" if index == 0 => at = vec!["src".to_owned()],
                "super" => drop(at.pop()),
                "self" => {}
                name => match self.name(&at, name, prefix || index + 1 < path.len(), here)? {
                    Target::Module(module) => at = module,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(at))
    }

    fn name(&mut self, at: &Path, name: &str, prefix: bool, asker: &Path) -> Option<Target> {
        let module = self.modules.get(at)?;
        let child = [&at[..], &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target::Module(child));
        let lookup = (at.clone(), name.to_owned(), prefix);
        if (prefix && child.is_some()) || self.open.contains(&lookup) {
            return child;
        }
        // A function is no prefix: `fs::read` does not mean a `fn fs`.
        if module.defined.contains(name) && !(prefix && name.starts_with(char::is_lowercase)) {
            return Some(Target::Item(at.clone(), name.to_owned()));
        }
        self.open.push(lookup);
        let visible =
            || module.imports.iter().filter(|import| import.reexport || asker.starts_with(at));
        let named: Vec<_> =
            visible().filter(|import| import.name.as_deref() == Some(name)).collect();
        let found = if named.is_empty() {
            visible().filter(|import| import.name.is_none()).find_map(|glob| {
                match self.path(at, &glob.path, true)? {
                    Target::Module(source) => self.name(&source, name, prefix, at),
                    Target::Item(..) => None,
                }
            })
        } else {
            named.iter().find_map(|import| self.path(at, &import.path, prefix))
        };
        self.open.pop();
        found.or(child)
    }
}
