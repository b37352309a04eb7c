//! A tool's connections to one destination.

use std::io::{self, ErrorKind::WouldBlock};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::net::{SocketFlags, accept_with};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::dial::{Dialling, dial_now};
use super::http;
use super::pump::{self, Broken, Flow};
use super::route::Route;
use super::state::CallState;
use crate::decide::network::connect;
use crate::denial::{NetworkDenial, OpeningReason};
use crate::egress::inspect::{Inspector, Unreadable};
use crate::egress::{limits, synthetic};
use crate::policy::network::{Destination, Host, NetworkPlan, WEB_PORTS};
use crate::wire::Violation;

/// Relays each connection that `listener` gets, the first of them to `first`. It returns once the tool is gone and
/// what it sent has been passed on.
pub async fn accept(
    call: Arc<CallState>,
    listener: AsyncFd<OwnedFd>,
    route: Arc<Route>,
    first: Dialling,
) {
    let mut first = Some(first);
    let mut relays = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(_) = relays.join_next() => continue,
            // A tool may connect, write and exit before its connection is accepted.
            () = call.ended() => match take(listener.get_ref()) {
                Err(error) if error.kind() == WouldBlock => break,
                accepted => accepted,
            },
            accepted = listener.async_io(Interest::READABLE, take) => accepted,
        };
        let Ok(tool) = accepted else {
            tokio::time::sleep(limits::BACK_OFF).await;
            continue;
        };
        let Ok(place) = call.connections.clone().try_acquire_owned() else {
            call.refuse(
                limits::exceeded("connect", &route.to, limits::CONNECTIONS, "open connections")
                    .violation(),
            )
            .await;
            continue;
        };
        let dialling = first.take().unwrap_or_else(|| dial_now(route.clone()));
        let (call, route) = (call.clone(), route.clone());
        relays.spawn(async move {
            let _place = place;
            let Ok(server) = dialling.await else { return };
            if call.plan.brokered.opens(&route.to) {
                // Its state is large, and every connection's task would have to hold it.
                Box::pin(http::serve(&call, &route.to, tool, server)).await;
            } else if pump::prepare(&server).is_ok() {
                relay(&call, &route.to, &tool, &server).await.ok();
            }
        });
    }
    while relays.join_next().await.is_some() {}
}

pub fn take(listener: &OwnedFd) -> io::Result<TcpStream> {
    let socket = accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    let stream = TcpStream::from_std(socket.into())?;
    pump::prepare(&stream)?;
    Ok(stream)
}

/// Runs both directions. A reset from either side ends both; a side that only stops taking bytes may still be sending.
async fn relay(
    call: &CallState,
    to: &Destination,
    tool: &TcpStream,
    server: &TcpStream,
) -> Result<(), Broken> {
    let counters = call.traffic.counters(to);
    counters.connections.fetch_add(1, Relaxed);
    let tolerate_sink = |ended| if ended == Err(Broken::Sink) { Ok(()) } else { ended };
    let up = async {
        let flow = Flow { source: tool, sink: server, count: &counters.sent };
        tolerate_sink(if WEB_PORTS.contains(&to.port) || call.plan.may_have_rules_on(to.port) {
            inspect(call, to, &flow).await
        } else {
            flow.run().await
        })
    };
    let down = async {
        tolerate_sink(Flow { source: server, sink: tool, count: &counters.received }.run().await)
    };
    tokio::pin!(up, down);
    tokio::select! {
        sent = &mut up => {
            sent?;
            tokio::select! {
                received = down => received,
                () = call.ended() => Ok(()),
            }
        }
        received = &mut down => {
            received?;
            up.await
        }
    }
}

/// Runs a flow to a port of web servers, where the tool may ask the server for a host other than `to`.
async fn inspect(call: &CallState, to: &Destination, flow: &Flow<'_>) -> Result<(), Broken> {
    let mut inspector = Inspector::default();
    while !inspector.is_done() {
        let bytes = flow.read().await?;
        if bytes.is_empty() {
            return flow.end();
        }
        let checked =
            inspector.push(&bytes).map_err(|why| unreadable(to, why)).and_then(|cleared| {
                cleared
                    .hosts
                    .iter()
                    .find_map(|host| refuse_host(&call.plan, to, host))
                    .map_or(Ok(cleared.bytes), Err)
            });
        match checked {
            Ok(cleared) => flow.write(&cleared).await?,
            Err(violation) => {
                call.refuse(violation).await;
                return Err(Broken::Source);
            }
        }
    }
    drop(inspector);
    flow.run().await
}

/// Why the server at `to` may not be asked for `asked`.
fn refuse_host(plan: &NetworkPlan, to: &Destination, asked: &str) -> Option<Violation> {
    let Ok(Destination { host, .. }) = Destination::parse(asked, to.port) else {
        let denial = NetworkDenial::AskedForNonsense { asked: asked.into(), on: to.clone() };
        return Some(denial.violation());
    };
    let same = match (&host, &to.host) {
        (Host::Address(address), _) if synthetic::index(*address).is_some() => true,
        (Host::Name(name), Host::Address(address)) => name.is_localhost() && address.is_loopback(),
        (asked, dialled) => asked == dialled,
    };
    if same {
        return None;
    }
    let asked = Destination { host, port: to.port };
    if plan.brokered.is_ruled(&asked) {
        return Some(OpeningReason::PassesBy(asked).violation(to));
    }
    let denial = *connect(plan, &asked).err()?;
    Some(NetworkDenial::AskedFor { denial, on: to.clone() }.violation())
}

fn unreadable(to: &Destination, why: Unreadable) -> Violation {
    NetworkDenial::Unreadable { to: to.clone(), why: why.to_string() }.violation()
}
