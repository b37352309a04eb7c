//! Between these types and those of `wire`. The two share their JSON, and `wire` has more.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::ToolCall;
use super::message::{ApprovalRequest, Reply, Request};
use super::result::{CommandOutput, Output, ToolResult};
use super::tools::{Tool, ToolArgs};
use super::violation::{Rule, Violation};
use crate::wire::{self, BadLine};

/// Reads one line, with or without its line ending. Time and memory are linear in its length.
pub fn read_request(line: &[u8]) -> Result<Request, BadLine> {
    recast(&wire::read_request(line)?).map_err(|error| BadLine::new(line, &error.to_string()))
}

fn recast<T: DeserializeOwned>(value: &impl Serialize) -> serde_json::Result<T> {
    serde_json::from_value(serde_json::to_value(value)?)
}

macro_rules! widen {
    ($($type:ident),*) => {$(
        #[doc(hidden)]
        impl From<$type> for wire::$type {
            fn from(value: $type) -> wire::$type {
                recast(&value).expect("`wire` takes all that `protocol` writes")
            }
        }
    )*};
}

widen!(Tool, ToolArgs, Violation, ApprovalRequest);

/// Field by field, since an output can be long.
#[doc(hidden)]
impl From<ToolResult> for wire::ToolResult {
    fn from(result: ToolResult) -> wire::ToolResult {
        let output = result.output.map(|output| match output {
            Output::Fields(fields) => wire::Output::Fields(fields),
            Output::Command(CommandOutput { stdout, stderr, exit_code, signal, truncated }) => {
                wire::Output::Command(wire::CommandOutput {
                    stdout,
                    stderr,
                    exit_code,
                    signal,
                    truncated,
                    omitted_bytes: None,
                })
            }
        });
        wire::ToolResult {
            tool_call_id: result.tool_call_id,
            success: result.success,
            error: result.error,
            output,
            violations: result.violations.into_iter().map(Into::into).collect(),
            hosts: result.hosts,
            usage: result.usage,
            sandbox: result.sandbox,
            ..Default::default()
        }
    }
}

/// Field by field, since a path may have no JSON.
#[doc(hidden)]
impl From<ToolCall> for wire::ToolCall {
    fn from(call: ToolCall) -> wire::ToolCall {
        wire::ToolCall {
            tool_call_id: call.tool_call_id,
            tool: call.tool,
            args: call.args,
            agent_id: call.agent_id,
            workspace: call.workspace,
            default_workspace: call.default_workspace,
            workspace_access: call.workspace_access,
            mounts: call.mounts,
            approval_id: call.approval_id,
            mode: call.mode,
            resources: call.resources,
            session: call.session,
            session_key: call.session_key,
            origin: call.origin,
            stream: call.stream,
            input_acks: call.input_acks,
            approvals: call.approvals,
            ..Default::default()
        }
    }
}

impl Violation {
    /// Under the nearest rule that has a name here.
    pub(crate) fn narrowed(violation: wire::Violation) -> Violation {
        let wire::Violation { rule, operation, target, count, message, hint, .. } = violation;
        let named = Rule::ALL.iter().copied().find(|known| known.name() == rule.name());
        let nearest = match rule {
            wire::Rule::NetworkRequest | wire::Rule::NetworkSshAgent => Rule::NetworkHost,
            _ => Rule::Request,
        };
        Violation { rule: named.unwrap_or(nearest), operation, target, count, message, hint }
    }
}

/// For the errors that hold one.
#[doc(hidden)]
impl From<wire::Violation> for Box<Violation> {
    fn from(violation: wire::Violation) -> Box<Violation> {
        Box::new(Violation::narrowed(violation))
    }
}

impl ToolResult {
    pub(crate) fn narrowed(mut result: wire::ToolResult) -> ToolResult {
        let violations = result.violations.drain(..).map(Violation::narrowed).collect();
        let rest = recast(&result).expect("the fields that `wire` adds are ignored");
        ToolResult { violations, ..rest }
    }
}

impl Reply {
    /// A list leaves out the tools that have no name here. A call or question of one shows as the tool that governs it.
    pub(crate) fn narrowed(mut reply: wire::Reply) -> serde_json::Result<Reply> {
        match reply {
            wire::Reply::ToolResult(result) => {
                return Ok(Reply::ToolResult(ToolResult::narrowed(*result).into()));
            }
            wire::Reply::Tools { ref mut tools, .. } => tools.retain(|tool| is_named(tool.name)),
            wire::Reply::Ps { ref mut calls } => {
                calls.iter_mut().for_each(|call| call.tool = nearest(&call.tool));
            }
            wire::Reply::ApprovalRequest(ref mut question) => narrow_question(question),
            wire::Reply::Approvals { ref mut pending } => {
                pending.iter_mut().for_each(narrow_question);
            }
            _ => {}
        }
        recast(&reply)
    }
}

fn is_named(tool: wire::Tool) -> bool {
    Tool::named(tool.name()).is_some()
}

fn nearest(name: &wire::ToolName) -> wire::ToolName {
    let tool = name.kind();
    wire::ToolName::Own(match tool.governors() {
        _ if is_named(tool) => tool,
        [first, ..] => *first,
        [] => wire::Tool::ExecuteCommand,
    })
}

fn narrow_question(question: &mut wire::ApprovalRequest) {
    question.tool = nearest(&question.tool);
    if question.kind != wire::ApprovalKind::Delete {
        question.kind = wire::ApprovalKind::Tool;
    }
}
