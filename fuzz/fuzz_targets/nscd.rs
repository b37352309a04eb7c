//! A tool's question about a user or a group. The reply must be short, and of the same version.
#![no_main]

use paddock::nscd;
use paddock::sandbox::Owner;

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    let Some(reply) = nscd::answer(request, Owner { uid: 70_000, gid: 70_000 }) else { return };
    assert!(reply.len() < 128 && reply[..4] == request[..4]);
});
