use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use super::*;
use crate::support::{Scratch, USER};

const STRICT: &str = "mode: 'strict', filesystem: { allowedPaths: ['${workspace}'] }";

#[test]
fn files_and_folders_are_written_moved_and_deleted() {
    for keys in ["filesystem: { delete: 'allow' }", "mode: 'off'"] {
        let paddock = Supervisor::with_sandbox(keys);
        let on = |tool, path| paddock.tool(tool, json!({"path": path}));
        assert_eq!(write(&paddock, "a/b/笔记", "沙箱").assert_clean()["output"]["bytesWritten"], 6);
        let binary =
            json!({"path": "a/bin", "content": "AP8=\n", "encoding": "base64", "exclusive": true});
        paddock.tool("write_file", binary.clone()).assert_clean();
        assert_eq!(fs::read(paddock.workspace.join("a/bin")).unwrap(), [0, 255]);
        assert_errno(&paddock.tool("write_file", binary), "EEXIST");
        let garbled = json!({"path": "a/bin", "content": "*", "encoding": "base64"});
        paddock.tool("write_file", garbled).assert_error("invalid_request");

        assert_eq!(on("make_directory", "c/d").assert_clean()["output"]["created"], true);
        assert_eq!(on("make_directory", "c/d").assert_clean()["output"]["created"], false);
        assert_errno(&on("make_directory", "a/bin"), "EEXIST");
        paddock.tool("move_file", json!({"from": "a/b/笔记", "to": "c/d/note"})).assert_clean();
        assert_eq!(paddock.scratch.read("workspace/c/d/note").unwrap(), "沙箱");

        symlink("../c", paddock.workspace.join("a/link")).unwrap();
        assert_errno(&on("delete_directory", "a/link/"), "ENOTDIR");
        assert_errno(&on("delete_file", "a"), "EISDIR");
        on("delete_directory", "a").assert_clean();
        on("delete_file", "c/d/note").assert_clean();
        assert_errno(&on("delete_file", "c/d/note"), "ENOENT");
        assert_eq!(names(&paddock.workspace), ["c"]);
    }
}

#[test]
fn a_write_replaces_the_file_and_keeps_mode_and_owner_in_every_mode() {
    for keys in ["", STRICT] {
        let paddock = Supervisor::with_sandbox(keys);
        let script = paddock.scratch.write("workspace/run.sh", "old");
        fs::set_permissions(&script, Permissions::from_mode(0o750)).unwrap();
        let reader = fs::File::open(&script).unwrap();
        write(&paddock, "run.sh", "new").assert_clean();
        write(&paddock, "fresh", "new").assert_clean();

        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(paddock.scratch.read("workspace/run.sh").unwrap(), "new");
        let (kept, fresh) =
            (script.metadata().unwrap(), paddock.workspace.join("fresh").metadata().unwrap());
        assert_eq!((kept.mode() & 0o7777, kept.uid(), kept.gid()), (0o750, USER, USER));
        assert_eq!((fresh.uid(), fresh.gid()), (USER, USER));
        assert_eq!(names(&paddock.workspace), ["fresh", "run.sh"]);
    }
}

#[test]
fn a_write_keeps_links_another_owner_and_a_granted_file() {
    let scratch = Scratch::new();
    let granted = scratch.write("elsewhere/granted", "old and long");
    let policy = "{ security: { sandbox: { filesystem: { allowedPaths: ['$SCRATCH/elsewhere/granted'] } } } }";
    let paddock = Supervisor::start_in(scratch, policy, &[]);
    let file = |name: &str| paddock.scratch.write(&format!("workspace/{name}"), "old and long");
    let (real, foreign, first) = (file("sub/real"), file("foreign"), file("first"));
    let second = paddock.workspace.join("second");
    symlink("sub/real", paddock.workspace.join("link")).unwrap();
    symlink("sub/later", paddock.workspace.join("dangling")).unwrap();
    fs::hard_link(first, &second).unwrap();
    chown(&foreign, Some(USER + 1), None).unwrap();
    fs::set_permissions(&foreign, Permissions::from_mode(0o664)).unwrap();

    let later = paddock.workspace.join("sub/later");
    for (path, lands) in [
        ("link", &real),
        ("dangling", &later),
        ("first", &second),
        ("foreign", &foreign),
        (granted.to_str().unwrap(), &granted),
    ] {
        write(&paddock, path, "new").assert_clean();
        assert_eq!(fs::read_to_string(lands).unwrap(), "new", "{path}");
    }
    assert!(paddock.workspace.join("link").is_symlink());
    assert_eq!(foreign.metadata().unwrap().uid(), USER + 1);
}

#[test]
fn a_write_past_the_file_size_limit_leaves_the_old_content() {
    for keys in ["", &format!("{STRICT},")] {
        let paddock =
            Supervisor::with_sandbox(&format!("{keys} resources: {{ maxFileSize: '4KB' }}"));
        paddock.scratch.write("workspace/kept", "old");
        for path in ["kept", "new/file"] {
            let target = paddock.scratch.at(&format!("workspace/{path}"));
            assert_only(
                &write(&paddock, path, &"x".repeat(4097)),
                "resources.maxFileSize",
                &target,
            );
        }
        assert_eq!(paddock.scratch.read("workspace/kept").unwrap(), "old");
        assert_eq!(names(&paddock.workspace), ["kept"]);
        write(&paddock, "kept", &"x".repeat(4096)).assert_clean();
    }
}

#[test]
fn a_full_workspace_disk_fails_the_write_and_loses_nothing() {
    let scratch = Scratch::new();
    let workspace = scratch.at("workspace");
    let mount = format!(
        "mount -t tmpfs -o size=256k,uid={USER},gid={USER} tmpfs {workspace} && exec \"$@\""
    );
    let paddock = Supervisor::start_in(scratch, "{}", &["unshare", "-m", "sh", "-c", &mount, "sh"]);
    paddock.sh("printf old > kept && printf old > linked && ln linked twin").assert_clean();
    for path in ["kept", "linked", "new"] {
        assert_errno(&write(&paddock, path, &"x".repeat(300_000)), "ENOSPC");
    }
    assert_eq!(paddock.sh("cat kept linked; ls -A").stdout(), "oldoldkept\nlinked\ntwin\n");
    write(&paddock, "kept", "new").assert_clean();
}

#[test]
fn in_strict_whatever_renames_or_deletes_is_reported_as_a_delete() {
    let paddock = Supervisor::with_sandbox(STRICT);
    let file = paddock.scratch.write("workspace/dir/file", "old\n");
    let file = file.to_str().unwrap();
    assert_only(
        &paddock.tool("move_file", json!({"from": "dir/file", "to": "moved"})),
        "filesystem.delete",
        file,
    );
    assert_only(
        &paddock.tool("move_file", json!({"from": "dir/file", "to": "/tmp/moved"})),
        "filesystem.delete",
        file,
    );
    assert_only(
        &paddock.tool("delete_file", json!({"path": "dir/file"})),
        "filesystem.delete",
        file,
    );
    let folder = paddock.tool("delete_directory", json!({"path": "dir"}));
    folder.assert_error("sandbox_violation").assert_rule("filesystem.delete");
    for line in ["sed -i s/old/new/ dir/file", "git init -q ."] {
        paddock.sh(line).assert_error("sandbox_violation").assert_rule("filesystem.delete");
    }
    assert_eq!(paddock.scratch.read("workspace/dir/file").unwrap(), "old\n");
    assert_eq!(paddock.scratch.read("workspace/moved"), None);
}

#[test]
fn a_move_crosses_from_one_grant_to_another() {
    let scratch = Scratch::new();
    let script = scratch.write("other/tree/sub/run.sh", "echo");
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    symlink("sub/run.sh", scratch.at("other/tree/link")).unwrap();
    scratch.write("other/file", "moved");
    scratch.write("fixed/file", "stays");
    let keys =
        "delete: 'allow', allowedPaths: ['$SCRATCH/other'], readOnlyPaths: ['$SCRATCH/fixed']";
    let policy = format!("{{ security: {{ sandbox: {{ filesystem: {{ {keys} }} }} }} }}");
    let paddock = Supervisor::start_in(scratch, &policy, &[]);
    let at = |path| paddock.scratch.at(path);
    let mv = |from, to| paddock.tool("move_file", json!({"from": at(from), "to": at(to)}));

    mv("other/file", "workspace/file").assert_clean();
    mv("other/tree", "workspace/tree").assert_clean();
    assert_eq!(paddock.scratch.read("workspace/tree/link").unwrap(), "echo");
    assert_eq!(fs::metadata(at("workspace/tree/sub/run.sh")).unwrap().mode() & 0o777, 0o755);
    assert!(names(at("other")).is_empty());

    assert_only(&mv("fixed/file", "workspace/file"), "filesystem.readOnly", &at("fixed/file"));
    assert_only(&mv("workspace/file", "fixed/new"), "filesystem.readOnly", &at("fixed/new"));
    assert_eq!(paddock.scratch.read("workspace/file").unwrap(), "moved");
    assert_eq!(names(at("fixed")), ["file"]);
}
