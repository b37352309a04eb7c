//! Streams, exit statuses and violation lines.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::*;

fn every_byte(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index ^ (index >> 8) ^ (index >> 16)) as u8).collect()
}

#[test]
fn files_are_streamed_byte_for_byte() {
    let supervisor = Supervisor::with_sandbox(UNLIMITED_OUTPUT);
    let bytes = every_byte(3 << 20);
    let input = supervisor.scratch.write("input", &bytes);
    let [out, err] = ["out", "err"].map(|name| supervisor.scratch.at(name));
    let mut command = sh(&supervisor, &[], "tee /dev/stderr");
    command.stdin(File::open(input).unwrap());
    command.stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap());
    assert_eq!(Started::new(&mut command).status(), 0);
    assert!(std::fs::read(out).unwrap() == bytes && std::fs::read(err).unwrap() == bytes);
}

#[test]
fn a_non_blocking_socket_serves_as_stdin_and_stdout() {
    let supervisor = Supervisor::with_sandbox(UNLIMITED_OUTPUT);
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    ours.set_read_timeout(Some(patience())).unwrap();
    let stdin = OwnedFd::from(theirs.try_clone().unwrap());
    let mut client =
        Started::new(sh(&supervisor, &[], "cat").stdin(stdin).stdout(OwnedFd::from(theirs)));

    let mut echo = [0; 2];
    ours.write_all(b"hi").unwrap();
    ours.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"hi", "output comes before input has ended");

    let (bytes, mut echoed) = (every_byte(2 << 20), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (&ours).write_all(&bytes).and_then(|()| ours.shutdown(Shutdown::Write)).unwrap()
        });
        (&ours).read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == bytes);
    assert_eq!(client.status(), 0);
}

#[test]
fn closed_and_unwritable_descriptors() {
    let supervisor = Supervisor::with_sandbox("");
    let redirected = |redirection: &str| {
        let line = format!(r#""$0" run --no-ask -- sh -c 'cat; echo out; exit 3' {redirection}"#);
        let mut command = Command::new("sh");
        command.args(["-c", &line]).arg(binary("paddock"));
        run(command.env("PADDOCK_SOCKET", &supervisor.socket).current_dir(&supervisor.workspace))
    };
    assert_eq!(redirected("<&- >&- 2>&-").code, 3);
    assert_eq!(redirected("0>/dev/null").stdout, "out\n");
    let full = redirected(">/dev/full");
    assert!(full.code == 125 && full.stderr.contains("No space left on device"), "{full:?}");
}

#[test]
fn a_closed_pipe_ends_the_command_as_sigpipe_would() {
    let supervisor = Supervisor::with_sandbox(UNLIMITED_OUTPUT);
    for line in ["yes", "trap '' PIPE; while :; do echo y; sleep 0.05; done"] {
        let mut command = sh(&supervisor, &["--timeout", "2m"], line);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut client = Started::new(&mut command);
        client.0.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        assert_eq!((client.status(), client.stderr().as_str()), (141, ""), "{line}");
    }
}

#[test]
fn the_exit_status_is_a_shells() {
    let supervisor = Supervisor::with_sandbox("");
    supervisor.scratch.write("workspace/plain", "not a program");
    for (line, status) in [("true", 0), ("exit 42", 42), ("kill -TERM $$", 143)] {
        let ran = run(&mut sh(&supervisor, &[], line));
        assert_eq!((ran.code, ran.stderr.as_str()), (status, ""), "{line}");
    }
    for (program, status) in [("./plain", 126), ("no-such-program", 127)] {
        let ran = run(&mut supervisor.paddock(&["run", "--", program]));
        assert!(ran.code == status && ran.stderr.contains(program), "{ran:?}");
    }
}

#[test]
fn the_time_limit_is_124_and_keeps_the_output() {
    let supervisor = Supervisor::with_sandbox("");
    let limit = format!("{}ms", scaled(2.0).as_millis());
    let ran = run(&mut sh(&supervisor, &["--timeout", &limit], "echo so far; sleep 100"));
    assert_eq!((ran.code, ran.stdout.as_str()), (124, "so far\n"), "{ran:?}");
    assert!(ran.stderr.starts_with("paddock: sandbox_violation: "), "{ran:?}");
    assert_eq!(run(&mut sh(&supervisor, &["--timeout", "1m"], "true")).code, 0);
    assert_eq!(run(&mut sh(&supervisor, &["--timeout", "soon"], "true")).code, 125);
}

#[test]
fn each_violation_is_a_line_of_its_own() {
    const LINE: &str = "paddock: sandbox_violation: Access denied: /etc/passwd is outside the allowed sandbox path";
    let hidden = "printf unfinished >&2; cat /etc/passwd 2>/dev/null";
    for (on_violation, ending, status) in
        [("report", "", 1), ("report", "; true", 0), ("fail", "; true", 125)]
    {
        let supervisor = Supervisor::with_sandbox(&format!("onViolation: '{on_violation}'"));
        let ran = run(&mut sh(&supervisor, &[], &format!("{hidden}{ending}")));
        let lines: Vec<_> = ran.stderr.lines().collect();
        assert_eq!(
            (ran.code, lines.len(), &lines[..2]),
            (status, 3, &["unfinished", LINE][..]),
            "{ran:?}"
        );
        assert!(lines[2].starts_with("paddock: hint: "), "{ran:?}");
    }
}

#[test]
fn a_path_cannot_forge_a_violation_line() {
    let supervisor = Supervisor::with_sandbox("");
    let path = supervisor.scratch.write("a\npaddock: forged\x1b[2J", "secret");
    let mut command = sh(&supervisor, &[], r#"cat "$0" 2>/dev/null"#);
    let ran = run(command.arg(path));
    assert!(ran.stderr.contains(r"a\npaddock: forged\u{1b}[2J"), "{ran:?}");
    assert!(!ran.stderr.contains('\x1b') && ran.stderr.lines().count() == 2, "{ran:?}");
}
