use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;

use paddock::policy::Who;
use paddock::policy::values::Keyword;
use paddock::protocol::{
    ApprovalKind, ApprovalRequest, BadLine, ChatType, CommandArgs, CommandOutput, Contact,
    DEFAULT_POLICY, DEFAULT_SOCKET, DEFAULT_STATE_DIR, Encoding, ErrorCode, Failure, ListArgs,
    MAX_DEPTH, MAX_ID, MAX_LINE, MAX_VALUES, MaskText, MemoryScope, MemorySearchArgs,
    MemoryWriteArgs, Mount, MoveArgs, OfferedTool, Origin, OriginKind, Output, PRIVATE_DIR,
    PathArgs, ReadArgs, Reply, Request, Rule, RunningCall, SandboxInfo, Scope, SearchArgs, Session,
    Signal, Status, Stream, TerminalSize, Tool, ToolArgs, ToolCall, ToolResult, Usage, VERSION,
    Violation, WorkspaceAccess, WriteArgs,
};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::check::{AutoTraits, implements, of};

const _: u32 = VERSION;
const _: &str = DEFAULT_SOCKET;
const _: &str = DEFAULT_POLICY;
const _: &str = DEFAULT_STATE_DIR;
const _: &str = PRIVATE_DIR;
const _: usize = MAX_LINE;
const _: usize = MAX_DEPTH;
const _: usize = MAX_VALUES;
const _: usize = MAX_ID;

fn tool_call_type(value: ToolCall) {
    let ToolCall {
        tool_call_id,
        tool,
        args,
        agent_id,
        workspace,
        default_workspace,
        workspace_access,
        mounts,
        approval_id,
        mode,
        resources,
        session,
        session_key,
        origin,
        stream,
        input_acks,
        approvals,
    } = &value;
    of(tool_call_id).is::<String>();
    of(tool).is::<String>();
    of(args).is::<Map<String, Value>>();
    of(agent_id).is::<Option<String>>();
    of(workspace).is::<Option<PathBuf>>();
    of(default_workspace).is::<Option<PathBuf>>();
    of(workspace_access).is::<Option<WorkspaceAccess>>();
    of(mounts).is::<Vec<Mount>>();
    of(approval_id).is::<Option<String>>();
    of(mode).is::<Option<String>>();
    of(resources).is::<Map<String, Value>>();
    of(session).is::<Option<Session>>();
    of(session_key).is::<Option<String>>();
    of(origin).is::<Option<Origin>>();
    of(stream).is::<bool>();
    of(input_acks).is::<bool>();
    of(approvals).is::<bool>();
    let _: fn(&ToolCall) -> bool = ToolCall::takes_input;
    implements!(ToolCall: AutoTraits + Clone + Debug + Default + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
    implements!(Who<'static>: From<&'static ToolCall>);
}

fn workspace_access_type(value: WorkspaceAccess) {
    match &value {
        WorkspaceAccess::Rw => {}
        WorkspaceAccess::Ro => {}
    }
    implements!(WorkspaceAccess: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn mount_type(value: Mount) {
    let Mount { source, target } = &value;
    of(source).is::<PathBuf>();
    of(target).is::<PathBuf>();
    implements!(Mount: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn session_type(value: Session) {
    let Session { channel, account_id, chat_type, conversation_id, sender_id } = &value;
    of(channel).is::<Option<String>>();
    of(account_id).is::<Option<String>>();
    of(chat_type).is::<Option<ChatType>>();
    of(conversation_id).is::<Option<String>>();
    of(sender_id).is::<Option<String>>();
    implements!(Session: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn chat_type_type(value: ChatType) {
    match &value {
        ChatType::Direct => {}
        ChatType::Group => {}
    }
    implements!(ChatType: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn origin_type(value: Origin) {
    let Origin { kind, id, via } = &value;
    of(kind).is::<OriginKind>();
    of(id).is::<String>();
    of(via).is::<Vec<String>>();
    implements!(Origin: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn origin_kind_type(value: OriginKind) {
    match &value {
        OriginKind::User => {}
        OriginKind::Agent => {}
    }
    implements!(OriginKind: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn request_type(value: Request) {
    match &value {
        Request::ToolCall(field0) => of(field0).is::<Box<ToolCall>>(),
        Request::ToolInput { tool_call_id, data, eof } => {
            of(tool_call_id).is::<String>();
            of(data).is::<String>();
            of(eof).is::<bool>();
        }
        Request::ToolSignal { tool_call_id, signal } => {
            of(tool_call_id).is::<String>();
            of(signal).is::<Signal>();
        }
        Request::ToolResize { tool_call_id, rows, cols } => {
            of(tool_call_id).is::<String>();
            of(rows).is::<u16>();
            of(cols).is::<u16>();
        }
        Request::ToolCancel { tool_call_id } => of(tool_call_id).is::<String>(),
        Request::ApprovalResponse { approval_id, approved, approver } => {
            of(approval_id).is::<String>();
            of(approved).is::<bool>();
            of(approver).is::<Option<String>>();
        }
        Request::Version {} => {}
        Request::Status {} => {}
        Request::Ps {} => {}
        Request::Cancel { id } => of(id).is::<String>(),
        Request::Approvals {} => {}
        Request::Tools(field0) => of(field0).is::<Scope>(),
        Request::Mask(field0) => of(field0).is::<MaskText>(),
        Request::Unmask(field0) => of(field0).is::<MaskText>(),
        Request::Metrics {} => {}
    }
    implements!(Request: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn reply_type(value: Reply) {
    match &value {
        Reply::ToolResult(field0) => of(field0).is::<Box<ToolResult>>(),
        Reply::ToolOutput { tool_call_id, stream, data } => {
            of(tool_call_id).is::<String>();
            of(stream).is::<Stream>();
            of(data).is::<String>();
        }
        Reply::ToolInputAck { tool_call_id, bytes } => {
            of(tool_call_id).is::<String>();
            of(bytes).is::<u64>();
        }
        Reply::ApprovalRequest(field0) => of(field0).is::<Box<ApprovalRequest>>(),
        Reply::ApprovalResult { approval_id, approved, remaining } => {
            of(approval_id).is::<String>();
            of(approved).is::<bool>();
            of(remaining).is::<u32>();
        }
        Reply::Version { protocol, paddock } => {
            of(protocol).is::<u32>();
            of(paddock).is::<String>();
        }
        Reply::Status(field0) => of(field0).is::<Status>(),
        Reply::Ps { calls } => of(calls).is::<Vec<RunningCall>>(),
        Reply::Cancelled { id } => of(id).is::<String>(),
        Reply::Approvals { pending } => of(pending).is::<Vec<ApprovalRequest>>(),
        Reply::Tools { agent_id, tools, workspace } => {
            of(agent_id).is::<String>();
            of(tools).is::<Vec<OfferedTool>>();
            of(workspace).is::<Option<String>>();
        }
        Reply::Masked { text } => of(text).is::<String>(),
        Reply::Unmasked { text } => of(text).is::<String>(),
        Reply::Metrics { text } => of(text).is::<String>(),
        Reply::Error(field0) => of(field0).is::<Failure>(),
    }
    implements!(Reply: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn signal_type(value: Signal) {
    match &value {
        Signal::Number(field0) => of(field0).is::<i32>(),
        Signal::Name(field0) => of(field0).is::<String>(),
    }
    let _: fn(&Signal) -> Option<i32> = Signal::number;
    implements!(Signal: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn stream_type(value: Stream) {
    match &value {
        Stream::Stdout => {}
        Stream::Stderr => {}
    }
    implements!(Stream: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn scope_type(value: Scope) {
    let Scope { agent_id, session, session_key, mode } = &value;
    of(agent_id).is::<Option<String>>();
    of(session).is::<Option<Session>>();
    of(session_key).is::<Option<String>>();
    of(mode).is::<Option<String>>();
    implements!(Scope: AutoTraits + Clone + Debug + Default + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
    implements!(Who<'static>: From<&'static Scope>);
}

fn mask_text_type(value: MaskText) {
    let MaskText { text, scope } = &value;
    of(text).is::<String>();
    of(scope).is::<Scope>();
    implements!(MaskText: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn offered_tool_type(value: OfferedTool) {
    let OfferedTool { name, approvals } = &value;
    of(name).is::<Tool>();
    of(approvals).is::<u32>();
    implements!(OfferedTool: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn approval_request_type(value: ApprovalRequest) {
    let ApprovalRequest {
        approval_id,
        tool_call_id,
        kind,
        agent_id,
        tool,
        args,
        workspace,
        what,
        why,
        remaining,
        expires_in_ms,
    } = &value;
    of(approval_id).is::<String>();
    of(tool_call_id).is::<String>();
    of(kind).is::<ApprovalKind>();
    of(agent_id).is::<String>();
    of(tool).is::<Tool>();
    of(args).is::<Map<String, Value>>();
    of(workspace).is::<Option<String>>();
    of(what).is::<String>();
    of(why).is::<String>();
    of(remaining).is::<u32>();
    of(expires_in_ms).is::<u64>();
    implements!(ApprovalRequest: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn approval_kind_type(value: ApprovalKind) {
    match &value {
        ApprovalKind::Tool => {}
        ApprovalKind::Delete => {}
    }
    implements!(ApprovalKind: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn status_type(value: Status) {
    let Status {
        version,
        protocol,
        uptime_ms,
        policy_digest,
        running,
        queued,
        max_concurrent,
        pending_approvals,
    } = &value;
    of(version).is::<String>();
    of(protocol).is::<u32>();
    of(uptime_ms).is::<u64>();
    of(policy_digest).is::<String>();
    of(running).is::<u64>();
    of(queued).is::<u64>();
    of(max_concurrent).is::<u64>();
    of(pending_approvals).is::<u64>();
    implements!(Status: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn running_call_type(value: RunningCall) {
    let RunningCall { id, tool_call_id, agent_id, tool, summary, state, elapsed_ms } = &value;
    of(id).is::<String>();
    of(tool_call_id).is::<String>();
    of(agent_id).is::<String>();
    of(tool).is::<Tool>();
    of(summary).is::<String>();
    of(state).is::<String>();
    of(elapsed_ms).is::<u64>();
    implements!(RunningCall: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn bad_line_type(value: BadLine) {
    let BadLine { tool_call_id, message } = &value;
    of(tool_call_id).is::<Option<String>>();
    of(message).is::<String>();
    let _: fn(&[u8], &str) -> BadLine = BadLine::new;
    let _: fn(&[u8]) -> BadLine = BadLine::too_long;
    implements!(BadLine: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn tool_result_type(value: ToolResult) {
    let ToolResult { tool_call_id, success, error, output, violations, hosts, usage, sandbox } =
        &value;
    of(tool_call_id).is::<String>();
    of(success).is::<bool>();
    of(error).is::<Option<Failure>>();
    of(output).is::<Option<Output>>();
    of(violations).is::<Vec<Violation>>();
    of(hosts).is::<Vec<Contact>>();
    of(usage).is::<Option<Usage>>();
    of(sandbox).is::<Option<SandboxInfo>>();
    let _: fn(&ToolResult) -> &'static str = ToolResult::verdict;
    implements!(ToolResult: AutoTraits + Clone + Debug + Default + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn failure_type(value: Failure) {
    let Failure { code, message, approval_id, errno } = &value;
    of(code).is::<ErrorCode>();
    of(message).is::<String>();
    of(approval_id).is::<Option<String>>();
    of(errno).is::<Option<String>>();
    implements!(Failure: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn failure_new(code: ErrorCode, message: impl Into<String>) -> Failure {
    Failure::new(code, message)
}

fn error_code_type(value: ErrorCode) {
    match &value {
        ErrorCode::SandboxViolation => {}
        ErrorCode::CommandFailed => {}
        ErrorCode::ToolFailed => {}
        ErrorCode::ApprovalRequired => {}
        ErrorCode::ApprovalDenied => {}
        ErrorCode::Cancelled => {}
        ErrorCode::InvalidRequest => {}
        ErrorCode::Busy => {}
        ErrorCode::SandboxUnavailable => {}
    }
    let _: fn(ErrorCode) -> &'static str = ErrorCode::name;
    implements!(ErrorCode: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn output_type(value: Output) {
    match &value {
        Output::Command(field0) => of(field0).is::<CommandOutput>(),
        Output::Fields(field0) => of(field0).is::<Map<String, Value>>(),
    }
    implements!(Output: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn command_output_type(value: CommandOutput) {
    let CommandOutput { stdout, stderr, exit_code, signal, truncated } = &value;
    of(stdout).is::<String>();
    of(stderr).is::<String>();
    of(exit_code).is::<Option<i32>>();
    of(signal).is::<Option<i32>>();
    of(truncated).is::<bool>();
    implements!(CommandOutput: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn contact_type(value: Contact) {
    let Contact { host, port, connections, bytes_sent, bytes_received } = &value;
    of(host).is::<String>();
    of(port).is::<u16>();
    of(connections).is::<u64>();
    of(bytes_sent).is::<u64>();
    of(bytes_received).is::<u64>();
    implements!(Contact: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn usage_type(value: Usage) {
    let Usage { wall_ms, cpu_ms, peak_memory_bytes } = &value;
    of(wall_ms).is::<u64>();
    of(cpu_ms).is::<u64>();
    of(peak_memory_bytes).is::<u64>();
    implements!(Usage: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn sandbox_info_type(value: SandboxInfo) {
    let SandboxInfo { agent_id, mode, ran_as_owner, warnings } = &value;
    of(agent_id).is::<String>();
    of(mode).is::<String>();
    of(ran_as_owner).is::<bool>();
    of(warnings).is::<Vec<String>>();
    implements!(SandboxInfo: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn tool_type(value: Tool) {
    match &value {
        Tool::ExecuteCommand => {}
        Tool::ReadFile => {}
        Tool::WriteFile => {}
        Tool::ListFiles => {}
        Tool::SearchFiles => {}
        Tool::StatFile => {}
        Tool::MakeDirectory => {}
        Tool::DeleteFile => {}
        Tool::DeleteDirectory => {}
        Tool::MoveFile => {}
        Tool::MemoryWrite => {}
        Tool::MemorySearch => {}
    }
    of(&Tool::ALL).is::<&[Tool]>();
    let _: fn(Tool) -> &'static str = Tool::name;
    let _: fn(Tool, Value) -> Result<ToolArgs, String> = Tool::parse_args;
    let _: fn(Tool) -> Schema = Tool::args_schema;
    let _: fn(&str) -> Option<Tool> = Tool::named;
    implements!(Tool: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn tool_args_type(value: ToolArgs) {
    match &value {
        ToolArgs::ExecuteCommand(field0) => of(field0).is::<CommandArgs>(),
        ToolArgs::ReadFile(field0) => of(field0).is::<ReadArgs>(),
        ToolArgs::WriteFile(field0) => of(field0).is::<WriteArgs>(),
        ToolArgs::ListFiles(field0) => of(field0).is::<ListArgs>(),
        ToolArgs::SearchFiles(field0) => of(field0).is::<SearchArgs>(),
        ToolArgs::StatFile(field0) => of(field0).is::<PathArgs>(),
        ToolArgs::MakeDirectory(field0) => of(field0).is::<PathArgs>(),
        ToolArgs::DeleteFile(field0) => of(field0).is::<PathArgs>(),
        ToolArgs::DeleteDirectory(field0) => of(field0).is::<PathArgs>(),
        ToolArgs::MoveFile(field0) => of(field0).is::<MoveArgs>(),
        ToolArgs::MemoryWrite(field0) => of(field0).is::<MemoryWriteArgs>(),
        ToolArgs::MemorySearch(field0) => of(field0).is::<MemorySearchArgs>(),
    }
    let _: fn(&ToolArgs) -> Tool = ToolArgs::tool;
    implements!(ToolArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn command_args_type(value: CommandArgs) {
    let CommandArgs { command, argv, cwd, env, stdin, pty, size } = &value;
    of(command).is::<Option<String>>();
    of(argv).is::<Option<Vec<String>>>();
    of(cwd).is::<Option<String>>();
    of(env).is::<BTreeMap<String, String>>();
    of(stdin).is::<Option<String>>();
    of(pty).is::<bool>();
    of(size).is::<Option<TerminalSize>>();
    implements!(CommandArgs: AutoTraits + Clone + Debug + Default + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn terminal_size_type(value: TerminalSize) {
    let TerminalSize { rows, cols } = &value;
    of(rows).is::<u16>();
    of(cols).is::<u16>();
    implements!(TerminalSize: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn encoding_type(value: Encoding) {
    match &value {
        Encoding::Utf8 => {}
        Encoding::Base64 => {}
    }
    implements!(Encoding: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn path_args_type(value: PathArgs) {
    let PathArgs { path } = &value;
    of(path).is::<String>();
    implements!(PathArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn read_args_type(value: ReadArgs) {
    let ReadArgs { path, offset, limit, encoding } = &value;
    of(path).is::<String>();
    of(offset).is::<u64>();
    of(limit).is::<Option<u64>>();
    of(encoding).is::<Encoding>();
    implements!(ReadArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn write_args_type(value: WriteArgs) {
    let WriteArgs { path, content, encoding, exclusive } = &value;
    of(path).is::<String>();
    of(content).is::<String>();
    of(encoding).is::<Encoding>();
    of(exclusive).is::<bool>();
    implements!(WriteArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn list_args_type(value: ListArgs) {
    let ListArgs { path, recursive, offset, limit } = &value;
    of(path).is::<String>();
    of(recursive).is::<bool>();
    of(offset).is::<u64>();
    of(limit).is::<Option<u64>>();
    implements!(ListArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn search_args_type(value: SearchArgs) {
    let SearchArgs { path, pattern, glob, offset, limit } = &value;
    of(path).is::<String>();
    of(pattern).is::<String>();
    of(glob).is::<Option<String>>();
    of(offset).is::<u64>();
    of(limit).is::<Option<u64>>();
    implements!(SearchArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn move_args_type(value: MoveArgs) {
    let MoveArgs { from, to } = &value;
    of(from).is::<String>();
    of(to).is::<String>();
    implements!(MoveArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn memory_scope_type(value: MemoryScope) {
    match &value {
        MemoryScope::Global => {}
        MemoryScope::Team => {}
        MemoryScope::Private => {}
    }
    implements!(MemoryScope: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn memory_write_args_type(value: MemoryWriteArgs) {
    let MemoryWriteArgs { content, scope, source } = &value;
    of(content).is::<String>();
    of(scope).is::<MemoryScope>();
    of(source).is::<Option<String>>();
    implements!(MemoryWriteArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn memory_search_args_type(value: MemorySearchArgs) {
    let MemorySearchArgs { query } = &value;
    of(query).is::<String>();
    implements!(MemorySearchArgs: AutoTraits + Clone + Debug + PartialEq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn rule_type(value: Rule) {
    match &value {
        Rule::FilesystemOutside => {}
        Rule::FilesystemDenied => {}
        Rule::FilesystemReadOnly => {}
        Rule::FilesystemDelete => {}
        Rule::NetworkHost => {}
        Rule::NetworkAddress => {}
        Rule::NetworkListen => {}
        Rule::NetworkRawSocket => {}
        Rule::Syscall => {}
        Rule::MaxExecutionTime => {}
        Rule::MaxMemory => {}
        Rule::MaxFileSize => {}
        Rule::MaxOutputSize => {}
        Rule::MaxProcesses => {}
        Rule::MaxCpu => {}
        Rule::MaxSessionDisk => {}
        Rule::ToolsDenied => {}
        Rule::Addressing => {}
        Rule::Request => {}
    }
    of(&Rule::ALL).is::<&[Rule]>();
    let _: fn(Rule) -> &'static str = Rule::name;
    implements!(Rule: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + Hash + PartialOrd + Ord + Serialize + for<'de> Deserialize<'de> + JsonSchema + Display);
}

fn violation_type(value: Violation) {
    let Violation { rule, operation, target, count, message, hint } = &value;
    of(rule).is::<Rule>();
    of(operation).is::<String>();
    of(target).is::<String>();
    of(count).is::<u64>();
    of(message).is::<String>();
    of(hint).is::<String>();
    implements!(Violation: AutoTraits + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + JsonSchema);
}

fn violation_new(
    rule: Rule,
    operation: impl Into<String>,
    target: impl Into<String>,
    message: impl Into<String>,
    hint: impl Into<String>,
) -> Violation {
    Violation::new(rule, operation, target, message, hint)
}

fn functions() {
    let _: fn(&[u8]) -> Result<Request, BadLine> = paddock::protocol::read_request;
    let _: fn(&str) -> String = paddock::protocol::printable;
    let _: fn(&str, usize) -> String = paddock::protocol::abridged;
}
