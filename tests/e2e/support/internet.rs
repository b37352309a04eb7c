//! An internet of the test's own: a network namespace with no way out, and servers for every address in it.
//!
//! | Where | What |
//! | --- | --- |
//! | 203.0.113.0/24, 2001:db8::/64 | Public hosts. A name that `internet.py` does not list is 203.0.113.10. |
//! | 10.9.0.0/24 | Private hosts |
//! | 198.51.100.1 | The machine's own public address |
//! | Ports 80, 8080, 443 | HTTP, and HTTPS for [`CERTIFIED`] |
//! | Ports 7, 9, 25, 3128 | Echo, byte counter, greeter, proxy |

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::{Scratch, Supervisor, run, wait_until};

/// The names and addresses on the HTTPS server's certificate.
const CERTIFIED: &str =
    "DNS:web.test,DNS:other.test,DNS:six.test,DNS:denied.test,DNS:missing.test,IP:203.0.113.10";

const SET_UP: &str = r#"
    ip link set lo up
    ip address add 198.51.100.1/32 dev lo
    for range in 203.0.113.0/24 10.9.0.0/24 2001:db8::/64; do ip route add local $range dev lo; done
    printf 'nameserver 203.0.113.53\nsearch corp.test\n' >resolv.conf
    chmod 644 resolv.conf
    mount --bind resolv.conf /etc/resolv.conf
    request="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    $request -subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem 2>openssl.log
    $request -subj /CN=server -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
        -addext "subjectAltName=$1" -keyout server.key -out server.pem 2>openssl.log
    ulimit -n "$(ulimit -Hn)"
    exec /usr/bin/python3 internet.py "$2"
"#;

/// The namespaces and their servers, which end when this is dropped or the test process dies.
pub struct Internet {
    /// Holds `ca.pem`, `server.pem`, `server.key`, and `www/`, which the web servers serve.
    pub scratch: Scratch,
    servers: Child,
}

impl Internet {
    pub fn start() -> Internet {
        Internet::start_with("{}")
    }

    /// With other handlers of `internet.py` on some ports, as in `{"443": "Greeter", "80": null}`.
    pub fn start_with(handlers: &str) -> Internet {
        let scratch = Scratch::new();
        fs::create_dir(scratch.at("www")).unwrap();
        fs::write(scratch.at("internet.py"), include_str!("internet.py")).unwrap();
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "sh", "-ec", SET_UP, "sh", CERTIFIED, handlers]);
        command.current_dir(scratch.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut servers = command.spawn().expect("start unshare");
        let mut line = String::new();
        BufReader::new(servers.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "the servers did not start");
        Internet { scratch, servers }
    }

    /// A supervisor in here, with `keys` in `security.sandbox`. Its workspace holds `ca.pem`.
    pub fn supervisor(&self, keys: &str) -> Supervisor {
        self.supervisor_in(Scratch::new(), &format!("{{ security: {{ sandbox: {{ {keys} }} }} }}"))
    }

    /// A supervisor in here, with a whole policy and a prepared folder.
    pub fn supervisor_in(&self, scratch: Scratch, policy: &str) -> Supervisor {
        scratch.write("workspace/ca.pem", self.scratch.read("ca.pem").unwrap());
        let pid = self.servers.id().to_string();
        Supervisor::start_in(
            scratch,
            policy,
            &["nsenter", "--target", &pid, "--net", "--mount", "--"],
        )
    }

    /// A command that runs in here, unconfined, in the fixture's folder.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "--target",
            &self.servers.id().to_string(),
            "--net",
            "--mount",
            "--wd",
            "--",
            program,
        ]);
        command
    }

    /// Runs a shell script in here, unconfined, and gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = run(self.command("sh").args(["-ec", script]));
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }

    /// What the servers saw of one kind: `dns`, `http`, `sni`, `proxy`, `counted` or `greeted`.
    pub fn saw(&self, kind: &str) -> Vec<String> {
        let log = self.scratch.read("log").unwrap_or_default();
        log.lines()
            .filter_map(|line| Some(line.strip_prefix(kind)?.strip_prefix(' ')?.to_owned()))
            .collect()
    }

    #[track_caller]
    pub fn wait_to_see(&self, kind: &str, what: &str) {
        wait_until(&format!("the servers see {kind} {what}"), || {
            self.saw(kind).iter().any(|seen| seen == what)
        });
    }
}

impl Drop for Internet {
    fn drop(&mut self) {
        self.servers.kill().and_then(|()| self.servers.wait()).ok();
    }
}
