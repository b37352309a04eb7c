//! Servers inside a sandbox.

use super::*;

const SERVE_AND_CALL: &str = "
server = socket.create_server(('0.0.0.0', 8000))
dial('localhost', 8000).sendall(b'own'); print(server.accept()[0].recv(9))";

#[test]
fn listening_is_refused_by_default_but_unix_sockets_work() {
    let internet = Internet::start();
    let paddock = with_network(&internet, "");
    assert_refused(&python(&paddock, SERVE_AND_CALL), "network.listen", "0.0.0.0:8000");
    let six = python(&paddock, "socket.create_server(('::1', 8000), family=socket.AF_INET6)");
    assert_refused(&six, "network.listen", "[::1]:8000");
    assert_refused(
        &python(&paddock, "socket.create_server(('', 80))"),
        "network.listen",
        "0.0.0.0:80",
    );
    let script = r"
for path in '/tmp/s', '\0abstract':
    server = socket.create_server(path, family=socket.AF_UNIX)
    client = socket.socket(socket.AF_UNIX); client.connect(path); client.sendall(b'unix')
    print(server.accept()[0].recv(9))";
    assert_prints(&python(&paddock, script), "b'unix'\nb'unix'\n");
}

#[test]
fn a_loopback_server_is_reached_only_by_its_own_call() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"listen: "loopback""#);
    let mut client = paddock.connect();
    let script = format!("{SERVE_AND_CALL}\nopen('serving', 'w'); wait_for('done')");
    let id = client.start(python_call(&paddock, &script));
    wait_until("the tool serves", || paddock.workspace.join("serving").exists());

    assert_prints(
        &python(&paddock, "print(outcome(lambda: dial('127.0.0.1', 8000)))"),
        "ECONNREFUSED\n",
    );
    assert_eq!(run(internet.command("curl").arg("http://127.0.0.1:8000")).code, 7);
    paddock.scratch.write("workspace/done", "");
    assert_prints(&client.result(&id), "b'own'\n");
}

#[test]
fn raw_sockets_are_refused() {
    let internet = Internet::start();
    let paddock = with_network(&internet, r#"listen: "loopback""#);
    let answer =
        python(&paddock, "socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)");
    answer.assert_error("sandbox_violation").assert_rule("network.rawSocket");
}
