//! The stub resolver, which gives each name a synthetic address.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::task::{Context, Waker};

use tokio::net::UdpSocket;
use tokio::task::JoinSet;

use super::names::REPORTS;
use super::state::CallState;
use crate::egress::dns::{Answer, Query};
use crate::egress::wire::Event;
use crate::egress::{limits, synthetic};
use crate::policy::network::Name;
use crate::policy::plan;

/// Queries being answered at once. More wait in the socket, and past its size are dropped.
const QUERIES: usize = 256;

/// Returns once the tool is gone.
pub async fn answer_queries(call: Arc<CallState>, socket: UdpSocket) {
    let socket = Arc::new(socket);
    let mut answering = JoinSet::new();
    let mut packet = [0; 1500];
    loop {
        let (length, from) = tokio::select! {
            biased;
            () = call.ended() => return,
            Some(_) = answering.join_next() => continue,
            Ok(received) = socket.recv_from(&mut packet), if answering.len() < QUERIES => received,
        };
        let Some(query) = Query::read(&packet[..length]) else { continue };
        let (call, socket) = (call.clone(), socket.clone());
        let mut reply = Box::pin(async move {
            let answer = match query.name() {
                Some(name) => answer(&call, name).await,
                None => Answer::NoSuchName,
            };
            socket.send_to(&query.reply(answer)?, from).await.ok()
        });
        // Most answers are at hand, and a task for one would wake another thread.
        if reply.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            answering.spawn(reply);
        }
    }
}

/// A denied name gets an address too, with no lookup, so that its refusal can name the port.
async fn answer(call: &CallState, name: Name) -> Answer {
    if call.plan.pin(&name).is_none() && (name.is_localhost() || name.as_str() == plan::USER) {
        return Answer::Address(Ipv4Addr::LOCALHOST);
    }
    let Some(index) = index_of(call, &name).await else { return Answer::NoSuchName };
    if call.plan.may_resolve(&name)
        && let Err(answer) = call.names.addresses(&call.plan, &name).await
        && !call.plan.has_proxy()
    {
        return answer;
    }
    Answer::Address(synthetic::address(index))
}

/// Gives a name its place in the call's table, if it has none.
pub async fn index_of(call: &CallState, name: &Name) -> Option<usize> {
    let mut table = call.names.table.lock().await;
    if let Some(index) = table.find(name) {
        return Some(index);
    }
    if table.entries.len() == limits::NAMES {
        table.overflows += 1;
        if table.overflows <= REPORTS {
            call.refuse(limits::exceeded("resolve", name, limits::NAMES, "names").violation())
                .await;
        }
        return None;
    }
    // Sent under the lock, so that the supervisor's list has the same order.
    call.send(Event::Named(name.clone())).await;
    Some(table.add(name.clone(), false))
}
