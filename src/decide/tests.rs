use std::cell::Cell;
use std::path::Path;

use super::{
    Action, Decision, Facts, FileRules, Ignored, InGit, ListMatcher, Rights, mount_rights,
};
use crate::denial::Denial;
use crate::policy::call::FilePlan;
use crate::policy::plan::{Delete, Layer, ProfileLists};
use crate::view::{DeleteOnly, Entry, ReadOnly, Role, Source, View};

/// Whatever has `new` in its path is the call's own.
#[derive(Default)]
struct Host {
    program: &'static str,
    confirmation: Option<Result<(), String>>,
    questions: Cell<u32>,
}

impl Facts for Host {
    fn existed_before(&self, path: &Path) -> bool {
        self.questions.set(self.questions.get() + 1);
        !path.to_str().unwrap().contains("new")
    }

    fn exists(&self, path: &Path) -> bool {
        self.existed_before(path)
    }

    fn is_folder(&self, _: &Path) -> bool {
        false
    }

    fn program_names(&self) -> Vec<String> {
        self.questions.set(self.questions.get() + 1);
        vec![self.program.into()]
    }

    fn confirmation(&self) -> Option<&Result<(), String>> {
        self.confirmation.as_ref()
    }

    fn is_made_by_tools(&self, _: &Path) -> bool {
        false
    }

    fn in_git(&self, path: &Path) -> InGit {
        let ignored = if path.starts_with("/w/target") { Ignored::ByOwner } else { Ignored::No };
        InGit { in_repository: true, tracked: false, ignored }
    }

    fn is_safe_with_git(&self, _: &Path) -> bool {
        true
    }
}

/// `/w` and `/tmp/w` are writable grants, and `/w/ro` is read-only.
fn view() -> View {
    let source = Source::new(std::fs::File::open("/").unwrap().into()).unwrap();
    let mut view = View::default();
    for (path, writable) in [("/w", true), ("/tmp/w", true), ("/w/ro", false)] {
        let role = Role::Grant { writable, mapped: false, layer: Layer::Global };
        view.show(Path::new(path), Some(Entry::Host(source.clone(), role)));
    }
    view.show(Path::new("/usr"), Some(Entry::Host(source, Role::Runtime)));
    view.show(Path::new("/tmp"), Some(Entry::Scratch("tmp")));
    view.show(Path::new("/dev/shm"), Some(Entry::Scratch("shm")));
    view.node(Path::new("/w/ro")).read_only = Some(ReadOnly::Rule(Layer::Request));
    view.node(Path::new("/w/.env")).denied = Some(Layer::Agent("a".into()));
    view
}

/// The verdict, the key and the layer.
fn decide(delete: Delete, action: Action, path: &str, host: &Host) -> String {
    let lists = ProfileLists {
        build_caches: vec!["target".into()],
        replacing_programs: vec!["git".into()],
        ..Default::default()
    };
    let plan = FilePlan {
        devices: vec![],
        project: Default::default(),
        writable: vec![],
        read_only: vec![],
        narrowed: vec![],
        ssh_agent: false,
        lifetime: crate::policy::sections::Lifetime::Call,
        login_shell: "/bin/sh".into(),
        denied: vec![],
        denied_globs: vec![],
        protect_git: Some(Layer::Global),
        delete,
        delete_layer: Layer::Global,
        lists: lists.into(),
        tool_writable: Default::default(),
        system: crate::policy::sections::System::Packaged,
        home: None,
    };
    let (view, lists, denial);
    (view, lists) = (self::view(), ListMatcher::new(plan.lists.clone()));
    let rules = FileRules { plan: &plan, view: &view, lists: &lists };
    let (verdict, setting) = match rules.decide(action, Path::new(path), host) {
        Decision::Allow(setting) => ("allow", setting),
        Decision::Confirm(setting) => ("confirm", setting),
        Decision::Deny(reason) => {
            denial = Denial::from(reason.of(action.access().name(), Path::new(path)));
            ("deny", denial.setting())
        }
    };
    let layer = setting.layer.map_or("the profile".into(), Layer::to_string);
    format!("{verdict} by {} of {layer}", setting.key.trim_start_matches("filesystem."))
}

#[test]
fn each_answer_names_its_key_and_layer() {
    use Action::{Delete as Remove, Move, Read, Write};
    for (action, path, expected) in [
        (Read, "/usr/bin/sh", "allow by runtimePaths of the profile"),
        (Write, "/usr/bin/sh", "deny by runtimePaths of the profile"),
        (Read, "/home/x", "deny by allowedPaths of the profile"),
        (Read, "/w/.env", "deny by deniedPaths of agent a"),
        (Write, "/w/f", "allow by allowedPaths of security.sandbox"),
        (Remove, "/w/ro/target/f", "deny by readOnlyPaths of the request"),
        (Read, "/w/a/b/.git/config", "allow by allowedPaths of security.sandbox"),
        (Write, "/w/a/b/.git/config", "deny by protectGit of security.sandbox"),
        (Move, "/w/a/b/.GIT/Hooks/h", "deny by protectGit of security.sandbox"),
        (Write, "/w/new/.git/config", "allow by allowedPaths of security.sandbox"),
        (Write, "/w/new/.git/commondir", "deny by protectGit of security.sandbox"),
        (Write, "/w/a/.git/config.lock", "allow by allowedPaths of security.sandbox"),
        (Write, "/tmp/a/.git/config", "allow by filesystem of Paddock itself"),
        (Remove, "/w/f", "confirm by delete of security.sandbox"),
        (Remove, "/w/new", "allow by delete of security.sandbox"),
        (Remove, "/w/src/target/f", "confirm by delete of security.sandbox"),
        (Remove, "/w/target/f", "allow by buildCaches of the profile"),
    ] {
        assert_eq!(decide(Delete::Confirm, action, path, &Host::default()), expected, "{path}");
    }
}

#[test]
fn nothing_excuses_a_delete_under_deny() {
    let git = Host { program: "git", confirmation: Some(Err("no".into())), ..Host::default() };
    let remove = |delete, path| decide(delete, Action::Delete, path, &git);
    assert_eq!(remove(Delete::Confirm, "/w/f"), "allow by replacingPrograms of the profile");
    for path in ["/w/f", "/w/new", "/w/target/f"] {
        assert_eq!(remove(Delete::Deny, path), "deny by delete of security.sandbox");
    }
}

#[test]
fn the_host_is_asked_only_what_the_answer_turns_on() {
    for (delete, action, path, confirmation, questions) in [
        (Delete::Confirm, Action::Write, "/w/f", None, 0),
        (Delete::Allow, Action::Delete, "/w/f", None, 0),
        (Delete::Confirm, Action::Delete, "/w/f", Some(Ok(())), 0),
        (Delete::Confirm, Action::Delete, "/w/new", None, 1),
    ] {
        let host = Host { confirmation, ..Host::default() };
        decide(delete, action, path, &host);
        assert_eq!(host.questions.get(), questions, "{delete:?} {action:?} {path}");
    }
}

#[test]
fn no_mount_above_a_grant_has_a_right_that_the_grant_lacks() {
    use Rights::{Delete, Nothing, Read, Write, WriteAndDelete};
    let rights = |view: &View, may_delete| {
        ["/w", "/w/ro", "/usr", "/tmp", "/dev/shm"]
            .map(|path| mount_rights(view, view.locate(Path::new(path)).node.unwrap(), may_delete))
    };
    let mut view = view();
    assert_eq!(rights(&view, true), [WriteAndDelete, Read, Read, WriteAndDelete, WriteAndDelete]);
    assert_eq!(rights(&view, false), [Write, Read, Read, Write, WriteAndDelete]);
    view.allow_only_deletes(DeleteOnly { layer: Layer::Global, why: String::new() });
    assert_eq!(rights(&view, true), [Delete, Nothing, Read, Delete, WriteAndDelete]);
}
