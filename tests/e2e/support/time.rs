//! Deadlines that stretch on slow machines.

use std::time::{Duration, Instant};

/// `seconds`, times `PADDOCK_TEST_SLOWNESS`.
pub fn scaled(seconds: f64) -> Duration {
    let slowness = std::env::var("PADDOCK_TEST_SLOWNESS")
        .map_or(1.0, |text| text.parse().expect("PADDOCK_TEST_SLOWNESS is a number"));
    Duration::from_secs_f64(seconds * slowness)
}

/// How long a test waits for any one thing.
pub fn patience() -> Duration {
    scaled(60.0)
}

/// Waits until `condition` holds, or fails the test naming `what`.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience();
    let mut pause = Duration::from_millis(2);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}
