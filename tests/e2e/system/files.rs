//! Which files of `/etc` and `/var` are shown.

use serde_json::json;

use super::{assert_hidden, assert_shown, change, in_session, on_system};
use crate::support::*;

/// A package's folder in which an administrator has been at work, and a folder of the administrator's own.
const MIXED: &str = r#"
    mkdir -p app/conf.d app/empty app/closed site /usr/share/app /var/lib/ucf
    for name in stock edited unreadable closed/inner; do echo $name >app/$name; ship app/$name; done
    echo mine >>app/edited; chmod 640 app/unreadable; chmod 750 app/closed
    echo copied | tee app/copied >/usr/share/app/copied
    echo mine >app/aliased; ln -s /etc/app/aliased /usr/share/app/aliased
    echo managed >app/managed; echo 'password = mine' >app/answers
    md5sum /etc/app/managed /etc/app/answers >>/var/lib/ucf/hashfile
    echo 'password = example' >app/sample; md5sum /etc/app/sample >>/var/lib/ucf/hashfile
    echo 'sample /etc/app/sample' >>/var/lib/ucf/registry; md5sum <app/sample >/var/lib/dpkg/info/sample:all.md5sums
    mkdir /var/lib/app; echo data >/var/lib/app/data; echo mine >/var/lib/app/state
    (cd /; md5sum var/lib/app/data) >/var/lib/dpkg/info/data.md5sums
    echo unmarked >app/unmarked; (cd /; md5sum etc/app/unmarked) >/var/lib/dpkg/info/app.md5sums
    ln -s ../stock app/conf.d/a; ln -s /usr/share/app/copied app/to-usr; ln -s edited app/to-edited
    ln -s loop app/loop; mkfifo app/pipe
    echo mine >site/notes; ship passwd
"#;

#[test]
fn what_a_package_shipped_is_shown_and_an_administrators_text_is_not() {
    let supervisor = on_system(MIXED, "");
    assert_shown(
        &supervisor,
        &[
            ("app/stock", "stock\n"),
            ("app/copied", "copied\n"),
            ("app/managed", "managed\n"),
            ("app/sample", "password = example\n"),
            ("../var/lib/app/data", "data\n"),
            ("app/unmarked", "unmarked\n"),
            ("app/conf.d/a", "stock\n"),
            ("app/to-usr", "copied\n"),
        ],
    );
    let own = ["app/edited", "app/aliased", "app/answers", "app/to-edited", "site/notes", "passwd"];
    assert_hidden(&supervisor, &own);
    assert_hidden(&supervisor, &["app/unreadable", "app/closed/inner", "app/pipe"]);
    let listed =
        supervisor.sh("ls -l /etc >/dev/null; ls /etc | grep -x site; echo $(ls /etc/app)");
    assert_eq!(
        listed.assert_clean().stdout(),
        "conf.d copied empty managed sample stock to-usr unmarked\n"
    );
    supervisor
        .sh("cat /var/lib/app/state")
        .assert_violation("filesystem.outside", "/var/lib/app/state");
    supervisor.tool("list_files", json!({"path": "/etc/app"})).assert_clean();
    // Any other program that lists a folder may be about to load what it holds.
    supervisor.sh("echo /etc/app/*").assert_violation("filesystem.outside", "/etc/app/edited");
    let read = supervisor.tool("read_file", json!({"path": "/etc/app/conf.d/a"}));
    assert_eq!(read.assert_clean()["output"]["content"], "stock\n");
    for write in ["echo >>/etc/app/stock", "rm -f /etc/app/stock", "touch /etc/app/new"] {
        supervisor.sh(write).assert_rule("filesystem.readOnly");
    }

    let granted = on_system(MIXED, "filesystem: { readOnlyPaths: ['/etc/app/edited'] }");
    assert_shown(&granted, &[("app/to-edited", "edited\nmine\n"), ("app/stock", "stock\n")]);
}

#[test]
fn explain_agrees_about_the_systems_files() {
    let supervisor = on_system(MIXED, "");
    let pid = supervisor.pid().to_string();
    for (access, path, allowed) in [
        ("read", "/etc/app/stock", true),
        ("read", "/etc/app/conf.d/a", true),
        ("read", "/etc/app/edited", false),
        ("write", "/etc/app/stock", false),
    ] {
        let mut explain = std::process::Command::new("nsenter");
        explain.args(["--target", &pid, "--mount"]).arg(binary("paddockd")).arg("explain");
        let ran = run(explain.arg("--config").arg(&supervisor.config).args([
            "--exit-code",
            access,
            path,
        ]));
        assert_eq!(ran.code == 0, allowed, "{ran:?}");
    }
}

#[test]
fn a_denial_holds_among_the_systems_files() {
    for rule in ["/etc/app/stock", "/etc/app", "/etc/app/st*", "/etc/**/stock"] {
        let supervisor = on_system(MIXED, &format!("filesystem: {{ deniedPaths: ['{rule}'] }}"));
        let answer =
            supervisor.sh("cat /etc/app/conf.d/a /etc/app/stock; ls /etc/app | grep stock");
        answer.assert_violation("filesystem.denied", "/etc/app/stock");
        assert_eq!(answer.stdout(), "", "{rule}");
    }
}

#[test]
fn the_rule_follows_the_host() {
    let supervisor = on_system("echo one >app.conf; ship app.conf", "");
    assert_shown(&supervisor, &[("app.conf", "one\n")]);
    // A file that is open gives none of the bytes that replace those that were judged.
    let mut client = supervisor.connect();
    let command = shell("exec 3</etc/app.conf; echo up; read -r _; cat <&3");
    let id = client.start(supervisor.in_workspace(with(command, json!({"stream": true}))));
    client.read_until(&id, "up\n");
    change(&supervisor, "echo two 1<>app.conf");
    let answer = client.release(&id);
    assert_eq!(answer["output"]["exitCode"], 1, "{}", answer.0);
    assert_hidden(&supervisor, &["app.conf"]);
    change(&supervisor, "ship app.conf");
    // One that is opened afterwards is the new version, though the kernel remembers the old.
    let command = shell("test -f /etc/app.conf; echo up; read -r _; cat /etc/app.conf");
    let id = client.start(supervisor.in_workspace(with(command, json!({"stream": true}))));
    client.read_until(&id, "up\n");
    change(&supervisor, "echo three >app.conf; ship app.conf");
    client.input(&id, "\n");
    client.read_until(&id, "three\n");
}

#[test]
fn a_hidden_drop_in_file_is_reported_when_its_folder_is_listed() {
    let supervisor = on_system("mkdir app.d; echo stock >app.d/a; ship app.d/a", "");
    assert_eq!(supervisor.sh("cat /etc/app.d/*").assert_clean().stdout(), "stock\n");
    change(&supervisor, "echo mine >app.d/b");
    let answer = supervisor.sh("cat /etc/hostname /etc/app.d/*");
    answer.assert_violation("filesystem.outside", "/etc/app.d/b");
    assert_eq!(answer.stdout(), "paddock\nstock\n");
}

#[test]
fn a_probe_tells_what_the_host_lacks_only_in_system_folders() {
    let script = format!(
        "mkdir -p site paddock /var/lib/app/closed /var/lib/user /opt/app; echo mine >site/notes
         chmod 700 /var/lib/app/closed; chown {USER} /var/lib/user; ln -s /root /var/lib/app/home"
    );
    let supervisor = on_system(&script, "");
    for path in [
        "/etc/site/absent",
        "/var/lib/app/a/b",
        "/opt/app/absent",
        "/sys/module/absent/x",
        "/home/paddock-absent/x",
    ] {
        let answer = supervisor.sh(&format!("cat {path} || rm {path} || echo >{path}/file"));
        assert_eq!(answer.assert_error("command_failed").violations(), [], "{path}");
    }
    let closed =
        ["/var/lib/app/closed", "/var/lib/user", "/var/lib/app/home", "/etc/paddock", "/root"];
    for path in closed.map(|folder| format!("{folder}/absent")) {
        supervisor.sh(&format!("cat {path}")).assert_violation("filesystem.outside", &path);
    }
    supervisor
        .sh("echo >/var/lib/app/new")
        .assert_violation("filesystem.outside", "/var/lib/app/new");
    let harmless =
        supervisor.sh("cat /etc/fstab >/dev/null; unlink / || rmdir /etc || echo failed");
    assert_eq!(harmless.assert_clean().stdout(), "failed\n");
}

#[test]
fn the_systems_git_config_has_only_its_harmless_keys() {
    let script = r#"
        printf '%s\n' '[include]' 'path = git-more' '[http]' 'extraHeader = mine' '[core]' 'pager = mine' \
            'autocrlf = input # mine' '[filter "crypt"]' 'clean = mine' >gitconfig
        printf '%s\r\n' '[filter "lfs"]' 'process = git-lfs filter-process' 'required' >git-more
    "#;
    let answer = on_system(script, "").sh("/usr/bin/git config --file /etc/gitconfig --list");
    let keys = "filter.lfs.process=git-lfs filter-process\nfilter.lfs.required=true\n\
                core.autocrlf=input\nfilter.crypt.required=true\n";
    assert_eq!(answer.assert_clean().stdout(), keys);
}

#[test]
fn a_hidden_registry_is_reported_until_policy_decides() {
    let read = "python3 -c \"import os; os.path.exists('/etc/pip.conf')\"";
    let supervisor = on_system("printf '[global]\\ntimeout = 5\\n' >pip.conf", "");
    supervisor.sh(read).assert_clean();
    change(&supervisor, "echo 'index_url = https://example.test/' >>pip.conf");
    supervisor.sh(read).assert_violation("filesystem.outside", "/etc/pip.conf");
    for key in ["readOnlyPaths", "deniedPaths"] {
        supervisor.reload(&format!(
            "{{ security: {{ sandbox: {{ filesystem: {{ {key}: ['/etc/pip.conf'] }} }} }} }}"
        ));
        supervisor.sh(read).assert_clean();
    }
}

#[test]
fn developer_sees_what_any_user_may_but_credentials() {
    let script = r#"
        mkdir -p site /opt/app; echo tool >/opt/app/tool; echo mine >site/notes
        echo mine >site/own; chmod 600 site/own; echo 'api_token: abc' >site/app.yml; echo mine >site/tls.key
        echo A=b >environment; echo //example.test/:_authToken=abc >npmrc
        printf '[global]\n# mine\nindex-url = https://example.test/\nproxy = mine\n' >pip.conf
    "#;
    let supervisor = on_system(script, "mode: 'developer'");
    let pip = "[global]\nindex-url = https://example.test/\n";
    assert_shown(
        &supervisor,
        &[("site/notes", "mine\n"), ("../opt/app/tool", "tool\n"), ("pip.conf", pip)],
    );
    let secret = ["site/own", "site/app.yml", "site/tls.key", "environment", "npmrc", "shadow"];
    assert_hidden(&supervisor, &secret);
    let accounts =
        supervisor.sh("cut -d: -f1 /etc/passwd /etc/group; grep -c \":$(id -u):\" /etc/passwd");
    assert_eq!(accounts.assert_clean().stdout(), "root\npaddock\nroot\npaddock\n1\n");
    supervisor.sh("touch /opt/app/tool").assert_rule("filesystem.readOnly");
    // A request that narrows the mode narrows this too.
    let call = with(shell("cat /etc/site/notes /opt/app/tool"), json!({"mode": "standard"}));
    assert_eq!(supervisor.connect().call(supervisor.in_workspace(call)).violations().len(), 2);
}

#[test]
fn developer_sees_no_other_agents_workspace_in_opt() {
    let script =
        format!("mkdir /opt/other; echo theirs >/opt/other/notes; chown {USER} /opt/other");
    let supervisor = on_system(&script, "");
    supervisor.reload(
        "{ security: { sandbox: { mode: 'developer' } },
           agents: { list: [{ id: 'one', default: true }, { id: 'other', workspace: '/opt/other' }] } }",
    );
    let answer = supervisor.sh("ls /opt | grep -x other; cat /opt/other/notes");
    assert_eq!(answer.stdout(), "other\n");
    answer.assert_violation("filesystem.denied", "/opt/other/notes");
}

/// The supervisor reads each of these paths out of a page that only the tripwire can fill.
#[test]
fn a_path_in_a_mapped_system_file_hangs_nothing() {
    let script =
        r"printf '/usr/made\0' >written; printf '/etc/passwd\0' >looked; ship written looked";
    let code = "import ctypes as c, os
libc = c.CDLL(None); libc.mmap.restype = c.c_void_p
page = lambda name: c.c_void_p(libc.mmap(None, 4096, 1, 2, os.open(name, 0), c.c_long(0)))
print(libc.mkdir(page('/etc/written'), 0), libc.access(page('/etc/looked'), 0))";
    let answer =
        on_system(script, "").tool("execute_command", json!({"argv": ["python3", "-c", code]}));
    assert_eq!(answer.stdout(), "-1 -1\n");
    let named = [("filesystem.readOnly", "/usr/made"), ("filesystem.outside", "/etc/passwd")];
    assert_eq!(answer.violations(), named);
}

#[test]
fn a_denied_glob_holds_for_a_system_file_that_appears_during_a_session() {
    for folder in ["fonts", "ssl/certs"] {
        let denied = format!("deniedPaths: ['/etc/{folder}/*.key', '**/*.pub']");
        let keys = format!("lifetime: 'session', filesystem: {{ {denied} }}");
        let supervisor = on_system("mkdir -p fonts xml; echo in no grant >xml/a.pub", &keys);
        let sh = |line: &str| in_session(&supervisor, line);
        sh("echo same >/dev/shm/sandbox").assert_clean();
        change(&supervisor, &format!("echo mine >{folder}/new.key; echo public >{folder}/new.pem"));
        let answer = sh(&format!("cat /dev/shm/sandbox /etc/{folder}/new.pem /etc/xml/a.pub"));
        assert_eq!(answer.assert_clean().stdout(), "same\npublic\nin no grant\n");
        let answer = sh(&format!("cat /etc/{folder}/new.key"));
        assert_eq!(answer.stdout(), "", "{folder}");
        answer.assert_violation("filesystem.denied", &format!("/etc/{folder}/new.key"));
        assert_eq!(sh(&format!("ls /etc/{folder} | grep new")).stdout(), "new.pem\n");
    }
}

#[test]
fn a_denial_follows_the_hosts_symlinks_during_a_session() {
    let script = "mkdir -p fonts/one fonts/two; echo mine >fonts/two/a.key; ln -s one fonts/live
        ln -s /etc/fonts /usr/share/more-fonts";
    for (rule, later, file) in [
        ("/etc/fonts/live/*.key", "ln -sfn two fonts/live", "two/a.key"),
        ("/etc/fonts/live/a.key", "ln -sfn two fonts/live", "two/a.key"),
        ("/etc/fonts/current", "ln -s two/a.key fonts/current", "two/a.key"),
        ("/usr/share/more-fonts/new/*.key", "cp -r fonts/two fonts/new", "new/a.key"),
    ] {
        let keys = format!("lifetime: 'session', filesystem: {{ deniedPaths: ['{rule}'] }}");
        let supervisor = on_system(script, &keys);
        // The kernel remembers this name, and the file's bytes.
        in_session(&supervisor, "cat /etc/fonts/two/a.key >/dev/shm/sandbox").assert_clean();
        change(&supervisor, later);
        let answer = in_session(&supervisor, &format!("ls /dev/shm; cat /etc/fonts/{file}"));
        assert_eq!(answer.stdout(), "sandbox\n", "{rule}");
        answer.assert_violation("filesystem.denied", &format!("/etc/fonts/{file}"));
    }
}

#[test]
fn the_locales_aliases_are_hidden_in_silence_unless_granted() {
    let script = "echo german de_DE >locale.alias; ship locale.alias";
    let line = "cat /etc/locale.alias 2>/dev/null; locale charmap";
    assert_eq!(on_system(script, "").sh(line).assert_clean().stdout(), "UTF-8\n");
    let granted = on_system(script, "filesystem: { readOnlyPaths: ['/etc/locale.alias'] }");
    assert_eq!(granted.sh(line).assert_clean().stdout(), "german de_DE\nUTF-8\n");
}
