//! The relay beside a direct loopback connection. Run it as root: `cargo bench --bench network`.
//!
//! It makes a network namespace and serves port 80 there. The same client, which is this program, runs in turn
//! outside and inside a sandbox.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sched::{CloneFlags, unshare};

type Outcome<T> = Result<T, Box<dyn Error>>;

const POLICY: &str = r#"{ security: { sandbox: {
    filesystem: { readOnlyPaths: ["PROGRAM"] },
    network: { hosts: { "bench.test": "127.0.0.1" } },
} } }"#;
const ROUNDS: usize = 5;
const CONNECTIONS: usize = 1000;
const BLOCK: usize = 1 << 20;
const DOWNLOAD: usize = 2048 * BLOCK;
/// What the client prints, in order.
const ROWS: [&str; 4] = [
    "A call's first connection, ms",
    "New connection, ms",
    "Lookup and new connection, ms",
    "Download, GB/s",
];

fn main() -> Outcome<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, host] if mode == "client" => client(host),
        _ => compare(),
    }
}

fn compare() -> Outcome<()> {
    unshare(CloneFlags::CLONE_NEWNET)
        .map_err(|errno| format!("cannot make a namespace ({errno}); run as root"))?;
    output(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let listener = TcpListener::bind("127.0.0.1:80")?;
    std::thread::spawn(move || serve(&listener));

    let folder = tempfile::tempdir_in("/var/tmp")?;
    let at = |name: &str| folder.path().join(name);
    std::fs::copy(std::env::current_exe()?, at("client"))?;
    std::fs::write(at("policy.json5"), POLICY.replace("PROGRAM", &at("client").to_string_lossy()))?;
    std::fs::create_dir(at("workspace"))?;
    let mut direct = Command::new(at("client"));
    direct.args(["client", "127.0.0.1"]);
    let mut relayed = Command::new(env!("CARGO_BIN_EXE_paddock"));
    relayed.args(["run", "--config"]).arg(at("policy.json5")).arg("--").arg(at("client"));
    relayed
        .args(["client", "bench.test"])
        .current_dir(at("workspace"))
        .env("PADDOCK_PRIVATE_DIR", at("state"));

    let mut figures: [[Vec<f64>; 2]; ROWS.len()] = Default::default();
    for _ in 0..ROUNDS {
        for (side, command) in [&mut direct, &mut relayed].into_iter().enumerate() {
            for (row, line) in figures.iter_mut().zip(output(command)?.lines()) {
                row[side].push(line.parse()?);
            }
        }
    }
    println!(
        "| Median of {ROUNDS} rounds | Direct | In a sandbox | Difference | Ratio |\n| --- | --- | --- | --- | --- |"
    );
    for (name, sides) in ROWS.iter().zip(figures) {
        let [direct, relayed] = sides.map(median);
        println!(
            "| {name} | {direct:.3} | {relayed:.3} | {:+.3} | {:.2} |",
            relayed - direct,
            relayed / direct
        );
    }
    Ok(())
}

fn output(command: &mut Command) -> Outcome<String> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} ended with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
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

fn client(host: &str) -> Outcome<()> {
    let mut buffer = vec![0; BLOCK];
    let first = fetch(host, (host, 80), 1, &mut buffer)?;
    let address = (host, 80).to_socket_addrs()?.next().ok_or("no address")?;
    let by_address =
        (0..CONNECTIONS).map(|_| fetch(host, address, 1, &mut buffer)).collect::<Result<_, _>>()?;
    let by_name = (0..CONNECTIONS)
        .map(|_| fetch(host, (host, 80), 1, &mut buffer))
        .collect::<Result<_, _>>()?;
    let rate = DOWNLOAD as f64 / fetch(host, address, DOWNLOAD, &mut buffer)? / 1e6;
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

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
