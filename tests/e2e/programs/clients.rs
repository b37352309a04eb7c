//! Each client works with no proxy settings, over HTTP and HTTPS, and is refused by name.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

const HELLO: &str = "hello from 203.0.113.10";
const ONLY_WEB: &str = r#"network: { outbound: "restricted", allowedHosts: ["web.test"] }"#;

/// `script` reaches `$site` and ends by printing `expected`.
#[track_caller]
fn check(script: &str, expected: &str) {
    for (scheme, port) in [("http", 80), ("https", 443)] {
        let internet = Internet::start();
        publish(&internet, scheme);
        let paddock = internet.supervisor(ONLY_WEB);
        if scheme == "https" {
            let refused =
                paddock.sh(&format!("set -e; {TRUST}; site=https://denied.test\n{script}"));
            assert_eq!(
                refused.assert_error("sandbox_violation").violations(),
                [("network.host", "denied.test:443")]
            );
        }
        let answer = paddock.sh(&format!("set -e; {TRUST}; site={scheme}://web.test\n{script}"));
        assert_eq!(answer.assert_clean().stdout().trim_end().lines().last(), Some(expected));
        assert!(
            answer["hosts"][0]["host"] == "web.test" && answer["hosts"][0]["port"] == port,
            "{}",
            answer.0
        );
    }
}

#[test]
fn curl() {
    check("curl -sS $site", HELLO);
}

#[test]
fn python() {
    check(
        "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())' $site",
        HELLO,
    );
}

#[test]
fn node_fetch() {
    check("node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $site", HELLO);
}

#[test]
fn java() {
    let script = r#"cat >Get.java <<'END'
        import java.net.http.*;
        import java.security.*;
        import javax.net.ssl.*;
        class Get {
            public static void main(String[] site) throws Exception {
                var roots = KeyStore.getInstance("PKCS12");
                roots.load(null);
                var x509 = java.security.cert.CertificateFactory.getInstance("X.509");
                roots.setCertificateEntry("test", x509.generateCertificate(new java.io.FileInputStream("ca.pem")));
                var trust = TrustManagerFactory.getInstance("PKIX");
                trust.init(roots);
                var tls = SSLContext.getInstance("TLS");
                tls.init(null, trust.getTrustManagers(), null);
                var client = HttpClient.newBuilder().sslContext(tls).build();
                var request = HttpRequest.newBuilder(java.net.URI.create(site[0] + "/")).build();
                System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
            }
        }
END
        java -XX:TieredStopAtLevel=1 Get.java $site"#;
    check(script, HELLO);
}

#[test]
fn git_clone() {
    check("git clone -q $site/git/greeting; git -C greeting log --format=%s", "first");
}

#[test]
fn pip_install() {
    check(
        "python3 -m pip install -q --retries 0 $(case $site in http:*) echo --trusted-host web.test; esac) \
         --target lib -i $site/simple greeting
         cat lib/greeting.py",
        r#"WORD = "hello""#,
    );
}

#[test]
fn npm_install() {
    check(
        r#"echo {} >package.json; npm install --fetch-retries 0 --registry $site/npm/ greeting
           node -p 'require("greeting")'"#,
        "hello",
    );
}

#[test]
fn http2_with_and_without_tls() {
    const SERVER: &str = r#"
        const http2 = require("http2"), read = require("fs").readFileSync;
        const answer = (request, response) => {
            let length = 0;
            request.on("data", (data) => (length += data.length));
            request.on("end", () => response.end(`HTTP/${request.httpVersion} ${length}\n`));
        };
        http2.createServer(answer).listen(80, () =>
            http2.createSecureServer({ key: read("server.key"), cert: read("server.pem") }, answer)
                .listen(443, () => console.log("ready")));
        process.stdin.on("end", () => process.exit()).resume();"#;
    let internet = Internet::start_with(r#"{"80": null, "443": null}"#);
    let mut server = internet.command("node");
    let mut server =
        server.args(["-e", SERVER]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(
        BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
        "ready"
    );

    let paddock = internet.supervisor(ONLY_WEB);
    for site in ["--http2 https://web.test", "--http2-prior-knowledge http://web.test"] {
        let upload = format!("head -c 300000 /dev/zero | curl -sS --data-binary @- {site}");
        assert_eq!(last_line(&paddock, &upload), "HTTP/2.0 300000");
    }
    // Waiting closes its stdin.
    server.wait().unwrap();
}
