//! One user acting as one agent, and its share of the supervisor.
//!
//! Whatever takes time or space in proportion to a tenant's files, patterns or output is charged here.

mod files;
mod records;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, SemaphorePermit};

pub use files::Hung;

use super::allowance::Tally;
use crate::process::worker::Worker;
use crate::sync::lock;

/// Plain work on up to this many bytes costs less than handing the other calls to another thread.
pub const SMALL: usize = 256 << 10;
/// Past this many bytes of replies that its clients have not read, a tenant's calls are refused.
const MAX_UNREAD: usize = 256 << 20;

/// A user and an agent. A user's calls that have no agent count as one more tenant.
type Key = (u32, Option<String>);

#[derive(Default)]
pub struct Tenants(Mutex<HashMap<Key, Arc<Tenant>>>);

pub struct Tenant {
    agent: String,
    /// A tenant's text is worked on by one thread at a time.
    text: Semaphore,
    /// It searches that text for what to mask.
    pub worker: Option<Arc<Worker>>,
    pub files: files::Files,
    pub records: Arc<records::Records>,
    /// Bytes of replies that its clients have not read.
    pub unread: Tally,
}

/// The tenant with this agent is past [`MAX_UNREAD`].
#[derive(Debug, thiserror::Error)]
#[error(
    "this user's connections have left over {} MB of agent {agent}'s results unread; read them, or close those \
     connections",
    MAX_UNREAD >> 20
)]
pub struct Unread {
    agent: String,
}

/// The right to work on a tenant's text.
pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

/// Reads a request of so many `bytes` in its connection's task. If they are many, another thread serves the other
/// connections meanwhile.
pub fn read_in_order<T>(bytes: usize, read: impl FnOnce() -> T) -> T {
    if bytes > SMALL { tokio::task::block_in_place(read) } else { read() }
}

impl Tenants {
    pub fn of(&self, uid: u32, agent: Option<&str>) -> Arc<Tenant> {
        let new = || Tenant {
            agent: agent.unwrap_or_default().into(),
            text: Semaphore::new(1),
            worker: Worker::if_available(),
            files: files::Files::new(),
            records: Arc::new(records::Records::new(uid, agent)),
            unread: Tally::default(),
        };
        lock(&self.0).entry((uid, agent.map(Into::into))).or_insert_with(|| new().into()).clone()
    }

    pub fn all(&self) -> Vec<Arc<Tenant>> {
        lock(&self.0).values().cloned().collect()
    }
}

impl Tenant {
    /// Comes before any work whose reply could be large.
    pub fn check_unread(&self) -> Result<(), Unread> {
        match self.unread.total() > MAX_UNREAD {
            true => Err(Unread { agent: self.agent.clone() }),
            false => Ok(()),
        }
    }

    /// Waits to work on `bytes` of text. Masking is never taken to be quick: its patterns and tables are the tenant's.
    pub async fn turn(&self, masked: bool, bytes: usize) -> Turn<'_> {
        if !masked && bytes <= SMALL {
            return Turn::quick();
        }
        // A call's first step runs in its connection's task, which other agents' lines may share.
        tokio::task::yield_now().await;
        Turn(self.text.acquire().await.ok())
    }
}

impl Turn<'_> {
    pub fn quick() -> Self {
        Turn(None)
    }

    /// Unless `work` is quick, another thread serves the other calls meanwhile.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        if self.0.is_some() { tokio::task::block_in_place(work) } else { work() }
    }
}
