//! Connecting from outside the sandbox, directly or through a proxy.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::errno::Errno;
use rustix::net::sockopt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::route::{Route, Way};
use crate::egress::limits;
use crate::policy::network::{Destination, Proxy};

/// How long one address has before the next is tried beside it (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);
/// A tool's own keep-alive probes end at the relay, so the relay sends some.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// A connection on its way.
pub type Dialling = Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>>;

/// Like [`dial`], and the server hears of it before any task has to run.
pub fn dial_now(route: Arc<Route>) -> Dialling {
    let mut dialling = dial(route);
    match dialling.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => Box::pin(std::future::ready(outcome)),
        Poll::Pending => dialling,
    }
}

pub fn dial(route: Arc<Route>) -> Dialling {
    let connect = async move {
        let stream = match &route.way {
            Way::Direct(addresses) => first_to_answer(addresses).await?,
            Way::Proxy(proxy, to) => {
                tunnel(proxy, to).await.inspect_err(|error| log_failure(proxy, to, error))?
            }
        };
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
        Ok(stream)
    };
    Box::pin(async {
        timeout(limits::DIAL_TIMEOUT, connect)
            .await
            .unwrap_or_else(|_| Err(Errno::ETIMEDOUT.into()))
    })
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if let [only] = addresses {
        return TcpStream::connect(only).await;
    }
    let mut waiting = interleaved(addresses).into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = Errno::EHOSTUNREACH.into();
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt {
                Some(attempt) => match attempt? {
                    Ok(stream) => return Ok(stream),
                    Err(error) => failure = error,
                },
                None => return Err(failure),
            },
            () = sleep(STAGGER), if waiting.len() > 0 => {}
        }
    }
}

/// The same addresses with the families taking turns, so that a broken one costs a single wait.
fn interleaved(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let mut turns: Vec<_> = (addresses.iter())
        .map(|address| {
            let turn = &mut seen[usize::from(address.is_ipv6())];
            *turn += 1;
            (*turn, *address)
        })
        .collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, address)| address).collect()
}

/// Asks `proxy` for a tunnel to `to`.
async fn tunnel(proxy: &Proxy, to: &Destination) -> io::Result<TcpStream> {
    let addresses: Vec<_> = lookup_host(proxy.server.to_string()).await?.collect();
    let mut stream = first_to_answer(&addresses).await?;
    let authorization = proxy.credentials.as_ref().map_or(String::new(), |credentials| {
        let credentials: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
        format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
    });
    stream
        .write_all(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{authorization}\r\n").as_bytes())
        .await?;

    // A byte at a time, since what follows the head is the server's.
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") && head.len() < limits::HEAD_BYTES
    {
        head.push(stream.read_u8().await?);
    }
    let mut fields = [httparse::EMPTY_HEADER; limits::HEAD_FIELDS];
    let mut response = httparse::Response::new(&mut fields);
    match (response.parse(&head), response.code) {
        (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(stream),
        (Ok(httparse::Status::Complete(_)), Some(status)) => {
            Err(io::Error::other(format!("it answered {status}")))
        }
        _ => Err(io::Error::other("its answer is not HTTP")),
    }
}

/// Tells the operator, at most once a second, since a tool can fail as often as it likes.
fn log_failure(proxy: &Proxy, to: &Destination, error: &io::Error) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if LAST.swap(now, Relaxed) != now {
        let proxy = &proxy.server;
        crate::log::line(format_args!(
            "egress worker: cannot reach {to} through the proxy {proxy}: {error}"
        ));
    }
}
