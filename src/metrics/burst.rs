//! Notices a session that runs into many denials in a short time.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// This many violations
pub const BURST_SIZE: usize = 10;
/// within this time are a burst.
pub const BURST_WINDOW: Duration = Duration::from_secs(60);

/// The sessions with recent violations.
#[derive(Default)]
pub(super) struct Bursts {
    sessions: HashMap<String, Recent>,
    swept: Option<Instant>,
}

#[derive(Default)]
struct Recent {
    /// The last [`BURST_SIZE`] violations.
    times: VecDeque<Instant>,
    warned: Option<Instant>,
}

impl Bursts {
    /// Adds a session's violations, and says whether to warn: at most once a window.
    pub fn add(&mut self, session: &str, violations: usize, now: Instant) -> bool {
        let is_recent = |time: &Instant| now.duration_since(*time) < BURST_WINDOW;
        if !self.swept.as_ref().is_some_and(is_recent) {
            self.sessions.retain(|_, recent| recent.times.back().is_some_and(is_recent));
            self.swept = Some(now);
        }
        let recent = self.sessions.entry(session.to_owned()).or_default();
        recent.times.extend(std::iter::repeat_n(now, violations.min(BURST_SIZE)));
        recent.times.drain(..recent.times.len().saturating_sub(BURST_SIZE));
        let warn = recent.times.len() == BURST_SIZE
            && recent.times.front().is_some_and(is_recent)
            && !recent.warned.as_ref().is_some_and(is_recent);
        if warn {
            recent.warned = Some(now);
        }
        warn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_warns_once_a_window_and_only_for_its_own_session() {
        let (mut bursts, now) = (Bursts::default(), Instant::now());
        assert!(!bursts.add("a", BURST_SIZE - 1, now));
        assert!(!bursts.add("b", 1, now));
        assert!(bursts.add("a", 1, now));
        assert!(!bursts.add("a", 1000, now + BURST_WINDOW / 2));
        assert!(bursts.add("a", 1, now + BURST_WINDOW));
    }

    #[test]
    fn a_trickle_is_no_burst_and_quiet_sessions_are_forgotten() {
        let (mut bursts, start) = (Bursts::default(), Instant::now());
        bursts.add("once", 1, start);
        for step in 0..100 {
            assert!(!bursts.add("slow", 1, start + BURST_WINDOW / 8 * step));
        }
        assert_eq!(bursts.sessions.keys().collect::<Vec<_>>(), ["slow"]);
    }
}
