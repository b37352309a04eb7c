//! `paddock run` at a terminal, with and without `-t`.

use super::tmux::Tmux;
use super::*;

const INNER_BASH: &str = "paddock run -t --env 'PS1=inner> ' -- bash --norc";

/// The outer terminal's settings, as its shell gives them to a command.
fn settings(supervisor: &Supervisor, name: &str) -> String {
    let read = || supervisor.scratch.read(name).filter(|text| text.ends_with('\n'));
    wait_until("stty has run", || read().is_some());
    read().unwrap()
}

#[test]
fn bash_has_a_terminal_with_resize_ctrl_c_and_job_control() {
    let supervisor = Supervisor::with_sandbox("");
    let tmux = Tmux::start(&supervisor);
    tmux.enter(INNER_BASH);
    tmux.await_prompt("inner>");
    tmux.enter("echo $TERM $(stty size)");
    tmux.await_prompt("screen 30 100\ninner>");
    tmux.command(&["resize-window", "-x", "90", "-y", "40"]);
    tmux.enter("until test \"$(stty size)\" = '40 90'; do sleep 0.1; done; echo re''sized");
    tmux.await_prompt("resized\ninner>");

    tmux.enter("sh -c 'echo sleep\"ing\"; exec sleep 100'");
    tmux.await_prompt("sleeping");
    tmux.key("C-z");
    assert!(tmux.await_prompt("inner>").contains("Stopped"));
    tmux.enter("bg; jobs");
    tmux.await_text("Running");
    tmux.enter("kill %1; sh -c 'echo again\"st\"; exec sleep 100'");
    tmux.await_text("against");
    tmux.key("C-c");
    tmux.await_prompt("inner>");
    tmux.enter("exit");
    tmux.assert_status(130);
    assert!(!tmux.screen().contains("paddock: "), "{}", tmux.screen());
}

#[test]
fn a_python_prompt_edits_lines_and_takes_ctrl_c_and_ctrl_d() {
    let supervisor = Supervisor::with_sandbox("");
    let tmux = Tmux::start(&supervisor);
    tmux.enter("paddock run -t -- python3 -q");
    tmux.await_prompt(">>>");
    tmux.enter("6 * 7");
    tmux.await_prompt("42\n>>>");
    tmux.key("Up");
    tmux.enter("0");
    tmux.await_prompt("420\n>>>");
    tmux.enter("import time; print('wait' + 'ing'); [time.sleep(0.05) for _ in range(9999)]");
    tmux.await_prompt("waiting");
    tmux.key("C-c");
    tmux.await_prompt("KeyboardInterrupt\n>>>");
    // Python would exit by SIGINT if its last statement had been interrupted.
    tmux.enter("1 + 1");
    tmux.await_prompt("2\n>>>");
    tmux.key("C-d");
    tmux.assert_status(0);
    assert!(!tmux.screen().contains("paddock: "), "{}", tmux.screen());
}

#[test]
fn a_pager_pages() {
    let supervisor = Supervisor::with_sandbox("");
    supervisor
        .scratch
        .write("workspace/long", (1..=500).map(|n| format!("row {n}.\n")).collect::<String>());
    let tmux = Tmux::start(&supervisor);
    tmux.enter("paddock run -t -- less long");
    assert!(!tmux.await_text("row 29.").contains("row 30."));
    tmux.key("G");
    tmux.await_text("row 500.");
    tmux.key("q");
    tmux.assert_status(0);
    assert!(!tmux.screen().contains("paddock: "), "{}", tmux.screen());
}

#[test]
fn the_callers_terminal_is_restored_however_the_call_ends() {
    let mut supervisor = Supervisor::with_sandbox("");
    let tmux = Tmux::start(&supervisor);
    for ending in ["exit", "signal", "supervisor"] {
        // Under sh, since bash repairs the terminal after a command that a signal ended.
        let client = "sh -c 'echo $$ > ../pid; exec paddock run -t -- sh -c \"stty raw; echo up; head -c1\"'";
        let script = format!("clear; stty -g > ../before; {client}; stty -g > ../{ending}");
        supervisor.scratch.write("script", script);
        tmux.enter("sh ../script");
        tmux.await_prompt("up");
        let pid = Pid::from_raw(supervisor.scratch.read("pid").unwrap().trim().parse().unwrap());
        match ending {
            "exit" => tmux.key("x"),
            "signal" => kill(pid, Signal::SIGTERM).unwrap(),
            _ => supervisor.signal(Signal::SIGKILL),
        }
        assert_eq!(settings(&supervisor, ending), settings(&supervisor, "before"), "{ending}");
        tmux.await_prompt("outer>");
    }
    supervisor.restart();
}

#[test]
fn a_pty_works_without_a_terminal_outside() {
    let supervisor = Supervisor::with_sandbox("");
    let ran =
        run_with_input(&mut sh(&supervisor, &["-t"], "test -t 0 && test -t 2 && wc -l"), b"a\nb\n");
    assert!(ran.code == 0 && ran.stdout.ends_with("2\r\n"), "{ran:?}");
}

#[test]
fn ctrl_z_stops_the_command_and_fg_continues_it() {
    let supervisor = Supervisor::with_sandbox("");
    let marker = supervisor.scratch.at("marker");
    let tmux = Tmux::start(&supervisor);
    tmux.enter(&format!("paddock run -- sh -c 'echo \"u\"p; read word; echo got $word' {marker}"));
    tmux.await_prompt("\nup");
    tmux.key("C-z");
    assert!(tmux.await_prompt("outer>").contains("Stopped"));
    let stopped = |pid: &i32| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
    };
    wait_until("client and command are stopped", || {
        processes_with(&marker).iter().filter(|pid| stopped(pid)).count() == 2
    });
    tmux.enter("fg");
    wait_until("both go on", || !processes_with(&marker).iter().any(stopped));
    tmux.enter("on");
    tmux.await_text("got on");
    tmux.assert_status(0);
}

#[test]
fn a_background_job_leaves_the_terminal_to_the_shell() {
    let supervisor = Supervisor::with_sandbox("");
    let tmux = Tmux::start(&supervisor);
    tmux.enter("paddock run -- sh -c 'touch ready; until test -e go; do sleep 0.05; done; echo $((6*7)); head -n1 >line' &");
    wait_until("the job runs", || supervisor.workspace.join("ready").exists());
    tmux.enter("touch go");
    tmux.await_text("42");
    tmux.enter("jobs");
    assert!(!tmux.await_text("Running").contains("Stopped"));
    tmux.enter("clear; fg");
    tmux.await_prompt(">line'");
    tmux.enter("typed");
    tmux.assert_status(0);
    assert_eq!(supervisor.scratch.read("workspace/line").unwrap(), "typed\n");
}
