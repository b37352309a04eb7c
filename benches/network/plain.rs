//! Connections that are relayed as they are.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Instant;

use crate::measure::{self, Comparison, Outcome, SCALE, median};

const CONNECTIONS: usize = 50 * SCALE;
const BLOCK: usize = 1 << 20;
const DOWNLOAD: usize = 100 * SCALE * BLOCK;
/// What the client prints, in order.
const ROWS: [&str; 4] = [
    "A call's first connection, ms",
    "New connection, ms",
    "Lookup and new connection, ms",
    "Download, GB/s",
];

pub fn compare(baseline: Option<&Path>) -> Outcome<()> {
    let listener = TcpListener::bind("127.0.0.1:80")?;
    std::thread::spawn(move || serve(&listener));
    let mode = if baseline.is_some() { "brief" } else { "plain" };
    let comparison = Comparison { mode, rows: &ROWS, top: "", network: "", baseline };
    measure::compare(tempfile::tempdir_in("/var/tmp")?.path(), comparison)
}

/// Answers `GET /N` with N bytes and nothing else.
fn serve(listener: &TcpListener) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (block, mut request) = (vec![1; BLOCK], [0; 256]);
    for stream in listener.incoming() {
        let mut stream = stream?;
        let length = stream.read(&mut request)?;
        let path = std::str::from_utf8(&request[..length])?.split(['/', ' ']).nth(2);
        let wanted: usize = path.unwrap_or_default().parse()?;
        for sent in (0..wanted).step_by(BLOCK) {
            stream.write_all(&block[..BLOCK.min(wanted - sent)])?;
        }
    }
    Ok(())
}

/// It does one in `parts` of a round's work.
pub fn client(host: &str, parts: usize) -> Outcome<()> {
    let (connections, download) = (CONNECTIONS / parts, DOWNLOAD / parts);
    let mut buffer = vec![0; BLOCK];
    let first = fetch(host, (host, 80), 1, &mut buffer)?;
    let address = (host, 80).to_socket_addrs()?.next().ok_or("no address")?;
    let by_address =
        (0..connections).map(|_| fetch(host, address, 1, &mut buffer)).collect::<Result<_, _>>()?;
    let by_name = (0..connections)
        .map(|_| fetch(host, (host, 80), 1, &mut buffer))
        .collect::<Result<_, _>>()?;
    let rate = download as f64 / fetch(host, address, download, &mut buffer)? / 1e6;
    println!("{first}\n{}\n{}\n{rate}", median(by_address), median(by_name));
    Ok(())
}

/// The milliseconds from before connecting to the last of `length` bytes.
fn fetch(host: &str, to: impl ToSocketAddrs, length: usize, buffer: &mut [u8]) -> io::Result<f64> {
    let start = Instant::now();
    let mut stream = TcpStream::connect(to)?;
    stream.write_all(format!("GET /{length} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())?;
    for got in (0..length).step_by(BLOCK) {
        stream.read_exact(&mut buffer[..BLOCK.min(length - got)])?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e3)
}
