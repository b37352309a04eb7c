//! What a tool sends to port 80 or 443. The bytes must go on unchanged, and cutting them into
//! pieces must not hide a host. The first byte of the input is the size of the pieces.
#![no_main]

use paddock::egress::inspect::{Cleared, Inspector};

fn inspect(bytes: &[u8], piece: usize) -> Option<Cleared> {
    let (mut inspector, mut all) = (Inspector::default(), Cleared::default());
    for piece in bytes.chunks(piece) {
        let cleared = inspector.push(piece).ok()?;
        all.bytes.extend(cleared.bytes);
        all.hosts.extend(cleared.hosts);
        assert!(bytes.starts_with(&all.bytes));
    }
    Some(all)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, bytes)) = input.split_first() else { return };
    let (whole, cut) = (inspect(bytes, usize::MAX), inspect(bytes, usize::from(size) + 1));
    if let Some(cut) = cut {
        assert_eq!(whole.expect("what passes in pieces passes whole").hosts, cut.hosts);
    }
});
