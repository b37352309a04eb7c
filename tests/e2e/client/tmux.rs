//! A shell in a real terminal emulator.

use std::time::{Duration, Instant};

use super::*;

/// A tmux server of the test's own, with one 100 by 30 window that runs bash in the workspace.
pub struct Tmux {
    socket: String,
}

impl Tmux {
    pub fn start(supervisor: &Supervisor) -> Tmux {
        let tmux = Tmux { socket: supervisor.scratch.at("tmux") };
        let path = format!("PATH={}:/usr/bin:/bin", binary("paddock").parent().unwrap().display());
        let socket = format!("PADDOCK_SOCKET={}", supervisor.socket.display());
        let folder = supervisor.workspace.to_str().unwrap();
        tmux.command(&[
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "30",
            "-c",
            folder,
            "env",
            "--default-signal",
            &path,
            &socket,
            "PS1=outer> ",
            "TERM=screen",
            "HISTFILE=",
            "TMOUT=3600",
            "bash",
            "--norc",
            "--noprofile",
        ]);
        tmux.await_prompt("outer>");
        tmux
    }

    #[track_caller]
    pub fn command(&self, args: &[&str]) -> String {
        let ran = self.try_command(args);
        assert_eq!(ran.code, 0, "tmux {args:?}: {ran:?}");
        ran.stdout
    }

    /// Types a line and Enter.
    pub fn enter(&self, line: &str) {
        self.command(&["send-keys", "-l", line]);
        self.key("Enter");
    }

    /// Presses a key, named as in `C-c`.
    pub fn key(&self, key: &str) {
        self.command(&["send-keys", key]);
    }

    pub fn screen(&self) -> String {
        self.command(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.contains(text))
    }

    /// Waits until the last line on the screen is `prompt`.
    #[track_caller]
    pub fn await_prompt(&self, prompt: &str) -> String {
        self.await_screen(prompt, |screen| screen.trim_end().ends_with(prompt))
    }

    /// Waits for the outer shell, and asks it for the last exit status.
    #[track_caller]
    pub fn assert_status(&self, status: i32) {
        self.await_prompt("outer>");
        self.enter("echo \"status=$?.\"");
        self.await_prompt(&format!("status={status}.\nouter>"));
    }

    #[track_caller]
    fn await_screen(&self, what: &str, shows: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + patience();
        loop {
            let screen: String =
                self.screen().lines().map(|line| line.trim_end().to_owned() + "\n").collect();
            if shows(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "{what:?} did not appear:\n{screen}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    fn try_command(&self, args: &[&str]) -> Ran {
        let mut command = Command::new("tmux");
        run(command
            .env_remove("TMUX")
            .args(["-u", "-f", "/dev/null", "-S", &self.socket])
            .args(args))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.try_command(&["kill-server"]);
    }
}
