//! Shows on small crates that the rules find what they should, and nothing else.

use crate::rules::{cycles, uses_of_compat};
use crate::source::{self, Modules};

fn read(files: &[(&str, &str)]) -> Modules {
    source::read(
        &files.iter().map(|(name, text)| (format!("src/{name}"), text.to_string())).collect(),
    )
}

/// The cycles in a folder whose `a` uses `b`, with more text in its `mod.rs` and its `b.rs`.
fn cycles_with(parent: &str, b: &str) -> Vec<String> {
    let modules = read(&[
        ("lib.rs", "mod top;"),
        (
            "top/mod.rs",
            &format!(
                "mod a; mod b; pub use a::*; pub use a::{{A as Renamed, a}}; struct Top; {parent}"
            ),
        ),
        ("top/a.rs", "use super::b::B; pub struct A; pub fn a() {}"),
        ("top/b.rs", &format!("pub struct B; {b}")),
    ]);
    cycles(&modules).into_values().flatten().collect()
}

#[test]
fn a_cycle_is_found_however_the_path_is_written() {
    for b in [
        "use super::a::A;",
        "use super::{Renamed as Again};",
        "use crate::top::A;",
        "use super::*; fn f(_: A) {}",
        "use super::a::{self}; fn f(_: a::A) {}",
        "use crate::top; fn f(_: top::A) {}",
        "pub use super::a::A; fn f(_: A) {}",
        "fn f() { super::a() }",
        "fn f() { use super::A; }",
        "fn f(_: Vec<crate::top::a::A>) {}",
        "fn f() { println!(\"{:?}\", [Some { field: super::a::A }]) }",
        "#[error(\"{}\", super::A::NAME)] struct Error;",
        "mod inner { use super::super::A; }",
    ] {
        let found = cycles_with("", b);
        assert!(found.len() == 2 && found[1].starts_with("b -> a: "), "{b}: {found:?}");
    }
}

#[test]
fn declarations_reexports_and_tests_make_no_cycle() {
    for b in [
        "use super::Top;",
        "pub use super::a::A;",
        "use other::A; use super::*; fn f(_: A) {}",
        "#[cfg(test)] mod tests { use crate::top::A; }",
        "impl B { #[cfg(test)] fn f(_: super::A) {} }",
        "/// See [`super::A`].\npub(in crate::top) fn f() {}",
    ] {
        assert_eq!(cycles_with("", b), [""; 0], "{b}");
    }
}

#[test]
fn a_parent_that_uses_what_it_reexports_is_on_the_cycle() {
    assert_eq!(
        cycles_with("fn f(_: A) {}", "use super::Top;"),
        ["a -> b: B", "b -> mod: Top", "mod -> a: A"]
    );
}

#[test]
fn a_subfolder_is_one_node_and_programs_are_read() {
    let modules = read(&[
        ("bin/tool/main.rs", "mod a; mod sub;"),
        ("bin/tool/a.rs", "use crate::sub::x::X; pub struct A;"),
        ("bin/tool/sub/mod.rs", "pub mod x; mod y;"),
        ("bin/tool/sub/x.rs", "pub struct X;"),
        ("bin/tool/sub/y.rs", "use crate::a::A;"),
    ]);
    assert_eq!(Vec::from_iter(cycles(&modules).keys()), ["src/bin/tool"]);
}

#[test]
fn only_the_hidden_reexport_may_name_compat() {
    let uses = |library: &str, program: &str| {
        uses_of_compat(&read(&[
            ("lib.rs", "mod compat; pub mod top;"),
            ("compat/mod.rs", "pub mod top;"),
            ("compat/top.rs", "pub type Old = crate::top::New;"),
            ("top.rs", &format!("pub struct New; {library}")),
            ("bin/tool.rs", program),
        ]))
    };
    let hidden = "#[doc(hidden)] pub use crate::compat::top::*;";
    assert_eq!(uses(hidden, "use paddock::top::New;"), [""; 0]);
    assert_eq!(uses(hidden, "use paddock::top::Old;"), ["src/bin/tool uses Old"]);
    assert_eq!(uses(&format!("{hidden} fn f(_: Old) {{}}"), ""), ["src/top uses Old"]);
    assert_eq!(uses("use crate::compat::top::Old;", ""), ["src/top uses Old"]);
    assert_eq!(uses("pub use crate::compat::top::*;", "").len(), 1);
}
