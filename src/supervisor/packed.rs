//! JSON with its escapes left for later, so that a reply which waits for its reader is no larger than its text.
//!
//! Escaping makes a control character six bytes, and decoding makes a bad byte three. Here each takes one: a control
//! character stands for itself, and the rest use bytes that UTF-8 never has.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter, Serializer};

const QUOTE: u8 = 0xfd;
const BACKSLASH: u8 = 0xfe;
const REPLACEMENT: u8 = 0xff;

/// The packed bytes, and how many [`unpack`] makes of them.
pub fn pack(value: &impl Serialize) -> (Vec<u8>, usize) {
    let mut packed = Vec::new();
    let serialized = value.serialize(&mut Serializer::with_formatter(&mut packed, Packer));
    serialized.expect("replies have only text keys");
    let sizes: [usize; 256] = std::array::from_fn(|byte| {
        let mut json = Vec::new();
        unpack(&[byte as u8], &mut json);
        json.len()
    });
    let (bytes, mut read, mut kept, mut size) = (&mut packed[..], 0, 0, 0);
    while read < bytes.len() {
        let replaced = bytes[read] == 0xef && bytes[read + 1] == 0xbf && bytes[read + 2] == 0xbd;
        bytes[kept] = if replaced { REPLACEMENT } else { bytes[read] };
        size += sizes[bytes[kept] as usize];
        (read, kept) = (read + if replaced { 3 } else { 1 }, kept + 1);
    }
    packed.truncate(kept);
    packed.shrink_to_fit();
    (packed, size)
}

/// Adds the JSON for any stretch of what [`pack`] gave.
pub fn unpack(mut packed: &[u8], json: &mut Vec<u8>) {
    while let Some(at) = packed.iter().position(|&byte| !(b' '..QUOTE).contains(&byte)) {
        json.extend_from_slice(&packed[..at]);
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        match packed[at] {
            QUOTE => json.extend_from_slice(br#"\""#),
            BACKSLASH => json.extend_from_slice(br"\\"),
            REPLACEMENT => json.extend_from_slice("\u{fffd}".as_bytes()),
            b'\x08' => json.extend_from_slice(br"\b"),
            b'\t' => json.extend_from_slice(br"\t"),
            b'\n' => json.extend_from_slice(br"\n"),
            b'\x0c' => json.extend_from_slice(br"\f"),
            b'\r' => json.extend_from_slice(br"\r"),
            byte => json.extend([b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte & 15)]),
        }
        packed = &packed[at + 1..];
    }
    json.extend_from_slice(packed);
}

struct Packer;

impl Formatter for Packer {
    fn write_char_escape<W>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        out.write_all(&[match escape {
            CharEscape::Quote => QUOTE,
            CharEscape::ReverseSolidus => BACKSLASH,
            CharEscape::Solidus => b'/',
            CharEscape::Backspace => b'\x08',
            CharEscape::Tab => b'\t',
            CharEscape::LineFeed => b'\n',
            CharEscape::FormFeed => b'\x0c',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::AsciiControl(byte) => byte,
        }])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_output_unpacks_in_pieces_to_its_json_and_takes_no_more_room_than_its_bytes(
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), 0..0x60_u8], 0..300),
            piece in 1..40_usize,
        ) {
            let text = [String::from_utf8_lossy(&bytes)];
            let ((packed, size), mut json) = (pack(&text), Vec::new());
            packed.chunks(piece).for_each(|chunk| unpack(chunk, &mut json));
            prop_assert_eq!(size, json.len());
            prop_assert_eq!(json, serde_json::to_vec(&text).unwrap());
            prop_assert!(packed.len() <= bytes.len() + r#"[""]"#.len());
        }
    }
}
