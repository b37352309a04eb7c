//! The answers to lines that name no call. They go out in the order of those lines, and a slow one holds up no call.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::supervisor::client::Client;
use crate::supervisor::outbox::{BACKLOG, Line};

/// With this many waiting, the connection is not read.
const MAX_WAITING: usize = 256;

pub struct Answers {
    client: Arc<Client>,
    room: Arc<Semaphore>,
    /// It sends the latest answer, after all that came before.
    last: Option<JoinHandle<()>>,
}

impl Answers {
    pub fn new(client: Arc<Client>) -> Answers {
        Answers { client, room: Arc::new(Semaphore::new(MAX_WAITING)), last: None }
    }

    pub async fn send(&mut self, line: Line) {
        // A large answer is not left to pile up outside the outbox, which counts it.
        if line.size() > BACKLOG / MAX_WAITING {
            self.all_sent().await;
        }
        match self.last.as_ref().is_none_or(JoinHandle::is_finished) {
            true => self.client.outbox.send_line(line),
            false => self.send_later(std::future::ready(line)).await,
        }
    }

    /// Works out `answer` beside the connection, once the earlier ones are sent.
    pub async fn send_later(&mut self, answer: impl Future<Output = Line> + Send + 'static) {
        let place = self.room.clone().acquire_owned().await;
        let (earlier, client) = (self.last.take(), self.client.clone());
        self.last = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                earlier.await.ok();
            }
            client.outbox.room(BACKLOG).await;
            client.outbox.send_line(answer.await);
            drop(place);
        }));
    }

    pub async fn all_sent(&mut self) {
        if let Some(last) = self.last.take() {
            last.await.ok();
        }
    }
}
