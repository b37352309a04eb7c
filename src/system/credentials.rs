//! Which files of `/etc` may hold a secret, by their names and by their text.

use std::path::Path;

/// The names in `/etc` that are hidden whatever their bytes, backups like `passwd-` included. Some systems' packages
/// ship the account files.
const NEVER: [&str; 10] = [
    "passwd",
    "group",
    "shadow",
    "gshadow",
    "subuid",
    "subgid",
    "paddock",
    "gitconfig",
    "ld.so.preload",
    // glibc calls it obsolete, yet reads it in each program that sets its locale. Serving it would slow them all.
    "locale.alias",
];

/// Files and folders where credentials are commonly kept.
#[rustfmt::skip]
const PLACES: [&str; 36] = [
    "environment", "environment.d", "pip.conf", "npmrc", "yarnrc", "gemrc", "condarc", "netrc", "wgetrc", "curlrc",
    "auth.conf", "auth.conf.d", "settings.xml", "uv.toml", "my.cnf", "debian.cnf", "odbc.ini", "boto.cfg",
    "docker", "containerd", "kubernetes", "rancher", "cloud", "ansible", "salt", "puppetlabs", "letsencrypt",
    "private", "wireguard", "openvpn", "ppp", "netplan", "system-connections", "wpa_supplicant", "git", "crontab",
];
const PARTS_OF_NAMES: [&str; 6] =
    ["secret", "credential", "token", "passw", "id_rsa", "id_ed25519"];
const ENDS_OF_NAMES: [&str; 8] =
    [".key", "_key", ".p12", ".pfx", ".jks", ".keytab", ".env", ".psk"];

/// How the names of secret settings end.
#[rustfmt::skip]
const SETTINGS: [&str; 13] = [
    "password", "passwd", "pass", "passphrase", "pw", "secret", "token", "apikey", "_key", "-key", "psk", "_auth",
    "authorization",
];

pub(super) fn is_never_shown(path: &Path) -> bool {
    let name = path.strip_prefix("/etc").ok().and_then(|rest| rest.iter().next()?.to_str());
    let rest = |never| name?.strip_prefix(never);
    NEVER
        .into_iter()
        .filter_map(rest)
        .any(|end| end.is_empty() || end.starts_with(['-', '.', '~', '+']))
}

pub(super) fn often_holds_one(path: &Path) -> bool {
    path.iter().map(|name| name.to_string_lossy().to_lowercase()).any(|name| {
        PLACES.contains(&name.trim_start_matches('.'))
            || PARTS_OF_NAMES.iter().any(|part| name.contains(part))
            || ENDS_OF_NAMES.iter().any(|end| name.ends_with(end))
    })
}

/// Whether a file has a private key, a URL with a login, or a value for a secret setting, even in a comment.
pub(super) fn is_in(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).lines().any(is_in_line)
}

/// The same for a file whose comments are a package's.
pub(super) fn is_set_in(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).any(is_in_line)
}

fn is_in_line(line: &str) -> bool {
    let line = line.trim().to_ascii_lowercase();
    let has_login = |url: &str| {
        let authority = url.split(['/', ' ', '\t']).next().unwrap_or_default();
        authority.contains('@') && !authority.starts_with("git@")
    };
    let sets = |name: &&str| {
        line.match_indices(name).any(|(at, _)| {
            let rest = line[at + name.len()..].trim_start_matches(['"', '\'', ']']);
            match rest.trim_start().strip_prefix(['=', ':', '>']) {
                Some(value) => is_a_value(value),
                // `password VALUE`, as in netrc.
                None => rest.starts_with([' ', '\t']) && is_a_value(rest) && is_one_word(rest),
            }
        })
    };
    line.contains("private key-")
        || line.contains("private key block-")
        || line.split("://").skip(1).any(has_login)
        || SETTINGS.iter().any(sets)
}

fn is_one_word(text: &str) -> bool {
    text.split_whitespace().nth(1).is_none()
}

/// Anything but nothing, a switch, a path or a variable.
fn is_a_value(text: &str) -> bool {
    let value = text.trim_matches([' ', '\t', '"', '\'', '>', ',', ';']);
    !["", "yes", "no", "true", "false", "on", "off", "0", "1"].contains(&value)
        && !value.starts_with(['/', '<'])
        && !value.starts_with("${")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for line in [
            "DB_PASSWORD=hunter2",
            "  \"client_secret\": \"abc\",",
            "//registry.example.test/:_authToken=abc",
            "<password>abc</password>",
            "machine example.test login a password abc",
            "deb https://user:abc@example.test/ stable main",
            "aws_secret_access_key = abc",
            "$dbpass='abc';",
            "-----BEGIN OPENSSH PRIVATE KEY-----",
            "# token: abc\r",
        ] {
            assert!(is_in(line.as_bytes()), "{line}");
        }
        for line in [
            "PasswordAuthentication no",
            "password =",
            "ssl_key = /etc/ssl/private/a.key",
            "ask for a password at each login",
            "url = ssh://git@example.test/a",
            "https://example.test/@scope",
            "<password></password>",
        ] {
            assert!(!is_in(line.as_bytes()), "{line}");
        }
        assert!(!is_set_in(b"; password = example\n") && is_set_in(b"password = a\n"));
    }

    #[test]
    fn the_account_files_and_their_backups_are_never_shown() {
        for (path, never) in [
            ("/etc/passwd", true),
            ("/etc/group-", true),
            ("/etc/passwd.rpmnew", true),
            ("/etc/paddock/policy.json5", true),
            ("/etc/passwdqc.conf", false),
            ("/etc/pam.d/passwd", false),
        ] {
            assert_eq!(is_never_shown(Path::new(path)), never, "{path}");
        }
    }
}
