//! Opening the host folders that a call names, and planning the call on them.

use std::path::Path;

use super::refusal::Refusal;
use crate::policy::{Ask, Dir, Plan, Route};
use crate::protocol::{ToolArgs, ToolCall};
use crate::sandbox::{Caller, HostDir, Owner, Place};
use crate::state;

/// Each holds a descriptor while the call waits.
const MAX_MOUNTS: usize = 64;

/// The call's plan, and its place less the agent's uid and Paddock's own folders.
pub fn plan(
    route: &Route,
    caller: &Caller,
    call: &ToolCall,
    args: &ToolArgs,
) -> Result<(Plan, Place), Refusal> {
    check_mounts(call)?;
    let wanted = route.wanted(call)?;
    let tool_writable = route.policy.tool_writable();
    let open_named = |path: &Path| {
        HostDir::open(path, route.opens_as_caller(path).then_some(caller), tool_writable)
    };
    let mut own = wanted.own.map(|path| HostDir::open(&path, None, tool_writable)).transpose()?;
    if let Some(shared) = own.as_ref().filter(|_| wanted.per_session) {
        let session = route.session.as_ref().map(|session| session.text.as_str());
        own = Some(state::session_workspace(shared, session)?);
    }
    let requested = wanted.requested.as_deref().map(open_named).transpose()?;
    let mounts = call.mounts.iter().map(|it| Ok((open_named(&it.source)?, it.target.clone())));
    let mounts = mounts.collect::<Result<Vec<_>, Refusal>>()?;

    let plan = route.plan(&Ask {
        own: own.as_ref().map(opened),
        requested: requested.as_ref().map(opened),
        mounts: &mounts.iter().map(|mount| opened(&mount.0)).collect::<Vec<_>>(),
        access: call.workspace_access,
        resources: Some(&call.resources),
        env: match args {
            ToolArgs::ExecuteCommand(command) => Some(&command.env),
            _ => None,
        },
        ..Ask::new(args.tool())
    })?;
    if !plan.confined && !mounts.is_empty() {
        let remedy = "leave mounts out, or give the call a mode, such as standard";
        return Err(Refusal::invalid(format!("mode off mounts nothing: {remedy}")));
    }
    let workspace = requested.or(own);
    let owner = workspace.as_ref().map(|dir| dir.owner);
    let owner = owner.unwrap_or(Owner { uid: caller.uid, gid: caller.gid });
    Ok((plan, Place { uid: caller.uid, owner, workspace, mounts, folders: Vec::new() }))
}

fn opened(dir: &HostDir) -> Dir<'_> {
    Dir { path: &dir.path, owner: dir.owner.uid }
}

fn check_mounts(call: &ToolCall) -> Result<(), Refusal> {
    if call.mounts.len() > MAX_MOUNTS {
        return Err(Refusal::invalid(format!("a call has at most {MAX_MOUNTS} mounts")));
    }
    let mut paths = call.mounts.iter().flat_map(|mount| [&mount.source, &mount.target]);
    match paths.find(|path| !path.is_absolute()) {
        Some(path) => Err(Refusal::invalid(format!("mounts: {path:?} is not an absolute path"))),
        None => Ok(()),
    }
}
