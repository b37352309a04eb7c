//! Commands that share a sandbox, and those that must not.

use serde_json::json;

use super::{Session, count, start, warnings};
use crate::support::*;

const LISTENS: &str = r#"network: { listen: "loopback" }"#;

#[test]
fn a_process_outlives_its_call_and_a_later_call_can_signal_it() {
    let supervisor = start("");
    let session = Session(&supervisor, "a");
    let first = session.sh("sleep 100 & echo $! >pid; echo kept >/dev/shm/it");
    assert_eq!(warnings(first.assert_clean()), "");
    assert_eq!(
        session.sh("kill -0 $(cat pid) && cat /dev/shm/it").assert_clean().stdout(),
        "kept\n"
    );
    session.sh("kill $(cat pid)").assert_clean();
    wait_until("it has died", || count(&supervisor, "sleep") == 0);
}

#[test]
fn a_leftover_process_can_go_on_printing() {
    let supervisor = start("");
    let session = Session(&supervisor, "a");
    let line = "(until [ -e go ]; do sleep 0.02; done; head -c 1000000 /dev/zero && echo >&2 && touch done) &";
    session.sh(line).assert_clean();
    assert_eq!(
        session.sh("touch go; until [ -e done ]; do sleep 0.02; done").assert_clean().stdout(),
        ""
    );
}

#[test]
fn a_command_of_a_session_starts_as_one_of_its_own_sandbox_does() {
    let supervisor = start("");
    let line = "id; ls /proc/self/fd; ulimit -n; ulimit -f; umask; env | sort; pwd; \
                grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp|SigBlk|SigIgn)' /proc/self/status";
    let calls = [
        json!({"command": line}),
        json!({"command": "cat; exit 3", "stdin": "in"}),
        json!({"command": "test -t 0 && stty size </dev/tty", "pty": true, "size": {"rows": 9, "cols": 8}}),
        json!({"argv": ["no-such-program"]}),
        json!({"argv": ["/usr"]}),
        json!({"argv": ["true"], "cwd": "missing"}),
        json!({"argv": ["sh", "-c", "echo ${#1}", "sh", "x".repeat(100_000)]}),
        json!({"command": "kill -USR1 $$"}),
    ];
    for args in calls {
        let alone = supervisor.tool("execute_command", args.clone());
        let shared = Session(&supervisor, "a").tool("execute_command", args);
        assert_eq!((&shared["output"], &shared["error"]), (&alone["output"], &alone["error"]));
    }
}

#[test]
fn a_time_limit_or_a_cancel_ends_only_that_calls_processes() {
    let supervisor = start("");
    let session = Session(&supervisor, "a");
    session.sh("sleep 100 & echo $! >pid").assert_clean();
    let line = "kill -0 $(cat pid) && echo up; setsid tail -f /dev/null & exec tail -f /dev/null";
    let limit = format!("{}ms", scaled(0.25).as_millis());
    let timed = session.call(with(shell(line), json!({"resources": {"maxExecutionTime": limit}})));
    timed.assert_rule("resources.maxExecutionTime");
    assert_eq!((timed.stdout(), count(&supervisor, "tail")), ("up\n", 0));

    let mut client = supervisor.connect();
    let id = client.start(session.payload(with(shell(line), json!({"stream": true}))));
    client.read_until(&id, "up");
    client.send("tool-cancel", json!({"toolCallId": id}));
    client.result(&id).assert_error("cancelled");
    assert_eq!((count(&supervisor, "tail"), count(&supervisor, "sleep")), (0, 1));
}

#[test]
fn calls_at_once_each_get_their_own_signals_violations_and_usage() {
    let supervisor = start("");
    let session = Session(&supervisor, "a");
    let mut client = supervisor.connect();
    let hog = "python3 -c 'x = b\"x\" * 60_000_000; print(\"up\", flush=True); input(); open(\"/etc/shadow\")'";
    let hog = client.start(session.payload(with(shell(hog), json!({"stream": true}))));
    client.read_until(&hog, "up");
    let held = client.hold(session.payload(json!({})));
    let small = session.sh("echo x >/usr/x");
    assert_eq!(small.violations(), [("filesystem.readOnly", "/usr/x")]);
    assert!(small["usage"]["peakMemoryBytes"].as_u64().unwrap() < 20_000_000, "{}", small.0);
    client.input(&hog, "\n");
    let hog = client.result(&hog);
    assert_eq!(hog.violations(), [("filesystem.outside", "/etc/shadow")]);
    assert!(hog["usage"]["peakMemoryBytes"].as_u64().unwrap() > 60_000_000, "{}", hog.0);
    client.send("tool-signal", json!({"toolCallId": held, "signal": "SIGINT"}));
    let held = client.result(&held);
    assert_eq!((&held["output"]["signal"], held.violations()), (&json!(2), vec![]));
}

#[test]
fn a_leftovers_violations_come_with_the_next_result_and_do_not_decide_it() {
    let supervisor = start(r#"onViolation: "fail""#);
    let session = Session(&supervisor, "a");
    session
        .sh("(until [ -e go ]; do sleep 0.02; done; cat /etc/shadow; touch done) &")
        .assert_clean();
    let next = session.sh("touch go; until [ -e done ]; do sleep 0.02; done");
    assert_eq!(next.assert_violation("filesystem.outside", "/etc/shadow")["background"], true);
    assert_eq!(next["success"], true);
    session.sh("true").assert_clean();
}

#[test]
fn a_kill_for_a_violation_spares_the_sessions_other_processes() {
    let supervisor = start(r#"onViolation: "kill""#);
    let session = Session(&supervisor, "a");
    let job = session.job("sleep 100");
    for line in ["cat /etc/shadow; touch ran", "echo x >/usr/x; touch ran"] {
        session.sh(line).assert_error("sandbox_violation");
    }
    assert!(session.runs(&job) && supervisor.scratch.read("workspace/ran").is_none());
}

#[test]
fn no_other_session_and_no_narrowed_call_reaches_a_sessions_processes() {
    let supervisor = start(LISTENS);
    supervisor.scratch.dir("workspace/part");
    let session = Session(&supervisor, "a");
    let serve = "exec python3 -uc 'import socket, time; t = socket.create_server((\"127.0.0.1\", 8000)); \
                 u = socket.socket(1); u.bind(\"/tmp/s\"); u.listen(); print(\"up\"); time.sleep(100)'";
    session.read_until(&session.job(serve), "up");
    let probe = shell(
        "grep -l create_serve[r] /proc/[0-9]*/cmdline | wc -l; \
         python3 -c 'import socket; print(socket.socket().connect_ex((\"127.0.0.1\", 8000)) == 0, \
         socket.socket(1).connect_ex(\"/tmp/s\") == 0)'",
    );
    assert_eq!(session.call(probe.clone()).stdout(), "1\nTrue True\n");
    let others = [
        json!({"sessionKey": "b"}),
        json!({"sessionKey": null}),
        json!({"workspaceAccess": "ro"}),
        json!({"mode": "strict"}),
        json!({"workspace": supervisor.workspace.join("part")}),
    ];
    for other in others {
        let mut client = supervisor.connect();
        let mut seen = client.call(session.payload(with(probe.clone(), other.clone())));
        if let Some(id) = seen["error"]["approvalId"].as_str().map(String::from) {
            client.ask("approval-response", json!({"approvalId": id, "approved": true}));
            seen = client.call(
                session
                    .payload(with(with(probe.clone(), other.clone()), json!({"approvalId": id}))),
            );
        }
        assert_eq!(seen.stdout(), "0\nFalse False\n", "{other}: {}", seen.0);
    }
    let job = json!({"tool": "execute_command", "args": {"command": "true", "background": true}});
    let refused = session.call(with(job, json!({"workspaceAccess": "ro"})));
    assert!(refused.assert_error("invalid_request").message().contains("narrows"));
}

#[test]
fn any_users_session_key_counts_and_is_that_users_alone() {
    let supervisor = start("");
    let call =
        |uid, line| supervisor.connect_as(uid).call(with(shell(line), json!({"sessionKey": "a"})));
    assert_eq!(warnings(call(USER, "echo mine >/dev/shm/it").assert_clean()), "");
    assert_eq!(call(USER, "ls /dev/shm").stdout(), "it\n");
    assert_eq!(call(USER + 1, "ls /dev/shm").assert_clean().stdout(), "");
    let seen =
        |uid| supervisor.connect_as(uid).ask("sessions", json!({}))["payload"]["sessions"].take();
    assert_eq!((seen(USER).as_array().unwrap().len(), seen(0).as_array().unwrap().len()), (1, 2));
    assert_eq!((&seen(USER)[0]["sessionKey"], &seen(USER)[0]["uid"]), (&json!("a"), &json!(USER)));
}

#[test]
fn a_tool_cannot_signal_or_read_what_starts_its_sessions_commands() {
    let supervisor = start("debugging: true");
    let session = Session(&supervisor, "a");
    let line = "echo kept >/dev/shm/it; for pid in 2 $PPID; do kill -0 $pid || head -c1 /proc/$pid/environ || echo no; done; \
                kill -STOP -1; kill -KILL -1";
    assert_eq!(session.sh(line).stdout(), "no\nno\n");
    assert_eq!(session.sh("cat /dev/shm/it").assert_clean().stdout(), "kept\n");
}

#[test]
fn a_sessions_processes_are_bounded_together() {
    let supervisor = start(r#"resources: { maxProcesses: 8, maxMemory: "128MB" }"#);
    let session = Session(&supervisor, "a");
    let five = "sleep 100 & sleep 100 & sleep 100 & sleep 100 & sleep 100 &";
    session.sh(five).assert_clean();
    session.sh(five).assert_violation("resources.maxProcesses", "8");
    // The shell's children may not have got as far as `exec`.
    wait_until("they all sleep", || count(&supervisor, "sleep") >= 7);
    assert_eq!(count(&supervisor, "sleep"), 7);
    session.sh("kill -KILL -1");
    wait_until("they have died", || count(&supervisor, "sleep") == 0);

    let take =
        |size| format!("exec python3 -uc 'x = b\"x\" * {size}_000_000; print(\"up\"); input()'");
    let (quiet, larger) = (session.job("sleep 100"), session.job(&take(90)));
    session.read_until(&larger, "up");
    let smaller = session.job(&take(60));
    session.finished(&larger).assert_violation("resources.maxMemory", "128MB");
    session.read_until(&smaller, "up");
    assert!(session.runs(&quiet));
}

#[test]
fn a_calls_own_lower_limits_hold_inside_its_session() {
    let supervisor = start("");
    let session = Session(&supervisor, "a");
    session.sh("touch /dev/shm/it").assert_clean();
    for (key, limit, line) in [
        ("maxMemory", json!("32MB"), "python3 -c 'b\"x\" * 80_000_000'"),
        ("maxProcesses", json!(2), "sleep 0.1 & sleep 0.1 & sleep 0.1 & wait"),
        ("maxFileSize", json!("1MB"), "head -c 2000000 /dev/zero >big"),
    ] {
        let line = format!("ls /dev/shm; {line}");
        let limited = session.call(with(shell(&line), json!({"resources": {key: limit}})));
        limited.assert_rule(&format!("resources.{key}"));
        assert_eq!(limited.stdout(), "it\n");
        session.sh(&line).assert_clean();
    }
}

#[test]
fn a_result_warns_of_processes_that_died_with_their_call() {
    let supervisor = Supervisor::with_sandbox("");
    let warned = warnings(supervisor.sh("sleep 100 & sleep 100 &").assert_clean());
    assert!(warned.starts_with("2 processes") && warned.contains("lifetime"), "{warned}");
    assert_eq!(warnings(&supervisor.sh("sleep 0 & wait; true | true")), "");
    let refused =
        supervisor.tool("execute_command", json!({"command": "true", "background": true}));
    assert!(refused.assert_error("invalid_request").message().contains("lifetime"));
}

#[test]
fn kill_grace_lets_every_process_clean_up_and_no_longer() {
    let line = "(trap 'sleep 0.1; echo clean; exit' TERM; echo up; while :; do sleep 0.02; done) 2>/dev/null; true";
    let [grace, limit] = [0.5, 0.25].map(|seconds| format!("{}ms", scaled(seconds).as_millis()));
    for kind in [r#"lifetime: "call""#, r#"lifetime: "session""#, r#"mode: "off""#] {
        let supervisor =
            Supervisor::with_sandbox(&format!(r#"{kind}, resources: {{ killGrace: "{grace}" }}"#));
        let session = Session(&supervisor, "a");
        let timed =
            session.call(with(shell(line), json!({"resources": {"maxExecutionTime": limit}})));
        timed.assert_error("sandbox_violation").assert_rule("resources.maxExecutionTime");
        assert_eq!(
            (timed.stdout(), &timed["output"]["signal"]),
            ("up\nclean\n", &json!(15)),
            "{kind}"
        );

        let mut client = supervisor.connect();
        let id = client.start(session.payload(with(shell(line), json!({"stream": true}))));
        client.read_until(&id, "up");
        client.send("tool-cancel", json!({"toolCallId": id}));
        client.read_until(&id, "clean");
        client.result(&id).assert_error("cancelled");

        let short = json!({"resources": {"maxExecutionTime": limit}});
        let deaf = session.call(with(shell("trap '' TERM; sleep 100"), short));
        assert_eq!(deaf["output"]["signal"], 9, "{}", deaf.0);
    }
}

#[test]
fn a_narrowed_call_has_neither_its_sessions_folders_nor_its_jobs() {
    let scratch = Scratch::new();
    let (workspace, part) = (scratch.dir("workspace"), scratch.dir("workspace/part"));
    let sandbox = json!({"lifetime": "session", "network": {"publish": true}});
    let policy = json!({"agents": {"list": [{"id": "main", "default": true, "workspace": workspace, "sandbox": sandbox}]}});
    let supervisor = Supervisor::start_in(scratch, &policy.to_string(), &[]);
    let session = Session(&supervisor, "a");
    session.sh("touch /tmp/wide ~/wide").assert_clean();
    let job = session.job("exec cat");
    let steering = [
        ("read_job", json!({"jobId": job})),
        ("write_job", json!({"jobId": job, "input": "x"})),
        ("list_jobs", json!({})),
        ("expose_port", json!({"port": 80})),
        ("stop_job", json!({"jobId": job})),
        ("close_session", json!({})),
    ];
    let look = shell("ls /tmp/wide ~/wide 2>/dev/null; touch ~/narrow /tmp/narrow");
    for narrowed in [json!({"workspaceAccess": "ro"}), json!({"workspace": part})] {
        assert_eq!(session.call(with(look.clone(), narrowed.clone())).assert_clean().stdout(), "");
        for (tool, args) in &steering {
            let refused = session.call(with(json!({"tool": tool, "args": args}), narrowed.clone()));
            assert!(refused.assert_error("invalid_request").message().contains("narrows"));
        }
    }
    let small = json!({"resources": {"maxSessionDisk": "1MB"}});
    assert_eq!(session.call(with(look, small)).assert_clean().stdout(), "");
    assert_eq!(session.sh("ls /tmp; ls ~").stdout(), "wide\nwide\n");
    steering.into_iter().for_each(|(tool, args)| _ = session.tool(tool, args).assert_clean());
}
