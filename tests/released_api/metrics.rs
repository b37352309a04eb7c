use std::fmt::Debug;
use std::io;
use std::time::Duration;

use paddock::mask::Detectors;
use paddock::metrics::{Answered, BURST_SIZE, BURST_WINDOW, Load, Metrics};
use paddock::protocol::{Tool, ToolResult};
use tokio::net::TcpListener;

use crate::check::{AutoTraits, implements, of, sendable};

const _: usize = BURST_SIZE;
const _: Duration = BURST_WINDOW;

async fn call_bind(port: u16) -> io::Result<TcpListener> {
    sendable(paddock::metrics::bind(port)).await
}

async fn call_serve(listener: TcpListener, render: impl Fn() -> String + Send + Sync + 'static) {
    sendable(paddock::metrics::serve(listener, render)).await
}

fn metrics_type() {
    let _: fn(&Metrics, Answered<'_>) = Metrics::call;
    let _: fn(&Metrics) = Metrics::audit_failure;
    implements!(Metrics: Send + Sync + Unpin + Default);
}

fn metrics_render<'a>(
    this: &Metrics,
    load: Load,
    agents: impl IntoIterator<Item = &'a str>,
) -> String {
    Metrics::render(this, load, agents)
}

fn answered_type<'a>(value: Answered<'a>) {
    let Answered { uid, agent, tool, session, detectors, result, elapsed } = &value;
    of(uid).is::<u32>();
    of(agent).is::<Option<&'a str>>();
    of(tool).is::<Option<Tool>>();
    of(session).is::<Option<&'a str>>();
    of(detectors).is::<&'a Detectors>();
    of(result).is::<&'a ToolResult>();
    of(elapsed).is::<Duration>();
    implements!(Answered<'static>: AutoTraits);
}

fn load_type(value: Load) {
    let Load { running, queued, pending_approvals } = &value;
    of(running).is::<u64>();
    of(queued).is::<u64>();
    of(pending_approvals).is::<u64>();
    implements!(Load: AutoTraits + Clone + Copy + Debug + Default);
}
