//! Waiting until a call may run.

use super::admit::join_queue;
use super::record::Record;
use crate::policy::Route;
use crate::supervisor::outbox::BACKLOG;
use crate::supervisor::queue::Slot;
use crate::supervisor::refusal::Refusal;
use crate::supervisor::registry::Phase;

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
    record.tenant.check_unread()?;
    call.handle.enter(Phase::Running);
    Ok(slot)
}
