//! A tool's output. Any split must mask the same, and unmasking must give it back. The first byte
//! of the input is the size of the pieces.
#![no_main]

use std::sync::LazyLock;

use paddock::mask::Tables;

static TABLES: LazyLock<Tables> = LazyLock::new(Tables::default);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, bytes)) = input.split_first() else { return };
    let detectors = ["phone", "nationalId", "email", "bankCard", "secret"];
    let masker = TABLES.masker(detectors, [("staff", r"\bE-\d{2,4}\b")], None).unwrap();
    let mut stream = masker.output_stream();
    let pieces = bytes.chunks(usize::from(size) + 1);
    let mut masked: Vec<u8> = pieces.flat_map(|piece| stream.push(piece)).collect();
    masked.extend(stream.finish());
    assert_eq!(masked, masker.mask_bytes(bytes));
    assert_eq!(masker.unmask_bytes(&masked).unwrap(), bytes);
});
