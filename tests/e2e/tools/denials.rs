use std::os::unix::fs::symlink;

use super::*;
use crate::support::Scratch;

fn guarded() -> Supervisor {
    let scratch = Scratch::new();
    for path in [".env", "app/.env", "keys/id", "docs/guide", "app/main.py"] {
        scratch.write(&format!("workspace/{path}"), format!("password in {path}\n"));
    }
    scratch.write("outside/secret", "password outside\n");
    let policy = "{ security: { sandbox: { filesystem: { delete: 'allow',
        deniedPaths: ['**/.env', '${workspace}/keys'], readOnlyPaths: ['${workspace}/docs'] } } } }";
    Supervisor::start_in(scratch, policy, &[])
}

#[test]
fn each_refusal_names_the_users_target_and_nothing_else() {
    let paddock = guarded();
    symlink("../outside/secret", paddock.workspace.join("escape")).unwrap();
    let at = |path: &str| paddock.scratch.at(path);
    for (rule, path) in [
        ("filesystem.outside", "outside/secret"),
        ("filesystem.outside", "outside/new/file"),
        ("filesystem.denied", "workspace/.env"),
        ("filesystem.denied", "workspace/app/.env"),
        ("filesystem.denied", "workspace/keys/id"),
    ] {
        let path = at(path);
        assert_only(&write(&paddock, &path, "x"), rule, &path);
        assert_only(
            &paddock.tool("search_files", json!({"path": path, "pattern": "p"})),
            rule,
            &path,
        );
        for tool in ["read_file", "stat_file", "delete_file", "make_directory"] {
            assert_only(&paddock.tool(tool, json!({"path": path})), rule, &path);
        }
    }
    for path in ["workspace/docs/guide", "workspace/docs/new"] {
        assert_only(&write(&paddock, &at(path), "x"), "filesystem.readOnly", &at(path));
    }
    assert_only(&write(&paddock, "/usr/new", "x"), "filesystem.readOnly", "/usr/new");
    assert_only(&write(&paddock, "escape", "x"), "filesystem.outside", &at("outside/secret"));
    assert_only(&read(&paddock, "escape"), "filesystem.outside", &at("outside/secret"));
    assert_only(
        &paddock.tool("list_files", json!({"path": "keys"})),
        "filesystem.denied",
        &at("workspace/keys"),
    );
    assert_only(
        &paddock.tool("delete_directory", json!({"path": "docs"})),
        "filesystem.readOnly",
        &at("workspace/docs"),
    );

    assert_eq!(paddock.scratch.read("workspace/.env").unwrap(), "password in .env\n");
    assert_eq!(names(at("workspace/docs")), ["guide"]);
    assert_eq!(names(at("outside")), ["secret"]);
    read(&paddock, "docs/guide").assert_clean();
    write(&paddock, "app/main.py", "x").assert_clean();
}

#[test]
fn listing_and_searching_pass_over_denied_files_without_an_alarm() {
    let paddock = guarded();
    let listed = paddock.tool("list_files", json!({"path": ".", "recursive": true}));
    let entries = &listed.assert_clean()["output"]["entries"];
    assert_eq!(
        column(entries, "name"),
        [".env", "app", "app/.env", "app/main.py", "docs", "docs/guide", "keys"]
    );
    assert_eq!((&entries[0]["denied"], &entries[1]["denied"]), (&json!(true), &Value::Null));

    for (path, prefix) in
        [(".".into(), String::new()), (paddock.scratch.at(""), paddock.scratch.at("workspace/"))]
    {
        let found = paddock.tool("search_files", json!({"path": path, "pattern": "password"}));
        let output = &found.assert_clean()["output"];
        assert_eq!(
            column(&output["matches"], "path"),
            [format!("{prefix}app/main.py"), format!("{prefix}docs/guide")]
        );
        assert_eq!(output["skipped"], 3);
    }
}

#[test]
fn a_denied_glob_is_matched_when_each_call_starts() {
    let paddock = guarded();
    read(&paddock, "app/main.py").assert_clean();
    let late = paddock.scratch.write("workspace/app/deep/er/.env", "late");
    paddock.scratch.write("workspace/app/deep/er/.env.example", "fine");
    assert_only(&paddock.sh("cat app/deep/er/.env"), "filesystem.denied", late.to_str().unwrap());
    assert_eq!(paddock.sh("cat app/deep/er/.env.example").assert_clean().stdout(), "fine");
}

#[test]
fn strict_reports_a_write_to_an_ungranted_workspace() {
    let paddock = Supervisor::with_sandbox("mode: 'strict'");
    let old = paddock.scratch.write("workspace/old", "old");
    assert_only(&read(&paddock, "old"), "filesystem.outside", old.to_str().unwrap());
    assert_only(&write(&paddock, "old", "x"), "filesystem.outside", old.to_str().unwrap());
    for path in ["new", "sub/new"] {
        let target = paddock.scratch.at(&format!("workspace/{path}"));
        assert_only(&write(&paddock, path, "x"), "filesystem.outside", &target);
    }
    assert_eq!(names(&paddock.workspace), ["old"]);
    write(&paddock, "/tmp/new", "x").assert_clean();
}

#[test]
fn globs_that_match_past_their_bound_leave_none_readable() {
    let paddock = Supervisor::with_sandbox("filesystem: { deniedPaths: ['**/*.key'] }");
    for n in 0..1000 {
        paddock.scratch.write(&format!("workspace/{n}.key"), "k");
    }
    assert_only(
        &read(&paddock, "999.key"),
        "filesystem.denied",
        &paddock.scratch.at("workspace/999.key"),
    );
    paddock.scratch.write("workspace/one-more.key", "k");
    let answer = paddock.sh("cat *.key");
    assert_eq!(answer.stdout(), "");
    assert!(answer["sandbox"]["warnings"][0].as_str().unwrap().contains("more than 1000 paths"));
}

#[test]
fn the_tools_respect_a_repositorys_hooks_and_config() {
    let paddock = Supervisor::start("{}");
    for repository in [".git", "a/b/c/d/e/.git"] {
        paddock.scratch.write(&format!("workspace/{repository}/config"), "old");
        paddock.scratch.dir(format!("workspace/{repository}/hooks"));
        for name in ["config", "hooks/pre-commit", "commondir"] {
            let target = paddock.scratch.at(&format!("workspace/{repository}/{name}"));
            assert_only(&write(&paddock, &target, "x"), "filesystem.readOnly", &target);
        }
        assert_eq!(names(paddock.workspace.join(repository)), ["config", "hooks"]);
        write(&paddock, &format!("{repository}/description"), "x").assert_clean();
    }
}

#[test]
fn a_denied_file_that_does_not_exist_yet_cannot_be_written() {
    let paddock = Supervisor::with_sandbox("filesystem: { deniedPaths: ['${workspace}/later'] }");
    let target = paddock.scratch.at("workspace/later");
    assert_only(&write(&paddock, "later", "x"), "filesystem.denied", &target);
    assert!(names(&paddock.workspace).is_empty());
    write(&paddock, "later.txt", "x").assert_clean();
}
