//! Reads crates into modules: what each defines, imports and mentions. Code for tests is left out.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The text of each file, by its path from the top of the checkout.
pub type Files = BTreeMap<String, String>;
/// The segments of a path. Those of a module start with the folder of its crate, such as `src`.
pub type Path = Vec<String>;
pub type Modules = BTreeMap<Path, Module>;

#[derive(Default)]
pub struct Module {
    /// The module whose file holds this one: itself, unless it is written inline.
    pub file: Path,
    pub defined: BTreeSet<String>,
    pub imports: Vec<Import>,
    /// The paths in its code, outside `use`.
    pub mentions: BTreeSet<Path>,
}

pub struct Import {
    /// `None` for a glob.
    pub name: Option<String>,
    pub path: Path,
    pub reexport: bool,
    pub hidden: bool,
}

/// Reads the library and each program.
pub fn read(files: &Files) -> Modules {
    let mut modules = Modules::new();
    for (name, text) in files {
        let program = || name.strip_suffix("/main.rs").or(name.strip_suffix(".rs"));
        let program = program()
            .filter(|root| root.strip_prefix("src/bin/").is_some_and(|rest| !rest.contains('/')));
        if let Some(root) = name.strip_suffix("/lib.rs").or(program) {
            read_file(files, &mut modules, vec![root.to_owned()], text);
        }
    }
    modules
}

fn read_file(files: &Files, modules: &mut Modules, path: Path, text: &str) {
    let parsed = syn::parse_file(text)
        .unwrap_or_else(|error| panic!("cannot parse {}: {error}", path.join("/")));
    read_items(files, modules, path.clone(), path, &parsed.items);
}

fn read_items(files: &Files, modules: &mut Modules, path: Path, file: Path, items: &[Item]) {
    let mut module = Module { file: file.clone(), ..Module::default() };
    for item in items.iter().filter(|item| !for_tests(heading(item).0)) {
        let Item::Mod(child) = item else {
            module.defined.extend(heading(item).1.map(ToString::to_string));
            module.visit_item(item);
            continue;
        };
        let path = [&path[..], &[child.ident.to_string()]].concat();
        if let Some((_, items)) = &child.content {
            read_items(files, modules, path, file.clone(), items);
        } else {
            let stem = path.join("/");
            let text = files.get(&format!("{stem}.rs")).or(files.get(&format!("{stem}/mod.rs")));
            read_file(
                files,
                modules,
                path,
                text.unwrap_or_else(|| panic!("no file holds the module {stem}")),
            );
        }
    }
    modules.insert(path, module);
}

/// An item's attributes, and the name that it defines.
fn heading(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn has(attributes: &[Attribute], name: &str, argument: &str) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident(name) && list.tokens.to_string() == argument)
}

fn for_tests(attributes: &[Attribute]) -> bool {
    has(attributes, "cfg", "test")
}

impl Module {
    fn import(&mut self, item: &syn::ItemUse, tree: &UseTree, mut path: Path) {
        let (last, rename) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(item, &step.tree, path);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(item, tree, path.clone()));
            }
            UseTree::Name(name) => (Some(&name.ident), None),
            UseTree::Rename(name) => (Some(&name.ident), Some(name.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(last.map(ToString::to_string).filter(|last| last != "self"));
        let name = last.and(rename.or(path.last().cloned()));
        let reexport = !matches!(item.vis, Visibility::Inherited);
        self.imports.push(Import {
            name,
            path,
            reexport,
            hidden: has(&item.attrs, "doc", "hidden"),
        });
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(item, &item.tree, Path::new());
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions
            .insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of a macro or an attribute have no grammar, so every `a::b` in them counts as a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons, mut member) = (Path::new(), false, false);
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons |= mark.spacing() == Spacing::Joint
                }
                TokenTree::Ident(word) if colons => {
                    path.push(word.to_string());
                    colons = false;
                }
                _ => {
                    self.mentions.insert(std::mem::take(&mut path));
                    match &token {
                        TokenTree::Ident(word) if !member => path.push(word.to_string()),
                        TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                        _ => {}
                    }
                    colons = false;
                    member = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.');
                }
            }
        }
        self.mentions.insert(path);
    }
}
