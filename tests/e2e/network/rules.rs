//! What each setting allows, and how a refusal reads.

use serde_json::json;

use super::*;

#[test]
fn standard_allows_the_web_ports_of_public_hosts() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"deniedHosts: ["*.ads.test", "203.0.113.20"]"#);
    for url in ["http://web.test", "https://web.test", "https://203.0.113.10", "http://ads.test"] {
        assert_prints(&curl(&paddock, url), HELLO);
    }
    assert_refused(&curl(&paddock, "http://a.b.ads.test"), "network.host", "a.b.ads.test:80");
    assert_refused(&curl(&paddock, "http://203.0.113.20"), "network.address", "203.0.113.20:80");
    assert_refused(&curl(&paddock, "http://other.test"), "network.address", "other.test:80");

    let other_port = curl(&paddock, "http://web.test:8080");
    assert_refused(&other_port, "network.host", "web.test:8080");
    assert_eq!(
        other_port.message(),
        "Network access denied: web.test:8080 is not on an allowed port (80 or 443)"
    );
    assert_eq!(
        other_port["violations"][0]["hint"],
        r#"add "web.test:8080" to network.allowedHosts"#
    );
    assert!(other_port["hosts"].is_null());
}

#[test]
fn strict_allows_only_the_listed_hosts() {
    let internet = Internet::start();
    let paddock = internet.supervisor(
        r#"mode: "strict", filesystem: { allowedPaths: ["${workspace}"] },
           network: { allowedHosts: [" Web.Test ", "*.api.test:8080", "203.0.113.0/28:8080"] }"#,
    );
    for url in ["https://web.test", "http://v1.api.test:8080", "http://203.0.113.10:8080"] {
        assert_prints(&curl(&paddock, url), HELLO);
    }
    for target in ["other.test:80", "web.test:8080", "api.test:8080", "v1.api.test:80"] {
        assert_refused(&curl(&paddock, &format!("http://{target}")), "network.host", target);
    }
    for target in ["203.0.113.10:80", "203.0.113.16:8080", "[2001:db8::10]:80"] {
        assert_refused(&curl(&paddock, &format!("http://{target}")), "network.address", target);
    }
}

#[test]
fn none_allows_nothing_even_if_it_is_listed() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"outbound: "NONE", allowedHosts: ["web.test"]"#);
    assert_refused(&curl(&paddock, "http://web.test"), "network.host", "web.test:80");
    assert_eq!((internet.saw("dns"), internet.saw("http")), (vec![], vec![]));
}

#[test]
fn a_requests_mode_narrows_to_the_listed_hosts() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["web.test"]"#);
    let strictly = |url: &str| {
        let call = with(shell(&format!("curl -sS {url}")), json!({"mode": "strict"}));
        paddock.connect().call(paddock.in_workspace(call))
    };
    assert_prints(&strictly("http://web.test"), HELLO);
    assert_refused(&strictly("http://any.test"), "network.host", "any.test:80");
    assert_prints(&curl(&paddock, "http://any.test"), HELLO);
}

#[test]
fn a_host_that_is_down_or_unknown_is_no_violation() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["web.test:81"]"#);
    let unknown = curl(&paddock, "http://missing.test");
    assert_eq!(unknown.assert_error("command_failed")["output"]["exitCode"], 6);
    for url in ["http://web.test:81", "http://[2001:db8:dead::1]", "http://localhost:81"] {
        let down = curl(&paddock, url);
        assert_eq!(down.assert_error("command_failed").violations(), []);
        assert!(down["hosts"].is_null());
    }
}

#[test]
fn the_result_lists_each_host_with_its_bytes() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["web.test:7", "203.0.113.20:9"]"#);
    let script = "
for host, port, size in [('web.test', 7, 100), ('web.test', 7, 11), ('203.0.113.20', 9, 3000000)]:
    s = dial(host, port); s.sendall(bytes(size)); s.shutdown(socket.SHUT_WR); everything(s)";
    let expected = json!([
        {"host": "203.0.113.20", "port": 9, "connections": 1, "bytesSent": 3_000_000, "bytesReceived": 8},
        {"host": "web.test", "port": 7, "connections": 2, "bytesSent": 111, "bytesReceived": 111},
    ]);
    assert_eq!(python(&paddock, script).assert_clean()["hosts"], expected);
}

#[test]
fn a_denied_name_that_is_only_looked_up_is_reported() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"outbound: "restricted", allowedHosts: ["web.test"]"#);
    let answer =
        python(&paddock, "socket.gethostbyname('web.test'); socket.gethostbyname('secret.test')");
    assert_eq!(answer.violations(), [("network.host", "secret.test")]);
    assert_eq!(answer["violations"][0]["operation"], "resolve");
}

#[test]
fn what_programs_probe_is_no_violation() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"outbound: "restricted", allowedHosts: ["web.test"]"#);
    let script = "
socket.socket(socket.AF_INET6).bind(('::1', 0))
own = socket.socket(type=socket.SOCK_DGRAM); own.connect(('203.0.113.8', 80))
print(own.getsockname()[0], socket.gethostbyname(socket.gethostname()), socket.gethostbyname('app.localhost'))
for name in 'localhost', 'web.test': socket.getaddrinfo(name, 443)
found = socket.getaddrinfo('web.test', 443, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
print(socket.getfqdn(found[0][4][0]) != '', outcome(lambda: socket.gethostbyaddr('203.0.113.8')) != 'ok')
print(outcome(lambda: dial('localhost', 5432)), outcome(lambda: dial('0.0.0.0', 5432)))";
    let expected = "127.0.0.1 127.0.0.1 127.0.0.1\nTrue True\nECONNREFUSED ECONNREFUSED\n";
    assert_prints(&python(&paddock, script), expected);
}

#[test]
fn udp_fails_at_once_and_is_named() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let script = "
udp = lambda: socket.socket(type=socket.SOCK_DGRAM)
print(outcome(lambda: udp().connect(('web.test', 443))), outcome(lambda: udp().sendto(b'x', ('203.0.113.53', 53))),
      outcome(lambda: udp().sendmsg([b'x'], [], 0, ('other.test', 443))))
a, b = udp(), udp(); a.bind(('127.0.0.1', 0)); b.sendto(b'inside', a.getsockname()); print(a.recv(9))";
    let answer = python(&paddock, script);
    assert_eq!(answer.stdout(), "EACCES EACCES EACCES\nb'inside'\n");
    answer.assert_violation("network.host", "web.test:443");
    answer.assert_violation("network.host", "other.test:443");
    answer.assert_violation("network.address", "203.0.113.53:53");
}

#[test]
fn an_upstream_proxy_carries_what_the_policy_allows() {
    let internet = Internet::start();
    let paddock = with_network(
        &internet,
        r#"upstreamProxy: "http://me:p%40ss@private.test:3128", noProxy: ["other.test"],
           deniedHosts: ["denied.test"], allowedHosts: ["web.test:25"], hosts: { "pinned.test": "10.9.0.7" }"#,
    );
    // Only the proxy knows `missing.test`.
    for url in ["https://web.test", "http://missing.test", "http://pinned.test"] {
        assert_prints(&curl(&paddock, url), "hello from 203.0.113.99\n");
    }
    assert_prints(
        &python(&paddock, "print(everything(dial('web.test', 25)))"),
        "b'220 ready\\n'\n",
    );
    assert_prints(&curl(&paddock, "http://other.test"), "hello from 203.0.113.20\n");
    assert_refused(&curl(&paddock, "https://denied.test"), "network.host", "denied.test:443");
    assert_refused(&curl(&paddock, "http://mixed.test"), "network.address", "mixed.test:80");
    assert_eq!(
        internet.saw("proxy"),
        ["web.test:443", "missing.test:80", "10.9.0.7:80", "web.test:25"]
    );

    let wrong = with_network(&internet, r#"upstreamProxy: "me:wrong@203.0.113.31:3128""#);
    curl(&wrong, "http://web.test").assert_error("command_failed");
    assert!(
        wrong.log().contains("it answered 407") && !wrong.log().contains("wrong"),
        "{}",
        wrong.log()
    );
}

#[test]
fn a_refusal_by_the_worker_ends_the_call_under_kill() {
    let internet = Internet::start();
    let paddock =
        internet.supervisor(r#"onViolation: "kill", network: { deniedHosts: ["denied.test"] }"#);
    let answer = paddock
        .sh("curl -sS http://web.test; curl -H 'Host: denied.test' http://web.test; sleep 600");
    assert_refused(&answer, "network.host", "denied.test:80");
    assert_eq!(answer.stdout(), HELLO);
}
