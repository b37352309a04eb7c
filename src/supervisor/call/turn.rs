//! Waiting until a call may run.

use super::admit::join_queue;
use super::record::Record;
use crate::policy::Route;
use crate::protocol::ErrorCode;
use crate::supervisor::outbox::BACKLOG;
use crate::supervisor::queue::Slot;
use crate::supervisor::refusal::Refusal;
use crate::supervisor::registry::Phase;
use crate::supervisor::tenant::MAX_UNREAD;

/// Waits for a slot. A client that does not read its results gets none, which bounds what is kept for it.
pub async fn wait<'a>(
    record: &Record<'a>,
    route: &'a Route,
    mut place: Option<Slot<'a>>,
) -> Result<Slot<'a>, Refusal> {
    let (call, outbox) = (record.call, &record.call.client.outbox);
    call.handle.enter(Phase::Queued);
    let slot = call.unless_cancelled(async {
        loop {
            let mut slot = match place.take() {
                Some(place) => place,
                None => {
                    outbox.room(BACKLOG).await;
                    join_queue(call, route)?
                }
            };
            slot.admitted().await;
            record.tenant.records.pace().await;
            if outbox.has_room(BACKLOG) {
                return Ok(slot);
            }
        }
    });
    let slot = slot.await?;
    if record.tenant.unread.total() > MAX_UNREAD {
        let message = format!(
            "this user's connections have left over {} MB of agent {}'s results unread; read them, or close those \
             connections",
            MAX_UNREAD >> 20,
            route.agent.id
        );
        return Err(Refusal::new(ErrorCode::Busy, message));
    }
    call.handle.enter(Phase::Running);
    Ok(slot)
}
