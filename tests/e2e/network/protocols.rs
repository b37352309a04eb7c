//! Whatever runs over TCP works unchanged.

use super::*;

const EVERY_PORT: &str = r#"allowedHosts: ["*.test:*"]"#;

#[test]
fn either_side_may_close_its_half_first() {
    for (handlers, counter, greeter) in
        [("{}", 9, 25), (r#"{"80": "Counter", "443": "Greeter"}"#, 80, 443)]
    {
        let internet = Internet::start_with(handlers);
        let script = format!(
            "
s = dial('web.test', {counter}); s.sendall(bytes(1000000)); s.shutdown(socket.SHUT_WR); print(everything(s))
s = dial('web.test', {greeter}); print(everything(s)); s.sendall(b'still here')"
        );
        assert_prints(
            &python(&with_network(&internet, EVERY_PORT), &script),
            "b'1000000\\n'\nb'220 ready\\n'\n",
        );
        internet.wait_to_see("greeted", "still here");
    }
}

#[test]
fn other_protocols_pass_on_a_web_port_and_may_idle() {
    let internet = Internet::start_with(r#"{"443": "Echo"}"#);
    let script = r"
s = dial('web.test', 443)
for words in b'no line end', b'\nSSH-2.0-client\r\n', b'\x16\x03':
    s.sendall(words); print(s.recv(99) == words); time.sleep(1.1)";
    assert_prints(&python(&with_network(&internet, ""), script), "True\nTrue\nTrue\n");
}

#[test]
fn what_a_tool_sends_just_before_it_exits_is_delivered() {
    let internet = Internet::start();
    let paddock = with_network(&internet, EVERY_PORT);
    let script = "
for size in range(1, 21): dial('web.test', 9).sendall(bytes(size))
dial('web.test', 9).sendall(bytes(200000)); os._exit(0)";
    python(&paddock, script).assert_clean();
    for size in (1..=20).chain([200_000]) {
        internet.wait_to_see("counted", &size.to_string());
    }
}

#[test]
fn large_transfers_arrive_whole() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    let sum = internet.sh("head -c 8000000 /dev/urandom >www/big; sha256sum <www/big | cut -c-64");
    let script = r"set -e; for url in http://web.test https://web.test; do
        curl -sS --cacert ca.pem -o big $url/big
        curl -sS --cacert ca.pem -w '\n' --data-binary @big $url/sum
        curl -sS --cacert ca.pem -w '\n' --data-binary @big -H 'Transfer-Encoding: chunked' $url/sum
    done";
    assert_prints(&paddock.sh(script), &sum.repeat(4));
}

#[test]
fn web_sockets_work_with_and_without_tls() {
    let internet = Internet::start();
    let script = r"
secure = ssl.create_default_context(cafile='ca.pem').wrap_socket(dial('web.test', 443), server_hostname='web.test')
for s in dial('web.test', 80), secure:
    s.sendall(b'GET /socket HTTP/1.1\r\nHost: web.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n'
              b'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n')
    reader = s.makefile('rb')
    while reader.readline().strip(): pass
    for word in b'one', b'two':
        s.sendall(b'\x81\x83\1\1\1\1' + bytes(byte ^ 1 for byte in word)); print(reader.read(5)[2:].decode())";
    assert_prints(&python(&with_network(&internet, ""), script), "ONE\nTWO\nONE\nTWO\n");
}

#[test]
fn hosts_are_reached_over_ipv6() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    for url in ["https://six.test", "http://[2001:db8::10]"] {
        assert_prints(&curl(&paddock, url), "hello from 2001:db8::10\n");
    }
    // One of its addresses leads nowhere.
    assert_prints(&curl(&paddock, "http://both.test"), HELLO);
}
