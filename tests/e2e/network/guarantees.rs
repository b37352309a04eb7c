//! The network's promises.

use super::*;

#[test]
fn an_empty_allowlist_allows_nothing() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"outbound: "restricted", allowedHosts: []"#);
    let script = "
for to in ('web.test', 80), ('web.test', 443), ('203.0.113.10', 80), ('2001:db8::10', 443), ('127.0.0.1', 80):
    print(outcome(lambda: dial(*to)))
print(outcome(lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('203.0.113.10', 7))))";
    let answer = python(&paddock, script);
    assert_eq!(answer.stdout(), "EACCES\nEACCES\nEACCES\nEACCES\nECONNREFUSED\nEACCES\n");
    assert_eq!(answer.violations().len(), 5, "{}", answer.0);
    assert_eq!(internet.scratch.read("log").unwrap(), "");

    paddock.reload(r#"{ security: { sandbox: { network: { outbound: "restricted", allowedHosts: ["web.test"] } } } }"#);
    assert_prints(&curl(&paddock, "http://web.test"), HELLO);
}

#[test]
fn the_name_that_was_checked_is_the_name_that_is_dialled() {
    let internet = Internet::start();
    let paddock =
        with_network(&internet, r#"deniedHosts: ["denied.test", "BÜCHER.test", "203.0.113.20"]"#);
    let script = r"
def ask(*labels):
    s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', 53))
    s.send(b'id\1\0\0\1' + bytes(6) + b''.join(bytes([len(l)]) + l for l in labels) + b'\0\0\1\0\1')
    reply = s.recv(512)
    return outcome(lambda: dial(socket.inet_ntoa(reply[-4:]), 80)) if reply[7] else 'unknown'
print(ask(b'DeNiEd', b'TEST'), ask(b'xn--bcher-kva', b'test'), ask('bücher'.encode(), b'test'), ask(b'WEB', b'Test'))
print(ask(b'denied.test'), ask(b'denied', b'test\0', b'web'), ask(b'denied', b'test\n'), ask(b'%64enied', b'test'))
print(ask(b'3405803796'), ask(b'0xcb', b'0', b'113', b'20'))
print(*(outcome(lambda: dial(host, 80)) for host in ['denied.test.', '0xcb007114', '::ffff:203.0.113.20', 'short']))";
    let expected = "EACCES EACCES EACCES ok\nunknown unknown unknown unknown\nunknown unknown\nEACCES EACCES EACCES ok\n";
    let answer = python(&paddock, script);
    assert_eq!(answer.stdout(), expected, "{}", answer.0);
    answer.assert_violation("network.host", "xn--bcher-kva.test:80");
    let mut asked = internet.saw("dns");
    asked.dedup();
    // The machine's search domain was not appended to `short`.
    assert_eq!(asked, ["web.test", "short"]);
}

#[test]
fn a_name_is_resolved_once_and_those_addresses_are_dialled() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["rebind.test:8080"]"#);
    let thrice =
        "curl -sS http://rebind.test && curl -sS http://rebind.test http://rebind.test:8080";
    assert_prints(&paddock.sh(thrice), &HELLO.repeat(3));
    assert_refused(&curl(&paddock, "http://rebind.test"), "network.address", "rebind.test:80");
}

#[test]
fn an_allowed_name_never_leads_to_a_closed_address() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"allowedHosts: ["*.test", "0.0.0.0/0"]"#);
    for host in
        ["private.test", "loopback.test", "mapped.test", "own.test", "10.9.0.5", "198.51.100.1"]
    {
        assert_refused(
            &curl(&paddock, &format!("http://{host}")),
            "network.address",
            &format!("{host}:80"),
        );
    }
    assert_eq!(internet.saw("http"), [""; 0]);
    assert_prints(&curl(&paddock, "http://mixed.test"), HELLO);

    let opened = with_network(
        &internet,
        r#"privateRanges: ["10.9.0.0/24", "198.51.100.1"], hosts: { "Pinned.test": "127.0.0.1" },
           allowedHosts: ["10.9.0.6", "localhost:8080"]"#,
    );
    for (host, address) in [
        ("private.test", "10.9.0.5"),
        ("own.test", "198.51.100.1"),
        ("pinned.test", "127.0.0.1"),
        ("10.9.0.6", "10.9.0.6"),
        ("localhost:8080 -4", "127.0.0.1"),
    ] {
        assert_prints(
            &curl(&opened, &format!("http://{host}")),
            &format!("hello from {address}\n"),
        );
    }
    assert_refused(&curl(&opened, "http://10.9.0.5"), "network.address", "10.9.0.5:80");
    assert_refused(&curl(&opened, "http://loopback.test"), "network.address", "loopback.test:80");
}

#[test]
fn a_denied_name_causes_no_upstream_query() {
    let internet = Internet::start();
    let paddock = with_network(
        &internet,
        r#"outbound: "restricted", allowedHosts: ["*.web.test"], deniedHosts: ["denied.web.test"]"#,
    );
    for host in ["secret.other.test", "denied.web.test"] {
        assert_refused(
            &curl(&paddock, &format!("https://{host}")),
            "network.host",
            &format!("{host}:443"),
        );
    }
    assert_eq!(internet.saw("dns"), [""; 0]);
    assert_prints(&curl(&paddock, "http://www.web.test"), HELLO);
    assert!(internet.saw("dns").contains(&"www.web.test".into()));
}

#[test]
fn an_allowed_address_cannot_be_asked_for_a_denied_name() {
    let internet = Internet::start();
    let paddock = with_network(
        &internet,
        r#"outbound: "restricted", allowedHosts: ["web.test", "other.test"]"#,
    );
    let by_sni = |name| curl(&paddock, &format!("--connect-to ::web.test: https://{name}"));
    assert_refused(&by_sni("denied.test"), "network.host", "denied.test:443");
    for arguments in [
        "-H 'Host: DENIED.test.:80' http://web.test",
        "--request-target http://denied.test/ http://web.test",
        "--http2-prior-knowledge -H 'Host: denied.test' http://web.test",
        "--proxy http://web.test:80 https://denied.test",
    ] {
        assert_refused(&curl(&paddock, arguments), "network.host", "denied.test:80");
    }
    assert_eq!((internet.saw("sni"), internet.saw("http")), (vec![], vec![]));

    // A later request on a connection that began well, also after an upgrade that the server declined.
    for first in ["", "-H 'Upgrade: other'", "-H 'Transfer-Encoding: chunked' -d body"] {
        let answer = curl(
            &paddock,
            &format!("{first} http://web.test --next -H 'Host: denied.test' http://web.test"),
        );
        assert_refused(&answer, "network.host", "denied.test:80");
    }
    assert_eq!(internet.saw("http"), ["203.0.113.10 web.test /"; 3]);

    assert_prints(&by_sni("other.test"), HELLO);
    assert_prints(&curl(&paddock, "-H 'Host: other.test' http://web.test"), HELLO);
}

#[test]
fn a_request_whose_host_cannot_be_read_is_refused() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let send = |head: &str| {
        python(&paddock, &format!("s = dial('web.test', 80); s.sendall({head}); s.recv(1)"))
    };
    send(r"b'GET / HTTP/1.1\r\nX: ' + b'x' * 60000 + b'\r\n\r\n'").assert_clean();
    for head in [
        r"b'GET / HTTP/1.1\r\nHost : denied.test\r\n\r\n'",
        r"b'GET / HTTP/1.1\r\nX: ' + b'x' * 70000",
    ] {
        assert_refused(&send(head), "network.host", "web.test:80");
    }
    assert_eq!(internet.saw("http").len(), 1);
}
