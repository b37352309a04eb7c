//! Starting a call's tool, and attending to it until it ends.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};

use super::approve::Deletes;
use super::context::Call;
use super::output::{Outputs, Sink};
use super::prepare::Prepared;
use super::record::Record;
use super::stdin::Stdin;
use super::stream::Streamer;
use crate::policy::Plan;
use crate::protocol::{Reply, SandboxInfo, Violation};
use crate::sandbox::{Command, Control, Event, Job, Outcome, Running, Sandbox, Spec, Work, quota};
use crate::state::Lease;
use crate::supervisor::input::resize;
use crate::supervisor::outbox::STREAM_BACKLOG;
use crate::supervisor::queue::Slot;
use crate::supervisor::refusal::Refusal;
use crate::supervisor::registry::Inbox;
use crate::tools;

/// What a result may hold when `maxOutputSize` is unlimited.
const MAX_KEPT: u64 = 256 << 20;
/// The sandbox keeps the time limit. If it is this late, it hangs on a file system, and is stopped from here.
const LATE: Duration = Duration::from_millis(250);
/// How long a tool that has been killed is waited for.
const KILL_TIME: Duration = Duration::from_secs(3);
/// A stream whose client has read nothing for this long gives its slot to a call that waits.
const STALL: Duration = Duration::from_secs(5);

/// A tool that has ended.
pub struct Ended {
    pub plan: Arc<Plan>,
    pub builtin: bool,
    pub outcome: Outcome,
    /// Empty if they were streamed.
    pub outputs: [Vec<u8>; 2],
    pub truncated: bool,
    pub cancelled: Option<String>,
    /// The question about deletes that nobody could be asked.
    pub retry_id: Option<String>,
    pub sandbox: SandboxInfo,
}

impl Ended {
    pub fn size(&self) -> usize {
        self.outputs.iter().map(Vec::len).sum()
    }

    /// Adds a quota that the supervisor, not the sandbox, enforces.
    pub fn stopped_by(&mut self, violation: Violation) {
        if !self.outcome.violations.iter().any(|seen| seen.rule == violation.rule) {
            self.outcome.violations.push(violation.clone());
        }
        self.outcome.stopped_by.get_or_insert(violation);
    }
}

/// What became of a tool, apart from its output.
struct Attended {
    /// None if it was killed and did not end.
    outcome: Option<Outcome>,
    cancelled: Option<String>,
    fault: Option<String>,
}

/// A running tool's ends, and what it may pass through them.
struct Tool<'a> {
    stdin: Stdin,
    first_input: Vec<u8>,
    outputs: Outputs<'a>,
    too_much_output: Violation,
    events: UnboundedReceiver<Event>,
    control: Box<dyn Control>,
    time_limit: Option<Duration>,
}

pub async fn exec(
    record: &Record<'_>,
    prepared: Prepared,
    mut deletes: Deletes<'_>,
    slot: &mut Slot<'_>,
    inbox: Inbox,
) -> Result<Ended, Refusal> {
    let (call, Prepared { job, spec, command, lease, stdin: first_input }) =
        (record.call, prepared);
    let (plan, builtin, terminal) = (job.plan.clone(), job.work == Work::Builtin, job.terminal);
    let (sandbox, running) = call.unless_cancelled(start(call, &job, spec, &command)).await?;
    let Running { stdin, stdout, stderr, events, control, ran_as_owner, mut warnings } = running;
    let started = Instant::now();

    let unwatched = |error| Refusal::unavailable(format!("cannot watch the tool: {error}"));
    let (limit, hint) = output_limit(call, &plan, builtin);
    let sink = match call.request.stream && !builtin {
        true => Sink::Stream(Box::new(Streamer::new(record))),
        false => Sink::Keep(Default::default()),
    };
    let mut tool = Tool {
        stdin: Stdin::new(stdin, terminal.is_some()).map_err(unwatched)?,
        first_input,
        outputs: Outputs::new(stdout, stderr, sink, limit).map_err(unwatched)?,
        too_much_output: quota::output(limit, hint),
        events,
        control,
        time_limit: plan.quotas.time,
    };
    let attended = attend(record, &mut tool, &lease, &mut deletes, slot, inbox).await?;
    let mut outcome = attended.outcome.unwrap_or_else(|| {
        let warning = "the tool was killed, but a file system that does not answer holds up its end; \
                       usage and hosts are incomplete";
        warnings.push(warning.into());
        tool.control.abandon(started.elapsed())
    });
    sandbox.destroy();
    outcome.fault = attended.fault.or(outcome.fault);
    let (outputs, truncated) = tool.outputs.finish().await;
    let mut ended = Ended {
        plan,
        builtin,
        outcome,
        outputs,
        truncated,
        cancelled: attended.cancelled,
        retry_id: deletes.retry_id,
        sandbox: SandboxInfo { ran_as_owner, warnings, ..SandboxInfo::default() },
    };
    // The tool may have ended before it could be stopped.
    if truncated {
        ended.stopped_by(tool.too_much_output);
    }
    match lease.finish().await {
        Ok(None) => {}
        Ok(Some(violation)) => ended.stopped_by(violation),
        // The tool is gone, so there is nothing left to stop.
        Err(error) => {
            ended.sandbox.warnings.push(format!("the disk quota was not checked: {error}"))
        }
    }
    Ok(ended)
}

/// Creates the call's sandbox, and executes its command there.
async fn start(
    call: &Call,
    job: &Job,
    spec: Option<Arc<Spec>>,
    command: &Command,
) -> Result<(Sandbox, Running), Refusal> {
    if let Some(spec) = spec {
        let sandboxes = call.supervisor.sandboxes.as_ref().map_err(Refusal::unavailable)?;
        return Ok(sandboxes.create_and_exec(&spec, command).await?);
    }
    let mut sandbox = Sandbox::unconfined(job, &call.client.caller).await?;
    let mut running = sandbox.exec(command)?;
    if call.supervisor.bounded {
        let warning = "the supervisor started with no agent in mode off, so root and setuid programs get only its \
                       own capabilities; restart it to give them all";
        running.warnings.push(warning.into());
    }
    Ok((sandbox, running))
}

/// The limit, and what would let more through.
fn output_limit(call: &Call, plan: &Plan, builtin: bool) -> (u64, &'static str) {
    match plan.quotas.output {
        _ if builtin => (tools::Request::MAX_REPLY as u64, "ask for less with `limit`"),
        Some(limit) => (limit, "print less, write to a file, or raise resources.maxOutputSize"),
        None if call.request.stream => (u64::MAX, ""),
        None => (MAX_KEPT, "a result holds no more than this; make the call with stream: true"),
    }
}

async fn attend(
    record: &Record<'_>,
    tool: &mut Tool<'_>,
    lease: &Lease,
    deletes: &mut Deletes<'_>,
    slot: &mut Slot<'_>,
    mut inbox: Inbox,
) -> Result<Attended, Refusal> {
    let (call, control, outputs) = (record.call, &*tool.control, &mut tool.outputs);
    let mut feed =
        pin!(tool.stdin.feed(&tool.first_input, &mut inbox.input, record, |n| ack(call, n)));
    let mut follow = pin!(follow(&mut tool.events, control, deletes, tool.time_limit));
    let (mut overrun, mut stalled) = (pin!(lease.overrun()), pin!(stalled(call, slot)));
    let mut attended = Attended { outcome: None, cancelled: None, fault: None };
    let (mut fed, mut killed) = (false, None);
    loop {
        let running = killed.is_none();
        let cause = tokio::select! {
            biased;
            outcome = &mut follow => return Ok(Attended { outcome: outcome?, ..attended }),
            () = at(killed.map(|killed| killed + KILL_TIME)) => return Ok(attended),
            message = call.handle.cancelled(), if running => {
                attended.cancelled = Some(message);
                None
            }
            overrun = &mut overrun, if running => {
                overrun.map_err(|error| attended.fault = Some(format!("{error}; call again"))).ok()
            }
            () = &mut stalled, if running => {
                call.handle.cancel("its client had stopped reading, and another call needed its slot");
                attended.cancelled = Some(call.handle.cancelled().await);
                None
            }
            Some(signal) = inbox.signals.recv() => {
                control.signal(signal);
                continue;
            }
            Ok(()) = inbox.size.changed() => {
                if let (Some(master), Some(size)) = (outputs.stdout(), *inbox.size.borrow()) {
                    resize(master, size);
                }
                continue;
            }
            all = &mut feed, if !fed => {
                fed = true;
                all.unwrap_or_else(|error| call.handle.cancel(&error.to_string()));
                continue;
            }
            () = outputs.until_limit(), if running => Some(tool.too_much_output.clone()),
        };
        control.stop(cause);
        killed = Some(Instant::now());
    }
}

/// Answers the tool's question about deletes, and gives its outcome. None if it is out of time and will not end.
async fn follow(
    events: &mut UnboundedReceiver<Event>,
    control: &dyn Control,
    deletes: &mut Deletes<'_>,
    limit: Option<Duration>,
) -> Result<Option<Outcome>, Refusal> {
    let mut late = limit.and_then(|limit| Instant::now().checked_add(limit.saturating_add(LATE)));
    let (mut next, mut killed) = (None, false);
    loop {
        let event = match next.take() {
            Some(event) => event,
            None => tokio::select! {
                biased;
                event = events.recv() => event,
                () = at(late) => {
                    if std::mem::replace(&mut killed, true) {
                        return Ok(None);
                    }
                    control.stop(limit.map(quota::time));
                    late = Some(Instant::now() + KILL_TIME);
                    continue;
                }
            },
        };
        let path = match event {
            Some(Event::ConfirmDelete(path)) => path,
            Some(Event::Finished(outcome)) => return Ok(Some(outcome)),
            None => return Err(Refusal::unavailable("the sandbox ended without a report")),
        };
        let asked = Instant::now();
        tokio::select! {
            event = events.recv() => next = Some(event),
            answer = deletes.confirm(&path) => control.confirm_delete(answer),
        }
        late = late.and_then(|late| late.checked_add(asked.elapsed()));
    }
}

/// Ends when the call streams to a client that does not read, and should free its slot.
async fn stalled(call: &Call, slot: &mut Slot<'_>) {
    let outbox = &call.client.outbox;
    if !call.request.stream {
        return std::future::pending().await;
    }
    while outbox.has_room(STREAM_BACKLOG) || outbox.unread_for() < STALL || !slot.give_way() {
        sleep(STALL.saturating_sub(outbox.unread_for()).max(LATE)).await;
    }
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

fn ack(call: &Call, bytes: usize) {
    if call.request.input_acks {
        let (tool_call_id, bytes) = (call.handle.tool_call_id.clone(), bytes as u64);
        call.client.outbox.send(&Reply::ToolInputAck { tool_call_id, bytes });
    }
}
