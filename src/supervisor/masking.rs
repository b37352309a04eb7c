//! A session's masker.

use super::refusal::Refusal;
use super::shared::{Supervisor, ttl};
use crate::mask::Masker;
use crate::policy::Route;
use crate::state::SessionHold;

/// A session's masker, whose table is kept from expiring.
#[derive(Default)]
pub struct Masking {
    pub masker: Masker,
    _session: Option<SessionHold>,
}

impl Masking {
    pub fn is_on(route: &Route) -> bool {
        !route.rules.masking.detectors.is_empty() || !route.rules.masking.patterns.is_empty()
    }

    pub fn of(supervisor: &Supervisor, route: &Route) -> Result<Masking, Refusal> {
        let (state, agent) = (&supervisor.state, &route.agent.id);
        if !Masking::is_on(route) {
            return Ok(Masking::default());
        }
        let session = route.session.as_ref().map(|key| {
            state.hold_session(agent, &key.text, supervisor.uid_of(route)?, ttl(&route.policy))
        });
        Masking::in_session(supervisor, route, session.transpose()?)
    }

    /// Fails if text was withheld since the last check, because the tenant's worker failed.
    pub fn check(&self) -> Result<(), Refusal> {
        let Some(failure) = self.masker.take_failure() else { return Ok(()) };
        Err(Refusal::unavailable(format!("cannot mask the text: {failure}; call again")))
    }

    /// With no session it opens nothing, and so can mask the record of a call whose session could not be opened.
    pub fn in_session(
        supervisor: &Supervisor,
        route: &Route,
        session: Option<SessionHold>,
    ) -> Result<Masking, Refusal> {
        let rules = &route.rules.masking;
        let tenant = supervisor.tenants.of(route.uid, Some(&route.agent.id));
        let masker = supervisor.tables.masker_using(
            tenant.worker.as_ref().filter(|_| Masking::is_on(route)),
            &rules.detectors,
            rules.patterns.iter().map(|(name, source)| (name, source)),
            session.as_ref().map(SessionHold::mask_dir).as_deref(),
        );
        Ok(Masking { masker: masker?, _session: session })
    }
}
