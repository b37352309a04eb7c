use std::time::Duration;

pub use super::quota;
pub use crate::operator::probe::{Probe, probe};
use crate::progress::Progress;
use crate::protocol::Violation;
use crate::sandbox::{Control, Error, Job, Outcome, Running, Sandbox, Sandboxes};
use crate::setup_error::Step;

pub mod nscd {
    pub use crate::nscd::answer;
}

impl Sandboxes {
    /// Confines and starts one call. Dropping the future, or the call's `control`, leaves nothing running.
    #[doc(hidden)]
    pub async fn launch(&self, job: Job) -> Result<Running, Error> {
        let sandboxes = self.share();
        let surveyed =
            tokio::task::spawn_blocking(move || sandboxes.survey(&job, &Progress::default()));
        let (spec, command) = surveyed.await.step("look at the host")??;
        let (sandbox, running) = self.create_and_exec(&spec, &command).await?;
        Ok(Running {
            control: Box::new(Owning { control: running.control, _sandbox: sandbox }),
            ..running
        })
    }
}

/// Destroys the sandbox when it is dropped.
struct Owning {
    control: Box<dyn Control>,
    _sandbox: Sandbox,
}

impl Control for Owning {
    fn signal(&self, signal: i32) {
        self.control.signal(signal);
    }

    fn stop(&self, cause: Option<Violation>) {
        self.control.stop(cause);
    }

    fn confirm_delete(&self, answer: Result<(), String>) {
        self.control.confirm_delete(answer);
    }

    fn has_exited(&self) -> bool {
        self.control.has_exited()
    }

    fn abandon(&self, wall: Duration) -> Outcome {
        self.control.abandon(wall)
    }
}
