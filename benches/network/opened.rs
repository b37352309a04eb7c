//! TLS to a host that has a credential and request rules. Each request is judged, swapped and recorded, and each
//! response is searched for the secret.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::measure::{self, Comparison, Outcome, SCALE, median};

const SECRETS: &str = r#"secrets: { token: { file: "FOLDER/secret" } },"#;
const NETWORK: &str = r#"
    credentials: [{ secret: "token", hosts: ["bench.test"], env: "TOKEN" }],
    requests: [{ host: "bench.test", allow: ["POST /**"], deny: ["* /user/keys/**"] }],
    trustedCertificates: ["FOLDER/server.pem"],
"#;
const REQUESTS: usize = 100 * SCALE;
const CONNECTIONS: usize = 10 * SCALE;
const BLOCK: usize = 1 << 20;
const TRANSFER: usize = 50 * SCALE * BLOCK;
/// What the client prints, in order.
const ROWS: [&str; 4] = [
    "TLS with a credential: new connection and request, ms",
    "TLS with a credential: request on a kept connection, ms",
    "TLS with a credential: download, GB/s",
    "TLS with a credential: upload, GB/s",
];

pub fn compare() -> Outcome<()> {
    let made = rcgen::generate_simple_self_signed(["bench.test".to_owned()])?;
    let (folder, text) =
        (tempfile::tempdir_in("/var/tmp")?, BASE64_STANDARD.encode(made.cert.der()));
    let pem = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
    std::fs::write(folder.path().join("server.pem"), pem)?;
    let config =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.into()], made.signing_key.into())?;
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:443")?);
    std::thread::spawn(move || {
        let block = random_block();
        // A connection ends with an error when its client leaves.
        listener.incoming().flatten().for_each(|stream| drop(serve(&config, stream, &block)));
    });
    std::fs::write(folder.path().join("secret"), "made-up-for-a-benchmark-0123456789abcdef")?;
    let comparison =
        Comparison { mode: "opened", rows: &ROWS, top: SECRETS, network: NETWORK, baseline: None };
    measure::compare(folder.path(), comparison)
}

#[allow(deprecated, reason = "it is the provider that Paddock uses")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Searching it for a secret costs what searching a real download does.
fn random_block() -> Vec<u8> {
    let mut block = vec![0; BLOCK];
    provider().secure_random.fill(&mut block).expect("random bytes");
    block
}

/// Reads the body of `POST /N`, and answers with N bytes.
fn serve(config: &Arc<ServerConfig>, stream: TcpStream, block: &[u8]) -> Outcome<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::with_capacity(
        BLOCK,
        StreamOwned::new(ServerConnection::new(config.clone())?, stream),
    );
    loop {
        let wanted = receive(&mut stream)?.split(['/', ' ']).nth(2).unwrap_or_default().parse()?;
        send(stream.get_mut(), "HTTP/1.1 200 OK", wanted, block)?;
    }
}

pub fn client(host: &str) -> Outcome<()> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(std::env::var("NODE_EXTRA_CA_CERTS")?)?.flatten(),
    );
    let config =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = config.with_root_certificates(roots).with_no_client_auth();
    config.resumption = rustls::client::Resumption::disabled();
    let (config, block, token) = (Arc::new(config), random_block(), std::env::var("TOKEN")?);
    let connect = || -> Outcome<_> {
        let stream = TcpStream::connect((host, 443))?;
        stream.set_nodelay(true)?;
        let connection = ClientConnection::new(config.clone(), "bench.test".try_into()?)?;
        Ok(BufReader::with_capacity(BLOCK, StreamOwned::new(connection, stream)))
    };
    let post = |stream: &mut BufReader<StreamOwned<ClientConnection, TcpStream>>,
                up: usize,
                down: usize|
     -> Outcome<()> {
        let head =
            format!("POST /{down} HTTP/1.1\r\nHost: bench.test\r\nAuthorization: Bearer {token}");
        send(stream.get_mut(), &head, up, &block)?;
        let status = receive(stream)?;
        if status.contains(" 200 ") { Ok(()) } else { Err(status.into()) }
    };
    let new =
        (0..CONNECTIONS).map(|_| timed(|| post(&mut connect()?, 1, 1))).collect::<Outcome<_>>()?;
    let mut stream = connect()?;
    let kept = (0..REQUESTS).map(|_| timed(|| post(&mut stream, 1, 1))).collect::<Outcome<_>>()?;
    let mut rate =
        |up, down| timed(|| post(&mut stream, up, down)).map(|time| TRANSFER as f64 / time / 1e6);
    println!("{}\n{}\n{}\n{}", median(new), median(kept), rate(1, TRANSFER)?, rate(TRANSFER, 1)?);
    Ok(())
}

/// In milliseconds.
fn timed(work: impl FnOnce() -> Outcome<()>) -> Outcome<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64() * 1e3)
}

fn send(stream: &mut impl Write, head: &str, length: usize, block: &[u8]) -> io::Result<()> {
    let head = format!("{head}\r\nContent-Length: {length}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), &block[..length.min(1)]].concat())?;
    (1..length)
        .step_by(BLOCK)
        .try_for_each(|sent| stream.write_all(&block[..BLOCK.min(length - sent)]))?;
    stream.flush()
}

/// Reads a message, and gives its first line.
fn receive(stream: &mut BufReader<impl Read>) -> Outcome<String> {
    let lines = stream.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let mut head = lines.collect::<io::Result<Vec<_>>>()?;
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut left: usize = length.ok_or("the connection has ended")?;
    while left > 0 {
        let count = stream.fill_buf()?.len().min(left);
        left = left.checked_sub(count).filter(|_| count > 0).ok_or("the body has been cut")?;
        stream.consume(count);
    }
    Ok(head.swap_remove(0))
}
