//! The messages that belong to no call of their connection, each answered by one line.

use super::Supervisor;
use super::approvals::Approver;
use super::calls::Phase;
use super::connection::Connection;
use super::record::Masking;
use super::refusal::Refusal;
use crate::metrics::Load;
use crate::policy::Policy;
use crate::protocol::{
    ErrorCode, FullStatus, MAX_ID, MaskText, OfferedTool, Reply, Request, Scope, Status,
    StatusLine, Tool, VERSION, abridged,
};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub fn answer(
    supervisor: &Supervisor,
    connection: &Connection,
    query: Request,
) -> Result<Reply, Refusal> {
    let uid = connection.caller.uid;
    Ok(match query {
        Request::Version {} => Reply::Version { protocol: VERSION, paddock: RELEASE.into() },
        Request::Ps {} => {
            let calls = supervisor.calls.seen_by(uid);
            Reply::Ps { calls: calls.iter().filter_map(|call| call.describe()).collect() }
        }
        Request::Cancel { id } => cancel(supervisor, uid, id)?,
        Request::Approvals {} => {
            Reply::Approvals { pending: supervisor.approvals.list(&supervisor.policy(), uid) }
        }
        Request::ApprovalResponse { approval_id, approved, approver } => {
            let by = Approver { uid, name: approver.filter(|name| !name.trim().is_empty()) };
            if by.name.as_ref().is_some_and(|name| name.len() > MAX_ID) {
                return Err(Refusal::invalid(format!("`approver` has over {MAX_ID} bytes")));
            }
            let (policy, approvals) = (supervisor.policy(), &supervisor.approvals);
            let answered = approvals.answer(&policy, &approval_id, approved, by, connection.id);
            let remaining = answered.map_err(Refusal::Failure)?;
            Reply::ApprovalResult { approval_id, approved, remaining }
        }
        Request::Tools(scope) => tools(supervisor, uid, &scope)?,
        Request::Mask(MaskText { text, scope }) => {
            Reply::Masked { text: masking(supervisor, uid, &scope)?.masker.mask_text(&text) }
        }
        Request::Unmask(MaskText { text, scope }) => {
            Reply::Unmasked { text: masking(supervisor, uid, &scope)?.masker.unmask_text(&text)? }
        }
        Request::Metrics {} => {
            check_sees_all(&supervisor.policy(), uid)?;
            Reply::Metrics { text: metrics(supervisor) }
        }
        Request::Status {} => unreachable!("the connection sends its `status_line`"),
        Request::ToolCall(_)
        | Request::ToolInput { .. }
        | Request::ToolSignal { .. }
        | Request::ToolResize { .. }
        | Request::ToolCancel { .. } => unreachable!("the connection handles its calls' lines"),
    })
}

/// The answer to `status`, with the policy's warnings.
pub fn status_line(supervisor: &Supervisor, uid: u32) -> Vec<u8> {
    let warnings = supervisor.policy().warnings_for(uid);
    let reply = StatusLine::Status(FullStatus { status: status(supervisor, uid), warnings });
    let mut line = serde_json::to_vec(&reply).expect("replies have only text keys");
    line.push(b'\n');
    line
}

/// The counts are of what `uid` may see.
fn status(supervisor: &Supervisor, uid: u32) -> Status {
    let (policy, calls) = (supervisor.policy(), supervisor.calls.seen_by(uid));
    let count =
        |phases: &[Phase]| calls.iter().filter(|call| phases.contains(&call.phase())).count();
    Status {
        version: RELEASE.into(),
        protocol: VERSION,
        uptime_ms: supervisor.started.elapsed().as_millis() as u64,
        policy_digest: policy.digest.clone(),
        running: count(&[Phase::Running, Phase::Paused]) as u64,
        queued: count(&[Phase::Queued]) as u64,
        max_concurrent: policy.settings.supervisor.max_concurrent as u64,
        pending_approvals: supervisor.approvals.count(&policy, uid) as u64,
    }
}

/// The Prometheus text.
pub fn metrics(supervisor: &Supervisor) -> String {
    let Status { running, queued, pending_approvals, .. } = status(supervisor, 0);
    let policy = supervisor.policy();
    let agents = policy.agents().iter().map(|agent| agent.id.as_str());
    supervisor.metrics.render(Load { running, queued, pending_approvals }, agents)
}

fn check_sees_all(policy: &Policy, uid: u32) -> Result<(), Refusal> {
    if policy.agents().iter().all(|agent| policy.is_listed(uid, &agent.id)) {
        return Ok(());
    }
    let message = "Request refused: metrics are for root, and for clients listed for every agent";
    Err(Refusal::new(ErrorCode::SandboxViolation, message))
}

fn masking(supervisor: &Supervisor, uid: u32, scope: &Scope) -> Result<Masking, Refusal> {
    Masking::of(supervisor, &supervisor.policy().route(uid, scope)?)
}

fn cancel(supervisor: &Supervisor, uid: u32, id: String) -> Result<Reply, Refusal> {
    let mut calls = supervisor.calls.seen_by(uid);
    let by_own_id = calls.iter().any(|call| call.id == id);
    calls.retain(|call| id == *if by_own_id { &call.id } else { &call.tool_call_id });
    let shown = abridged(&id, 64);
    match &calls[..] {
        [call] => call.cancel(&format!("user {uid} asked")),
        [] => {
            return Err(Refusal::invalid(format!("no call has the id {shown}; see `paddock ps`")));
        }
        _ => {
            let remedy = "use the id that `paddock ps` shows";
            return Err(Refusal::invalid(format!("several calls are named {shown}; {remedy}")));
        }
    }
    Ok(Reply::Cancelled { id })
}

fn tools(supervisor: &Supervisor, uid: u32, scope: &Scope) -> Result<Reply, Refusal> {
    let route = supervisor.policy().route(uid, scope)?;
    let offer = |&name| Some(OfferedTool { name, approvals: route.gate(name).ok()?.approvals });
    Ok(Reply::Tools {
        agent_id: route.agent.id.clone(),
        tools: Tool::ALL.iter().filter_map(offer).collect(),
        workspace: route.agent.workspace.as_ref().map(|path| path.to_string_lossy().into_owned()),
    })
}
