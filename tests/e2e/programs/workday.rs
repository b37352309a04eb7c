//! An agent's day under the standard profile, one call a step. See docs/recipes.md.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use serde_json::json;

use super::*;

const GIT_IDENTITY: &str = r#"env: {
    GIT_AUTHOR_NAME: "Agent", GIT_AUTHOR_EMAIL: "agent@example.com",
    GIT_COMMITTER_NAME: "Agent", GIT_COMMITTER_EMAIL: "agent@example.com",
}"#;

fn internet() -> Internet {
    let internet = Internet::start();
    publish(&internet, "https");
    internet
}

#[test]
fn clone_branch_commit_rebase_and_push() {
    let internet = internet();
    let paddock = internet.supervisor(GIT_IDENTITY);
    for step in [
        "git clone -q https://web.test/git/greeting",
        "cd greeting; git switch -qc topic; sed -i s/hello/hi/ src/lib.rs; git commit -qam shorter",
        "cd greeting; git switch -q main; echo notes >NOTES; git add NOTES; git commit -qm notes",
        "cd greeting; git switch -q topic; git rebase -q main; echo x >>NOTES; git stash -q; git stash drop -q",
        "cd greeting; git worktree add -q -b side ../side main",
        "cd side; git mv NOTES README; git commit -qm renamed; git rebase -q topic",
        "cd greeting; git merge -q side; git worktree remove ../side; git gc -q; git fetch -q; git push -q origin topic",
    ] {
        last_line(&paddock, step);
    }
    assert_eq!(
        internet.sh("git -C www/git/greeting log --format=%s topic"),
        "renamed\nshorter\nnotes\nfirst\n"
    );
    assert_eq!(paddock.workspace.join("greeting/README").metadata().unwrap().uid(), USER);
}

#[test]
fn a_linked_worktree_as_the_workspace() {
    let internet = internet();
    let scratch = Scratch::new();
    let (main, workspace) = (scratch.at("main"), scratch.at("workspace"));
    internet.sh(&format!(
        "git clone -q www/git/greeting {main}; git -C {main} worktree add -q -b topic {workspace}
         git -C {main} -c user.name=T -c user.email=t@web.test commit -q --allow-empty -m second
         chown -R {USER}:{USER} {main} {workspace}"
    ));
    let keys = format!(r#"{GIT_IDENTITY}, filesystem: {{ allowedPaths: ["{main}/.git"] }}"#);
    let paddock =
        internet.supervisor_in(scratch, &format!("{{ security: {{ sandbox: {{ {keys} }} }} }}"));
    last_line(&paddock, "sed -i s/hello/hi/ src/lib.rs; git commit -qam shorter");
    assert_eq!(
        last_line(&paddock, "git rebase -q main; git log --format=%s | xargs"),
        "shorter second first"
    );
    paddock.sh(&format!("echo >{main}/.git/hooks/pre-commit")).assert_rule("filesystem.readOnly");
}

#[test]
fn a_virtualenv_with_pip_install_and_pytest() {
    let internet = internet();
    let paddock = internet.supervisor(
        r#"env: { PIP_INDEX_URL: "https://web.test/simple" },
           network: { outbound: "restricted", allowedHosts: ["web.test"] }"#,
    );
    let test =
        "import greeting\ndef test_word(tmp_path): (tmp_path / 'f').write_text(greeting.WORD)\n";
    paddock.scratch.write("workspace/test_greeting.py", test);
    last_line(&paddock, "python3 -m venv --system-site-packages .venv");
    last_line(&paddock, ".venv/bin/pip install greeting");
    for _ in 0..2 {
        assert!(last_line(&paddock, ".venv/bin/python -m pytest -q").starts_with("1 passed"));
    }
    assert!(
        last_line(&paddock, ".venv/bin/pip uninstall -y greeting")
            .contains("Successfully uninstalled")
    );
}

#[test]
fn npm_install_and_a_test_with_its_own_server() {
    let internet = internet();
    let paddock = internet.supervisor(
        r#"env: { npm_config_registry: "https://web.test/npm/" },
           network: { outbound: "restricted", allowedHosts: ["web.test"], listen: "loopback" }"#,
    );
    let package = json!({"scripts": {"test": "node test.js"}, "dependencies": {"greeting": "1"}});
    paddock.scratch.write("workspace/package.json", package.to_string());
    paddock.scratch.write(
        "workspace/test.js",
        r#"const server = require("http").createServer((_, response) => response.end(require("greeting")));
           server.listen(0, async () => {
               console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
               process.exit();
           });"#,
    );
    for install in ["npm install", "npm ci"] {
        last_line(&paddock, install);
        assert_eq!(last_line(&paddock, "npm test"), "hello");
    }
}

#[test]
fn cargo_build_with_a_toolchain_under_the_users_home() {
    let internet = internet();
    let scratch = Scratch::new();
    let toolchain =
        Path::new(env!("CARGO")).canonicalize().unwrap().ancestors().nth(2).unwrap().to_owned();
    let (home, installed) = (scratch.at("home"), scratch.dir("home/.rustup/toolchains/stable"));
    scratch.write("home/.cargo/credentials.toml", "token");
    // Both mounts exist only in the fixture's mount namespace.
    internet.sh(&format!(
        "mount --bind -o ro {} {}
         echo 'dev:x:{USER}:{USER}::{home}:/bin/sh' | cat /etc/passwd - >passwd; mount --bind passwd /etc/passwd",
        toolchain.display(),
        installed.display(),
    ));
    let keys = format!(
        r#"filesystem: {{ readOnlyPaths: ["~/.rustup"] }},
           env: {{ PATH: "{home}/.rustup/toolchains/stable/bin:/usr/local/bin:/usr/bin:/bin" }}"#
    );
    let paddock =
        internet.supervisor_in(scratch, &format!("{{ security: {{ sandbox: {{ {keys} }} }} }}"));
    last_line(
        &paddock,
        r#"cargo init -q --name app; echo 'greeting = { git = "https://web.test/git/greeting" }' >>Cargo.toml
           echo 'fn main() { println!("{}", greeting::WORD) }' >src/main.rs; cargo build -q"#,
    );
    assert_eq!(last_line(&paddock, "sed -i 's/{}/{}!/' src/main.rs; cargo run -q"), "hello!");
    paddock.sh(&format!("cat {home}/.cargo/credentials.toml")).assert_error("sandbox_violation");
}

#[test]
fn a_workspace_reached_through_a_symlink() {
    let internet = internet();
    let paddock = internet.supervisor(GIT_IDENTITY);
    let link = paddock.scratch.at("current");
    symlink("workspace", &link).unwrap();
    let script = format!(
        "set -e; {TRUST}; git clone -q https://web.test/git/greeting; cd {link}/greeting
         echo notes >NOTES; git add NOTES; git commit -qm notes; cat {link}/greeting/NOTES"
    );
    let answer = paddock.connect().call(with(shell(&script), json!({"workspace": link})));
    assert_eq!(answer.assert_clean().stdout(), "notes\n");
    assert_eq!(paddock.scratch.read("workspace/greeting/NOTES").unwrap(), "notes\n");
}
