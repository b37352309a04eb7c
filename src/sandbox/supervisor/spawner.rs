//! The supervisor's handle on the spawner.

use std::os::fd::BorrowedFd;
use std::process::{Child, Stdio};
use std::sync::Mutex;

use crate::process::{self, Channel};
use crate::sandbox::message::{SPAWNER_COMMAND, Spawn};
use crate::setup_error::{Error, Step};
use crate::sync::lock;

/// It is started again if it dies.
pub(crate) struct Spawner(Mutex<Option<(Child, Channel)>>);

impl Spawner {
    pub fn start() -> Result<Spawner, Error> {
        Ok(Spawner(Mutex::new(Some(start_process()?))))
    }

    pub fn ask(&self, request: &Spawn, fds: &[BorrowedFd]) -> Result<(), Error> {
        let mut process = lock(&self.0);
        if process.as_ref().is_some_and(|(_, channel)| channel.send(request, fds).is_ok()) {
            return Ok(());
        }
        tracing::warn!("the spawner is gone; starting another");
        end(process.take());
        process.insert(start_process()?).1.send(request, fds).step("reach the spawner")
    }

    pub fn stop(&self) {
        end(lock(&self.0).take());
    }
}

fn end(process: Option<(Child, Channel)>) {
    if let Some((mut child, _)) = process
        && let Err(error) = child.kill().and_then(|()| child.wait())
    {
        tracing::warn!(%error, "cannot end the spawner");
    }
}

fn start_process() -> Result<(Child, Channel), Error> {
    let (ours, theirs) = Channel::pair().step("start the spawner")?;
    let child = process::helper(SPAWNER_COMMAND, theirs).stderr(Stdio::null()).spawn();
    let child = child.step("start the spawner")?;
    let prepared = ours
        .receive::<Result<(), Error>>()
        .step("start the spawner")
        .and_then(|(prepared, _)| prepared);
    match prepared {
        Ok(()) => Ok((child, ours)),
        Err(error) => {
            end(Some((child, ours)));
            Err(error)
        }
    }
}
