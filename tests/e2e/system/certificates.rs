//! `/etc/ssl/certs` and `openssl.cnf`, which take a mount where that shows no more than the rule would.

use super::{assert_hidden, assert_shown, change, in_session, on_system};
use crate::support::*;

/// The folder, with nothing of this machine's in it.
const PUBLIC: &str = "
    rm -rf ssl/certs; mkdir -p ssl/certs/java
    echo root >ssl/certs/root.pem; echo store >ssl/certs/java/store";

#[track_caller]
fn is_mounted(supervisor: &Supervisor) -> bool {
    let answer = supervisor.sh("cat /proc/self/mounts");
    answer.assert_clean().stdout().contains(" /etc/ssl/certs ")
}

#[test]
fn public_certificates_are_mounted_read_only_and_their_neighbours_stay_hidden() {
    let script = format!("{PUBLIC}; echo mine >ssl/site.key; ln -s ../site.key ssl/certs/link");
    let supervisor = on_system(&script, "");
    assert!(is_mounted(&supervisor));
    assert_shown(&supervisor, &[("ssl/certs/root.pem", "root\n")]);
    assert_hidden(&supervisor, &["ssl/site.key"]);
    let answer = supervisor.sh("cat /etc/ssl/certs/link");
    answer.assert_rule("filesystem.outside");
    assert_eq!(answer.stdout(), "");
    for write in ["echo >>root.pem", "rm -f root.pem", "touch new"] {
        supervisor.sh(&format!("cd /etc/ssl/certs; {write}")).assert_rule("filesystem.readOnly");
    }
    change(&supervisor, "echo next >ssl/certs/new; mv ssl/certs/new ssl/certs/root.pem");
    assert_shown(&supervisor, &[("ssl/certs/root.pem", "next\n")]);
    change(&supervisor, "mv ssl/certs ssl/old; mkdir ssl/certs; echo last >ssl/certs/root.pem");
    assert_shown(&supervisor, &[("ssl/certs/root.pem", "last\n")]);
}

#[test]
fn what_is_not_public_among_the_certificates_is_hidden() {
    for (script, hidden) in [
        ("install -m 600 /dev/null ssl/certs/site.key", "site.key"),
        ("install -m 640 /dev/null ssl/certs/java/keys", "java/keys"),
        ("mkdir -m 711 ssl/certs/own; echo mine >ssl/certs/own/key", "own/key"),
        ("chmod 600 ssl/certs/java/store", "java/store"),
        ("mkfifo ssl/certs/pipe", "pipe"),
    ] {
        // What has only just changed is looked at again for each call anyway.
        let supervisor = on_system(&format!("{PUBLIC}; sleep 0.1"), "");
        assert!(is_mounted(&supervisor));
        change(&supervisor, script);
        assert!(!is_mounted(&supervisor), "{script}");
        assert_hidden(&supervisor, &[&format!("ssl/certs/{hidden}")]);
        assert_shown(&supervisor, &[("ssl/certs/root.pem", "root\n")]);
    }
    for folder in ["ssl", "ssl/certs"] {
        let supervisor = on_system(&format!("{PUBLIC}; chmod 750 {folder}"), "");
        assert_hidden(&supervisor, &["ssl/certs/root.pem"]);
    }
}

#[test]
fn a_denial_holds_among_the_certificates() {
    for rule in ["/etc/ssl", "/etc/ssl/certs", "/etc/ssl/certs/root.pem", "/etc/**/*.pem"] {
        let supervisor = on_system(PUBLIC, &format!("filesystem: {{ deniedPaths: ['{rule}'] }}"));
        let answer = supervisor.sh("cat /etc/ssl/certs/root.pem");
        answer.assert_violation("filesystem.denied", "/etc/ssl/certs/root.pem");
        assert_eq!(answer.stdout(), "", "{rule}");
    }
}

#[test]
fn a_session_sees_the_folder_that_replaces_the_certificates() {
    let supervisor = on_system(PUBLIC, "lifetime: 'session'");
    in_session(&supervisor, "cat /etc/ssl/certs/root.pem >/dev/shm/old").assert_clean();
    change(&supervisor, "cd ssl; mkdir new; echo next >new/root.pem; rm -r certs; mv new certs");
    let answer = in_session(&supervisor, "cat /dev/shm/old /etc/ssl/certs/root.pem");
    assert_eq!(answer.assert_clean().stdout(), "root\nnext\n");
}

#[test]
fn openssls_settings_are_mounted_while_they_are_public_and_not_denied() {
    const SETTINGS: &str = "/etc/ssl/openssl.cnf";
    let (first, replace) =
        ("echo first >ssl/openssl.cnf; sleep 0.1", "cd ssl; echo next >new; mv new openssl.cnf");
    let supervisor = on_system(first, "");
    assert!(supervisor.sh("cat /proc/self/mounts").stdout().contains(SETTINGS));
    assert_shown(&supervisor, &[("ssl/openssl.cnf", "first\n")]);
    supervisor.sh(&format!("echo >>{SETTINGS}")).assert_violation("filesystem.readOnly", SETTINGS);
    change(&supervisor, &format!("{replace}; sleep 0.1"));
    assert_shown(&supervisor, &[("ssl/openssl.cnf", "next\n")]);
    for script in ["chmod 600 ssl/openssl.cnf", "rm ssl/openssl.cnf; mkfifo ssl/openssl.cnf"] {
        change(&supervisor, script);
        assert_hidden(&supervisor, &["ssl/openssl.cnf"]);
    }

    for rule in ["/etc/ssl", SETTINGS, "/etc/**/*.cnf"] {
        let supervisor = on_system(first, &format!("filesystem: {{ deniedPaths: ['{rule}'] }}"));
        let answer = supervisor.sh(&format!("cat {SETTINGS}"));
        answer.assert_violation("filesystem.denied", SETTINGS);
        assert_eq!(answer.stdout(), "", "{rule}");
    }

    let supervisor = on_system(first, "lifetime: 'session'");
    in_session(&supervisor, &format!("cat {SETTINGS} >/dev/shm/old")).assert_clean();
    change(&supervisor, replace);
    let answer = in_session(&supervisor, &format!("cat /dev/shm/old {SETTINGS}"));
    assert_eq!(answer.assert_clean().stdout(), "first\nnext\n");
}

/// The kernel mounts no file that has been unlinked, as one is that the host replaces after the survey.
#[test]
fn a_call_starts_while_the_host_replaces_openssls_settings() {
    let supervisor = on_system("echo same >ssl/openssl.cnf", "");
    let done = supervisor.scratch.at("done");
    let replace = format!(
        "cd ssl; for _ in $(seq 5000); do [ -e {done} ] && break; echo same >new; mv new openssl.cnf; done"
    );
    let answers: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| change(&supervisor, &replace));
        let answers = (0..20).map(|_| supervisor.sh("stat -c %s /etc/ssl/openssl.cnf")).collect();
        supervisor.scratch.write("done", "");
        answers
    });
    answers.iter().for_each(|answer| assert_eq!(answer.assert_clean().stdout(), "5\n"));
}
