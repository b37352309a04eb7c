//! The lines that pass in each direction.

use std::sync::LazyLock;

use base64::engine::Simd;
use base64::engine::general_purpose::PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Failure, Session, Signal, Tool, ToolCall, ToolName, ToolResult, Violation};

/// The standard base64 of a `tool-output`, by vector instructions. Without them it is a third of a stream's cost.
pub(crate) static OUTPUT_BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

/// A line from a client. Those that name no call are answered in the order they were sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "type",
    content = "payload",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Request {
    ToolCall(Box<ToolCall>),
    /// Base64 `data` for a streaming call's stdin; `eof` closes it.
    ToolInput {
        tool_call_id: String,
        #[serde(default)]
        data: String,
        #[serde(default)]
        eof: bool,
    },
    ToolSignal {
        tool_call_id: String,
        signal: Signal,
    },
    ToolResize {
        tool_call_id: String,
        rows: u16,
        cols: u16,
    },
    ToolCancel {
        tool_call_id: String,
    },
    /// Answered by `approval-result`, or by `error` when this client may not give the answer.
    ApprovalResponse {
        approval_id: String,
        approved: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approver: Option<String>,
        /// With a no: nobody could be asked, so it holds for this connection and not for the session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unanswered: bool,
    },
    Version {},
    Status {},
    Ps {
        /// See `allTools` of `tools`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        all_tools: bool,
    },
    /// Stops a call of any connection, by the `id` that `ps` shows or by its `toolCallId`.
    Cancel {
        id: String,
    },
    Approvals {
        /// See `allTools` of `tools`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        all_tools: bool,
    },
    /// Asks which tools policy offers, and where they would run.
    Tools(Scope),
    Mask(MaskText),
    Unmask(MaskText),
    Metrics {},
    /// Asks for the live sessions that this client may use.
    Sessions {},
    /// Root only. Answered by `reloaded`, or by `error` with why the old policy stays.
    Reload {},
    /// Answered by `watching`, and then by an `event` for each call, violation and question that this client may see.
    Watch {},
}

/// A line from the supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "type",
    content = "payload",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Reply {
    ToolResult(Box<ToolResult>),
    /// Base64 `data` from a streaming call.
    ToolOutput {
        tool_call_id: String,
        stream: Stream,
        data: String,
    },
    /// For a call with `streamViolations`. Its result has the violation too.
    ToolViolation {
        tool_call_id: String,
        violation: Violation,
    },
    ToolInputAck {
        tool_call_id: String,
        bytes: u64,
    },
    ApprovalRequest(Box<ApprovalRequest>),
    /// `remaining` more approvers are needed.
    ApprovalResult {
        approval_id: String,
        approved: bool,
        remaining: u32,
    },
    Version {
        protocol: u32,
        paddock: String,
    },
    Status(Status),
    Ps {
        calls: Vec<RunningCall>,
    },
    Cancelled {
        id: String,
    },
    Approvals {
        pending: Vec<ApprovalRequest>,
    },
    Tools {
        agent_id: String,
        tools: Vec<OfferedTool>,
        workspace: Option<String>,
        /// The agent's lists name a gateway's own tools, so its gateway has to ask about each call of one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        gateway_tools: bool,
    },
    Masked {
        text: String,
    },
    Unmasked {
        text: String,
    },
    /// Prometheus text.
    Metrics {
        text: String,
    },
    Sessions {
        sessions: Vec<LiveSession>,
    },
    Reloaded {
        policy_digest: String,
        warnings: Vec<String>,
    },
    Watching {},
    Event(Box<Event>),
    /// The answer to a line that names no call.
    Error(Failure),
}

/// One of a command's two outputs. A terminal has only `stdout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The agent and session that a message is about, chosen as for a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Scope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// For `tools`: this client takes tool names that it does not know. Without it, `edit_file` is listed only beside
    /// the tools of sessions or undo, and `ps` and `approvals` show it as `write_file`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_tools: bool,
}

/// A gateway's own text, to be masked or restored as a session's tool output is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MaskText {
    pub text: String,
    #[serde(flatten)]
    pub scope: Scope,
}

/// A tool that policy does not deny.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OfferedTool {
    pub name: Tool,
    /// How many approvers each call needs.
    pub approvals: u32,
}

/// A question that holds a call until it is answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    pub approval_id: String,
    pub tool_call_id: String,
    pub kind: ApprovalKind,
    pub agent_id: String,
    pub tool: ToolName,
    pub args: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// What would happen, on one line that is safe to print.
    pub what: String,
    /// The setting that makes it a question.
    pub why: String,
    /// How many more approvers it needs.
    pub remaining: u32,
    pub expires_in_ms: u64,
}

/// What an approval is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalKind {
    /// Running the tool at all.
    Tool,
    /// The call's deletes.
    Delete,
    /// Connecting to a host and port that is on no list.
    Host,
}

/// The supervisor at a glance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub protocol: u32,
    pub uptime_ms: u64,
    pub policy_digest: String,
    pub running: u64,
    pub queued: u64,
    pub max_concurrent: u64,
    pub pending_approvals: u64,
    /// What is amiss in the policy, one line each. Anybody but root is told only that there is something.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Why the last reload failed, so that the policy in force is not the file's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reload_error: Option<String>,
}

/// A call that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunningCall {
    pub id: String,
    pub tool_call_id: String,
    pub agent_id: String,
    pub tool: ToolName,
    /// The command or path, on one line that is safe to print.
    pub summary: String,
    /// `waiting` (for approval), `queued` or `running`.
    pub state: String,
    pub elapsed_ms: u64,
}

/// A session whose sandbox is alive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LiveSession {
    pub agent_id: String,
    /// The `sessionKey` that reaches it, or the readable key of a gateway's conversation.
    pub session_key: String,
    /// The user whose session it is.
    pub uid: u32,
    pub workspace: Option<String>,
    /// How many jobs are running.
    pub jobs: u64,
    /// The host addresses of its exposed ports.
    pub exposed: Vec<String>,
    /// Since its last call.
    pub idle_ms: u64,
}

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// RFC 3339, in UTC.
    pub time: String,
    /// The call that it is about, if that has passed its checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<RunningCall>,
    #[serde(flatten)]
    pub what: Happening,
}

/// The kinds of event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Happening {
    /// A tool is about to run.
    Start {},
    /// A running tool was refused something.
    Violation { violation: Violation },
    /// A question waits for an answer.
    Question { question: ApprovalRequest },
    /// A call has its result. `violations` has all of them, those already told too.
    End { agent_id: Option<String>, verdict: String, violations: Vec<Violation> },
    /// The client read too slowly, and events were dropped.
    Missed {},
}
