//! What a tool sees of the system.

mod certificates;
mod distributions;
mod files;
mod own;

use std::process::Command;

use crate::support::*;

/// Lays a writable copy over each system folder, runs the script in `$1`, and then the other arguments.
const OVERLAY: &str = r#"
    for folder in /etc /var/lib /usr/share /opt; do
        mkdir -p "$0/upper$folder" "$0/work$folder"
        mount -t overlay -o "lowerdir=$folder,upperdir=$0/upper$folder,workdir=$0/work$folder" none $folder
    done
    umask 022
    (cd /etc; eval "$1")
    shift; exec "$@"
"#;

/// Registers files of `/etc` as a Debian package's, with their present bytes.
const SHIP: &str = r#"
    ship() {
        printf '\nPackage: test\nStatus: install ok installed\nConffiles:\n' >>/var/lib/dpkg/status
        for file; do echo " /etc/$file $(md5sum <"$file" | cut -c-32)" >>/var/lib/dpkg/status; done
    }
"#;

/// A supervisor whose system folders are its own, once `script` has changed them as root, starting in `/etc`.
fn on_system(script: &str, keys: &str) -> Supervisor {
    let scratch = Scratch::new();
    let (folder, script) = (scratch.at(""), format!("{SHIP}{script}"));
    let wrapper = ["unshare", "--mount", "sh", "-ec", OVERLAY, &folder, &script];
    Supervisor::start_in(scratch, &format!("{{ security: {{ sandbox: {{ {keys} }} }} }}"), &wrapper)
}

/// Runs another such script while it serves.
#[track_caller]
fn change(supervisor: &Supervisor, script: &str) {
    let (pid, script) =
        (supervisor.pid().to_string(), format!("cd /etc; umask 022; {SHIP}{script}"));
    let ran =
        run(Command::new("nsenter").args(["--target", &pid, "--mount", "sh", "-ec", &script]));
    assert_eq!(ran.code, 0, "{ran:?}");
}

/// Runs `line` in one session. The policy needs `lifetime: 'session'`.
#[track_caller]
fn in_session(supervisor: &Supervisor, line: &str) -> Answer {
    let payload = with(shell(line), serde_json::json!({"sessionKey": "one"}));
    supervisor.connect().call(supervisor.in_workspace(payload))
}

/// Each file of `/etc` holds its text, with no violation.
#[track_caller]
fn assert_shown(supervisor: &Supervisor, files: &[(&str, &str)]) {
    for (file, text) in files {
        assert_eq!(
            supervisor.sh(&format!("cat /etc/{file}")).assert_clean().stdout(),
            *text,
            "{file}"
        );
    }
}

/// Reading each file of `/etc` gives nothing, and is a violation.
#[track_caller]
fn assert_hidden(supervisor: &Supervisor, files: &[&str]) {
    for file in files.iter().map(|file| format!("/etc/{file}")) {
        let answer = supervisor.sh(&format!("cat {file}"));
        answer.assert_violation("filesystem.outside", &file);
        assert_eq!(answer.stdout(), "", "{file}");
    }
}
