//! The readers of a tool's bytes.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::dns::{Answer, Query};
use super::inspect::{Inspector, Unreadable};
use super::limits::{EARLY_DATA, HEAD_BYTES};

const HOST: &str = "asked.test";

/// What went on, and each host with how many bytes had gone on before it was known.
type Inspected = (Vec<u8>, Vec<(String, usize)>);

fn inspect(bytes: &[u8], piece: usize) -> Result<Inspected, Unreadable> {
    let (mut inspector, mut passed, mut hosts) = (Inspector::default(), Vec::new(), Vec::new());
    for piece in bytes.chunks(piece) {
        let cleared = inspector.push(piece)?;
        hosts.extend(cleared.hosts.into_iter().map(|host| (host, passed.len())));
        passed.extend(cleared.bytes);
    }
    Ok((passed, hosts))
}

fn hosts(bytes: &[u8]) -> Result<Vec<String>, Unreadable> {
    Ok(inspect(bytes, 4096)?.1.into_iter().map(|(host, _)| host).collect())
}

fn sized(width: usize, body: &[u8]) -> Vec<u8> {
    [&body.len().to_be_bytes()[size_of::<usize>() - width..], body].concat()
}

/// A ClientHello for [`HOST`], in records of at most `record` bytes.
fn client_hello(record: usize) -> Vec<u8> {
    client_hello_for(HOST, record)
}

fn client_hello_for(host: &str, record: usize) -> Vec<u8> {
    let name = sized(2, &sized(2, &[&[0], &sized(2, host.as_bytes())[..]].concat()));
    let extensions = [&[0, 0], &name[..], &[0, 13, 0, 4, 0, 2, 4, 3]].concat();
    let hello = [&[3, 3], &[7; 32][..], &[0, 0, 2, 0x13, 1, 1, 0], &sized(2, &extensions)].concat();
    let message = [&[1], &sized(3, &hello)[..]].concat();
    message.chunks(record).flat_map(|part| [&[0x16, 3, 1], &sized(2, part)[..]].concat()).collect()
}

/// An HTTP/2 request for [`HOST`] whose fields are split over a padded frame and a continuation.
fn http2_request() -> Vec<u8> {
    let frame = |kind: u8, flags: u8, payload: &[u8]| {
        [&sized(3, payload)[..3], &[kind, flags, 0, 0, 0, 1], payload].concat()
    };
    let block = [&[0x82, 0x86, 0x84, 0x41], &sized(1, HOST.as_bytes())[..]].concat();
    let first = frame(1, 0x28, &[&[2, 0, 0, 0, 0, 9], &block[..7], &[0, 0]].concat());
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(4, 0, &[]),
        first,
        frame(9, 4, &block[7..]),
    ]
    .concat()
}

/// Streams that end by asking for [`HOST`].
fn samples() -> Vec<Vec<u8>> {
    let ask = format!("GET / HTTP/1.1\r\nhOsT:  {HOST}\r\n\r\n");
    let before = [
        "",
        "\r\n \t",
        "POST / HTTP/1.1\r\nContent-Length: 24\r\n\r\nGET / HTTP/1.1\r\nHost: a\n",
        "POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n3;x=y\r\n0\r\n\r\n0\r\nSum: 1\r\n\r\n",
        "GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n",
    ];
    let mut samples: Vec<_> =
        before.iter().map(|before| format!("{before}{ask}").into_bytes()).collect();
    samples.push(format!("PURGE http://{HOST}/x HTTP/1.0\n\n").into_bytes());
    samples.push([b"GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n".to_vec(), http2_request()].concat());
    samples.extend([client_hello(1000), client_hello(5), http2_request()]);
    samples
}

fn query(labels: &[&[u8]], kind: u8) -> Vec<u8> {
    let name: Vec<u8> = labels.iter().flat_map(|label| sized(1, label)).collect();
    [b"id\x01\0\0\x01\0\0\0\0\0\0", &name[..], &[0, 0, kind, 0, 1]].concat()
}

fn damaged(mut bytes: Vec<u8>, damage: Vec<(Index, u8)>) -> Vec<u8> {
    for (at, byte) in damage {
        *at.get_mut(&mut bytes) = byte;
    }
    bytes
}

#[test]
fn the_host_is_known_before_its_request_is_through_however_it_is_cut() {
    for sample in samples() {
        for piece in 1..=sample.len() {
            let (passed, hosts) = inspect(&sample, piece).unwrap();
            assert_eq!(passed, sample);
            assert!(
                matches!(&hosts[..], [(host, gone)] if host == HOST && *gone < sample.len() - 2)
            );
        }
    }
}

#[test]
fn requests_that_servers_read_differently_are_refused() {
    for request in [
        "GET /\r\nHost: a\r\n\r\n",
        "\x0bGET / HTTP/1.1\r\n\r\n",
        "get / http/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : a\r\n\r\n",
        "GET / HTTP/1.1\r\nX: y\r\n Host: a\r\n\r\n",
        "GET / HTTP/1.1\r\nX: y\rHost: a\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: +1\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\nx\r\n",
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n",
        "GET / HTTP/1.1\r\n\r\n\x00junk",
    ] {
        assert_eq!(hosts(request.as_bytes()), Err(Unreadable::Http), "{request:?}");
    }
    assert_eq!(
        hosts(b"GET http://a HTTP/1.1\r\nHost: b\r\nHost: c\r\n\r\n").unwrap(),
        ["a", "b", "c"]
    );
    assert_eq!(
        hosts(&[b"\x15\x03\x01\0\x02\x01\x5a", &client_hello(999)[..]].concat()),
        Err(Unreadable::Tls)
    );
}

#[test]
fn a_head_has_a_limit_and_other_protocols_have_none() {
    let long = vec![b'x'; 2 * HEAD_BYTES];
    for start in ["GET /", "PURGE /", "GET / HTTP/1.1\r\nCookie: "] {
        assert_eq!(hosts(&[start.as_bytes(), &long].concat()), Err(Unreadable::TooLarge));
    }
    assert_eq!(
        hosts(format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(257)).as_bytes()),
        Err(Unreadable::TooLarge)
    );
    for stream in [long, b"SSH-2.0-OpenSSH_9.2 Debian\r\n\x16GET ".to_vec()] {
        assert_eq!(inspect(&stream, 1000), Ok((stream, vec![])));
    }
}

fn record(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 3, 3], &sized(2, payload)[..]].concat()
}

#[test]
fn a_second_client_hello_is_checked_whatever_a_server_would_skip_before_it() {
    let (change, early) = (record(0x14, &[1]), record(0x17, &[9; 300]));
    for between in [vec![], change.clone(), [change, early].concat(), record(0x15, &[1, 90])] {
        for (size, piece) in [(1, 1), (40, 7), (999, 1), (999, 9999)] {
            let second = client_hello_for("second.test", size);
            let stream = [&client_hello(999)[..], &between, &second].concat();
            let (passed, hosts) = inspect(&stream, piece).unwrap();
            assert_eq!(passed, stream);
            assert!(matches!(&hosts[..], [(first, _), (second, gone)]
                if first == HOST && second == "second.test" && *gone < stream.len()));
        }
    }
}

#[test]
fn the_rest_of_a_tls_connection_passes_without_waiting() {
    let (change, data) = (record(0x14, &[1]), record(0x17, &[1; 1 << 14]));
    let finished = |first| record(0x16, &[&[first, 0][..], &[9; 38]].concat());
    let key_exchange = record(0x16, &[16, 0, 0, 1, 0]);
    for flight in [
        [key_exchange, change.clone(), finished(1)].concat(),
        [change.clone(), finished(0)].concat(),
        [change.clone(), finished(1)].concat(),
        change,
    ] {
        let mut inspector = Inspector::default();
        let rest = data.repeat(EARLY_DATA / (1 << 14) + 2);
        for bytes in [client_hello(999), flight, rest] {
            assert!(inspector.push(&bytes).unwrap().bytes == bytes);
        }
        assert!(inspector.is_done());
    }
}

#[test]
fn http2_references_cannot_multiply_the_work() {
    let ask = |block: &[u8]| {
        hosts(&[&http2_request()[..], &sized(3, block)[..3], &[1, 4, 0, 0, 0, 3], block].concat())
    };
    // A string of 1,151 spaces, and a reference to the newest entry of the table.
    let (spaces, again) = ([&[0x7f, 0x80, 8][..], &[b' '; 1151]].concat(), 0xbe);
    assert_eq!(ask(&[&[0x41], &spaces[..], &[again]].concat()), Err(Unreadable::Http));
    assert_eq!(ask(&[&[0x40], &spaces[..], &[0]].concat()), Err(Unreadable::TooLarge));
    assert_eq!(ask(&[again; 257]), Err(Unreadable::TooLarge));
    assert_eq!(ask(&[again; 256]).unwrap(), [HOST]);
}

#[test]
fn only_an_address_query_gets_an_address() {
    let answer = Answer::Address(Ipv4Addr::new(127, 128, 0, 1));
    let ask = |kind| Query::read(&query(&[b"Asked", b"TEST"], kind)).unwrap();
    assert_eq!(ask(1).name().unwrap().as_str(), HOST);
    assert!(ask(1).reply(answer).unwrap().ends_with(&[127, 128, 0, 1]));
    for other in [16, 28, 33, 65] {
        assert_eq!(ask(other).reply(answer).unwrap()[..8], *b"id\x81\x80\0\x01\0\0");
    }
    assert_eq!(ask(12).name(), None);
    assert_eq!(ask(1).reply(Answer::NoSuchName).unwrap()[3], 0x83);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(20),
        cases: 4000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_stream_goes_on_unchanged_and_names_the_same_hosts_however_it_is_cut(
        start in select(samples()),
        damage in vec(any::<(Index, u8)>(), 0..3),
        kept: Index,
        tail in vec(any::<u8>(), 0..40),
        piece in 1..40usize,
    ) {
        let mut stream = damaged(start, damage);
        if !tail.is_empty() {
            stream.truncate(kept.index(stream.len() + 1));
        }
        stream.extend(tail);
        let (cut, whole) = (inspect(&stream, piece), inspect(&stream, usize::MAX));
        if let Ok((passed, _)) = &cut {
            prop_assert!(stream.starts_with(passed));
        }
        if let (Ok((_, cut)), Ok((_, whole))) = (cut, whole) {
            let names = |hosts: Vec<(String, usize)>| hosts.into_iter().map(|(host, _)| host).collect::<BTreeSet<_>>();
            prop_assert_eq!(names(cut), names(whole));
        }
    }

    #[test]
    fn any_http2_fields_are_read_or_refused(block in vec(any::<u8>(), 0..24), flags: u8) {
        let stream = [&http2_request()[..], &sized(3, &block)[..3], &[1, flags | 4, 0, 0, 0, 3], &block].concat();
        prop_assert!(inspect(&stream, 7).is_ok_and(|(passed, _)| passed == stream) || hosts(&stream).is_err());
    }

    #[test]
    fn any_packet_is_ignored_or_answered_with_its_own_id(
        packet in prop_oneof![
            vec(any::<u8>(), 0..64),
            vec(any::<(Index, u8)>(), 0..4).prop_map(|damage| damaged(query(&[b"asked", b"test"], 1), damage)),
            vec(any::<u8>(), 0..40).prop_map(|extra| {
                let mut packet = query(&[b"a"], 1);
                packet[11] = 1;
                [packet, vec![0, 0], extra].concat()
            }),
        ],
    ) {
        if let Some(query) = Query::read(&packet) {
            prop_assert!(query.name().is_none_or(|name| name.as_str().bytes().all(|byte| byte.is_ascii_graphic())));
            prop_assert_eq!(&query.reply(Answer::NoSuchName).unwrap()[..2], &packet[..2]);
        }
    }
}
