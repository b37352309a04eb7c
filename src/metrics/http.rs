//! The loopback port that Prometheus scrapes.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const MAX_HEAD: usize = 8 << 10;
const MAX_CONNECTIONS: usize = 16;
const DEADLINE: Duration = Duration::from_secs(5);

/// Opens the port, on loopback only.
pub async fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
}

/// Answers `GET /metrics` with what `render` gives, until dropped.
///
/// Any local user can connect, so connections are few and short: they cannot use up the supervisor's descriptors.
pub async fn serve(listener: TcpListener, render: impl Fn() -> String + Send + Sync + 'static) {
    let render = Arc::new(render);
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => {
                let render = Arc::clone(&render);
                connections.spawn(tokio::time::timeout(DEADLINE, answer(stream, move || render())));
            }
            Err(error) => {
                tracing::warn!("cannot accept on the metrics port: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn answer(mut stream: TcpStream, render: impl Fn() -> String) -> io::Result<()> {
    let mut head = Vec::with_capacity(1024);
    let refusal = loop {
        if stream.read_buf(&mut head).await? == 0 {
            return Ok(());
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head) {
            Ok(httparse::Status::Partial) if head.len() < MAX_HEAD => {}
            Ok(httparse::Status::Complete(_)) => break refusal(&request),
            _ => break Some("400 Bad Request"),
        }
    };
    let (status, kind, body) = match refusal {
        None => ("200 OK", "text/plain; version=0.0.4", render()),
        Some(status) => (status, "text/plain", "Paddock answers GET /metrics\n".to_owned()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(response.as_bytes()).await
}

fn refusal(request: &httparse::Request) -> Option<&'static str> {
    match (request.method, request.path.and_then(|target| target.split('?').next())) {
        (Some("GET"), Some("/metrics")) => None,
        (Some("GET"), _) => Some("404 Not Found"),
        _ => Some("405 Method Not Allowed"),
    }
}
