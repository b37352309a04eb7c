//! The programs that are measured: this checkout's, or another commit's.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Scratch, Supervisor, binary};

/// The folder that holds `paddock` and `paddockd`.
pub struct Build(pub PathBuf);

impl Build {
    pub fn this() -> Build {
        Build(binary(""))
    }

    pub fn start(&self, policy: &str) -> Supervisor {
        self.start_in(Scratch::new(), policy, &[])
    }

    pub fn start_in(&self, scratch: Scratch, policy: &str, wrapper: &[&str]) -> Supervisor {
        Supervisor::start_as(self.0.join("paddockd"), scratch, policy, wrapper)
    }

    /// `paddock run` of `argv`, in the supervisor's workspace.
    pub fn run(&self, supervisor: &Supervisor, argv: &[&str]) -> Command {
        let mut command = Command::new(self.0.join("paddock"));
        command.env_clear().env("PADDOCK_SOCKET", &supervisor.socket);
        command.current_dir(&supervisor.workspace).args(["run", "--"]).args(argv);
        command
    }
}
