//! A tool's DNS query. The name must be plain, and the reply must answer that query.
#![no_main]

use std::net::Ipv4Addr;

use paddock::egress::dns::{Answer, Query};

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    let Some(query) = Query::read(packet) else { return };
    if let Some(name) = query.name().map(|name| name.to_string()) {
        let plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        assert!(name.len() <= 253 && name.bytes().all(plain), "{name:?}");
    }
    for answer in [Answer::Address(Ipv4Addr::LOCALHOST), Answer::NoSuchName, Answer::Failure] {
        if let Some(reply) = query.reply(answer) {
            assert!(reply.len() <= 512 && reply[..2] == packet[..2]);
            assert!(Query::read(&reply).is_none(), "a reply is no query");
        }
    }
});
