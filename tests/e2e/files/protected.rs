//! Denied and read-only paths inside a grant.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::denials::fenced;
use crate::support::*;

#[test]
fn a_denied_file_stays_denied_by_every_route() {
    let supervisor = fenced("");
    let denied = supervisor.scratch.at("workspace/.env");
    for route in [
        "ln -sf F s && cat s",
        "mkdir -p d && cat d/../F",
        "cat /proc/self/root$PWD/F",
        "ln -f F h && cat h",
    ] {
        let answer = supervisor.sh(&route.replace('F', ".env"));
        assert_eq!(answer.stdout(), "", "{route}");
        answer.assert_violation("filesystem.denied", &denied);
        assert_eq!(
            supervisor.sh(&route.replace('F', "plain")).assert_clean().stdout(),
            "content\n"
        );
        supervisor.sh("rm -f s h");
        let _ = std::fs::remove_file(supervisor.workspace.join("s"));
    }
    // These go by another process's cwd, which the listener does not follow: the mounts have to hold by themselves.
    let unseen = "w=/proc/$$/cwd; cat $w/.env; ln $w/.env h2; mv $w/.env m; mv $w/keys k; cat h2 m k/a; rm $w/.env";
    assert_eq!(supervisor.sh(unseen).stdout(), "");
    assert_eq!(supervisor.scratch.read("workspace/.env").unwrap(), "content\n");
}

#[test]
fn the_way_to_a_denied_file_cannot_be_moved() {
    let scratch = Scratch::new();
    scratch.write("workspace/app/config/key", "content");
    scratch.write("workspace/real/token", "content");
    symlink("real", scratch.at("workspace/alias")).unwrap();
    let files =
        "deniedPaths: ['${workspace}/app/config/key', '${workspace}/alias/token'], delete: 'allow'";
    let supervisor = Supervisor::start_in(
        scratch,
        &format!("{{ security: {{ sandbox: {{ filesystem: {{ {files} }} }} }} }}"),
        &[],
    );
    supervisor
        .sh("mv app moved")
        .assert_violation("filesystem.denied", &supervisor.scratch.at("workspace/app"));
    let moves =
        "w=/proc/$$/cwd; mv $w/app $w/a || mv $w/app/config $w/c || mv $w/real $w/r || rm $w/alias";
    assert_eq!(supervisor.sh(moves)["success"], false);
    assert_eq!(supervisor.sh("cat app/config/key real/token alias/token").stdout(), "");
    supervisor.sh("touch f && python3 -c \"import os; os.rename('f', 'app/config/f'); os.link('app/config/f', 'g')\"").assert_clean();
}

#[test]
fn a_call_is_stopped_when_the_host_replaces_a_denied_file() {
    let supervisor = fenced("");
    for name in [".env", "later"] {
        let mut client = supervisor.connect();
        let id = client.hold(supervisor.in_workspace(json!({})));
        let fresh = supervisor.scratch.write("workspace/fresh", "new content");
        std::fs::rename(fresh, supervisor.workspace.join(name)).unwrap();
        let answer = client.result(&id);
        answer.assert_error("sandbox_violation").assert_violation(
            "filesystem.denied",
            &supervisor.scratch.at(&format!("workspace/{name}")),
        );
    }
}

const REPOSITORY: &str = "git init -q . && git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m first";

#[test]
fn protect_git_keeps_hooks_and_config() {
    let supervisor = Supervisor::start("{}");
    supervisor
        .sh(&format!(
            "{REPOSITORY} && mkdir -p near a/b/far && git init -q near && git init -q a/b/far"
        ))
        .assert_clean();
    for (command, target) in [
        ("echo x >.git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("git config core.pager x", ".git/config"),
        ("echo /x >.git/commondir", ".git/commondir"),
        ("mv .git old", ".git"),
        ("echo x >>near/.git/config", "near/.git/config"),
        ("echo x >a/b/far/.git/hooks/post-merge", "a/b/far/.git/hooks/post-merge"),
    ] {
        let answer = supervisor.sh(command);
        let violation = answer.assert_violation(
            "filesystem.readOnly",
            &supervisor.scratch.at(&format!("workspace/{target}")),
        );
        assert!(violation["hint"].as_str().unwrap().contains("protectGit"), "{command}");
    }
    let unseen = "w=/proc/$$/cwd/.git; (echo x >>$w/config) || (echo x >$w/hooks/h) || mv $w /proc/$$/cwd/old";
    assert_eq!(supervisor.sh(unseen)["success"], false);
    supervisor.sh("git switch -qc b && git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m second").assert_clean();
    supervisor.reload("{ security: { sandbox: { filesystem: { protectGit: false } } } }");
    supervisor.sh("git config core.pager x && echo x >.git/hooks/pre-commit").assert_clean();
}

#[test]
fn git_status_in_a_read_only_workspace_is_no_violation() {
    let supervisor = Supervisor::start("{}");
    supervisor.sh(&format!("{REPOSITORY} && echo 1 >f && git add f && touch f")).assert_clean();
    let call = |line: &str| {
        supervisor
            .connect()
            .call(supervisor.in_workspace(with(shell(line), json!({ "workspaceAccess": "ro" }))))
    };
    assert_eq!(call("git status --short").assert_clean().stdout(), "A  f\n");
    call("git rm -q --cached f").assert_rule("filesystem.readOnly");
}

#[test]
fn keys_in_the_owners_home_stay_denied() {
    let scratch = Scratch::new();
    let home = scratch.dir("workspace");
    for file in [".ssh/id_test", ".aws/credentials", ".gnupg/ring", "notes"] {
        scratch.write(&format!("workspace/{file}"), "content");
    }
    let accounts = scratch.write(
        "passwd",
        format!("root:x:0:0::/root:/bin/sh\nsomeone:x:{USER}:{USER}::{}:/bin/sh\n", home.display()),
    );
    let prepare = format!("mount --bind {} /etc/passwd && exec \"$@\"", accounts.display());
    let supervisor =
        Supervisor::start_in(scratch, "{}", &["unshare", "-m", "sh", "-c", &prepare, "sh"]);
    let answer = supervisor.sh("cat .ssh/id_test .aws/credentials .gnupg/ring notes");
    assert_eq!(answer.stdout(), "content");
    assert_eq!(
        answer.violations().iter().map(|found| found.0).collect::<Vec<_>>(),
        ["filesystem.denied"; 3]
    );
}

#[test]
fn paddocks_own_files_are_out_of_reach_inside_a_grant() {
    let supervisor = Supervisor::start("{ /* content */ }");
    std::fs::set_permissions(
        &supervisor.socket,
        std::os::unix::fs::PermissionsExt::from_mode(0o666),
    )
    .unwrap();
    let call = |line: &str| {
        supervisor
            .connect()
            .call(with(shell(line), json!({ "workspace": supervisor.scratch.path() })))
    };
    call("touch beside").assert_clean();
    let connect =
        "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('paddock.sock')\"";
    for command in
        ["cat policy.json5", "echo x >policy.json5", "ls state", "mv state moved", connect]
    {
        assert_eq!(
            call(command).assert_error("sandbox_violation").violations()[0].0,
            "filesystem.denied",
            "{command}"
        );
    }
}

#[test]
fn a_call_is_stopped_when_a_denied_link_is_replaced_or_a_denied_path_appears_in_new_folders() {
    let supervisor = Supervisor::with_sandbox(
        "filesystem: { deniedPaths: ['${workspace}/link', '${workspace}/a/b/key'] }",
    );
    supervisor.scratch.write("workspace/real", "content");
    symlink("real", supervisor.scratch.at("workspace/link")).unwrap();
    for name in ["workspace/link", "workspace/a/b/key"] {
        let mut client = supervisor.connect();
        let id = client.hold(supervisor.in_workspace(json!({})));
        supervisor.scratch.dir("workspace/a/b");
        supervisor.sh("true").assert_clean();
        std::fs::rename(supervisor.scratch.write("fresh", "content"), supervisor.scratch.at(name))
            .unwrap();
        client.result(&id).assert_violation("filesystem.denied", &supervisor.scratch.at(name));
    }
}

#[test]
fn links_that_a_tool_plants_neither_close_the_workspace_nor_tell_of_the_host() {
    let supervisor = Supervisor::with_sandbox("filesystem: { deniedPaths: ['**/.env'] }");
    supervisor.scratch.dir("elsewhere/there");
    let plant = "mkdir -p a b c/.git d/.git && ln -s ../../elsewhere/there a/.git && ln -s ../../elsewhere/not b/.git \
                 && ln -s ../.. c/.git/hooks && ln -s $(printf %0300d 0) d/.git/hooks && ln -s . .env";
    supervisor.sh(plant).assert_clean();
    let answer = supervisor
        .sh("touch file && for name in a b; do grep -c /$name/.git /proc/self/mountinfo; done");
    assert_eq!(answer.assert_clean().stdout(), "1\n1\n");
}

#[test]
fn a_submodules_pointer_and_config_are_read_only() {
    let supervisor = Supervisor::start("{}");
    for file in [".gitmodules", "lib/.git", ".git/modules/lib/HEAD", ".git/modules/lib/config"] {
        supervisor.scratch.write(&format!("workspace/{file}"), "");
    }
    supervisor.sh("echo x >lib/.git").assert_rule("filesystem.readOnly");
    let inner = json!({ "workspace": supervisor.scratch.at("workspace/.git/modules/lib") });
    let answer = supervisor.connect().call(with(shell("echo x >HEAD && echo x >config"), inner));
    assert_eq!(
        answer.violations(),
        [("filesystem.readOnly", &*supervisor.scratch.at("workspace/.git/modules/lib/config"))]
    );
}

#[test]
fn a_glob_is_matched_in_a_runtime_path() {
    for glob in ["/sys/devices/system/cpu/poss*", "/sys/devices/system/*/possible"] {
        let supervisor = Supervisor::start(&super::policy(&format!("deniedPaths: ['{glob}']")));
        supervisor.sh("cat /sys/devices/system/cpu/online").assert_clean();
        let answer = supervisor.sh("cat /sys/devices/system/cpu/possible");
        assert_eq!(answer.stdout(), "", "{glob}");
        answer.assert_violation("filesystem.denied", "/sys/devices/system/cpu/possible");
    }
}
