//! Making a system call fail in a supervisor that already serves.

use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

/// Until it is dropped, a call fails in the supervisor's threads and in the processes that they start.
pub struct Tracer(Child);

impl Tracer {
    /// With no `paths`, every such call fails.
    pub fn fail(supervisor: &Supervisor, calls: &str, paths: &[String], errno: &str) -> Tracer {
        let pid = supervisor.pid();
        let mut strace = Command::new("strace");
        strace.args(["-fqq", "-o/dev/null", "-p", &pid.to_string()]);
        strace.args([format!("--trace={calls}"), format!("--inject={calls}:error={errno}")]);
        strace.args(paths.iter().flat_map(|path| ["-P", path]));
        let tracer = Tracer(strace.spawn().expect("start strace"));
        wait_until("every thread is traced", || {
            let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let mut threads = threads.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            threads.all(|thread| status_field(thread, "TracerPid").is_none_or(|pid| pid != "0"))
        });
        // strace stops each thread just after it has attached to it. An answer shows that it has got that far.
        supervisor.status();
        tracer
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).ok();
        wait_or_kill(&mut self.0);
    }
}
