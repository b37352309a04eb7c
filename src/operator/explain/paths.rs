//! Questions about a path.

use std::path::Path;

use super::{Answer, Stop};
use crate::policy::paths::{beneath, normalise};
use crate::policy::plan::{Delete, FilePlan, PathRule};
use crate::policy::{Ask, Dir, Plan, Route};
use crate::protocol::{Rule, Tool, ToolCall};
use crate::sandbox::{self, Access, Explanation, HostDir, Owner, Place};
use crate::view::{ReadOnly, Refusal};

impl Answer {
    pub(super) fn about_path(
        &mut self,
        route: &Route,
        call: &ToolCall,
        access: Access,
        path: &Path,
    ) -> Result<(), Stop> {
        let (plan, place) = match self.plan(route, call) {
            // The current directory is only a guess at the workspace.
            Err(_) if call.workspace.is_none() && route.agent.workspace.is_none() => {
                self.notes.push(
                    "the current directory cannot be a workspace, so the call has none".into(),
                );
                self.plan(route, &ToolCall::default())
            }
            planned => planned,
        }?;
        let path = self.workspace.as_deref().map_or(Path::new("/"), Path::new).join(path);
        let mut explanation = sandbox::explain(&plan, &place, access, &path)?;
        if explanation.violation.as_ref().is_some_and(|it| it.rule == Rule::FilesystemOutside)
            && let Some((grant, supposed)) = once_made(&plan.files, access, &normalise(&path))
        {
            self.notes.push(format!(
                "{} does not exist; this is the answer once it does",
                grant.display()
            ));
            explanation = supposed;
        }
        self.decided_by(explanation.key, &explanation.layer);
        self.approvals = explanation.needs_confirmation.into();
        self.violation = explanation.violation;
        Ok(())
    }

    /// Plans as the supervisor would, but makes nothing.
    fn plan(&mut self, route: &Route, call: &ToolCall) -> Result<(Plan, Place), Stop> {
        let wanted = route.wanted(call)?;
        let open = |path: &Path| HostDir::open(path, None, route.policy.tool_writable());
        let session = route.session.as_ref().map(|session| session.text.as_str());
        let own_path = match wanted.per_session {
            true => {
                wanted.own.map(|shared| shared.join(crate::state::session_folder_name(session)))
            }
            false => wanted.own,
        };
        let missing = own_path.as_deref().filter(|path| !path.exists());
        let own = own_path.as_deref().filter(|_| missing.is_none()).map(open).transpose()?;
        let requested = wanted.requested.as_deref().map(open).transpose()?;
        let ask = Ask {
            own: own.as_ref().map(opened).or(missing.map(|path| Dir { path, owner: route.uid })),
            requested: requested.as_ref().map(opened),
            ..Ask::new(Tool::ExecuteCommand)
        };
        let plan = route.plan(&ask)?;
        self.workspace = ask.requested.or(ask.own).map(|dir| dir.path.display().to_string());
        let workspace = requested.or(own);
        let owner =
            workspace.as_ref().map_or(Owner { uid: route.uid, gid: route.uid }, |dir| dir.owner);
        Ok((
            plan,
            Place { uid: route.uid, owner, workspace, mounts: Vec::new(), folders: Vec::new() },
        ))
    }
}

/// None if the call would be refused.
pub(in crate::operator) fn plan_call(route: &Route, call: &ToolCall) -> Option<(Plan, Place)> {
    Answer::default().plan(route, call).ok()
}

fn opened(dir: &HostDir) -> Dir<'_> {
    Dir { path: &dir.path, owner: dir.owner.uid }
}

/// The answer beneath a grant that this machine lacks, as when a server's policy is reviewed on a laptop.
fn once_made<'a>(
    files: &'a FilePlan,
    access: Access,
    path: &Path,
) -> Option<(&'a Path, Explanation)> {
    let holds = |rule: &&PathRule| beneath(path, &rule.path);
    let missing = |rule: &&PathRule| rule.path.try_exists().is_ok_and(|exists| !exists);
    let grant = files.read_only.iter().chain(&files.writable).filter(holds).find(missing)?;
    let read_only = files.read_only.iter().chain(&files.narrowed).find(holds);
    let (refusal, key, layer) = match (files.denied.iter().find(holds), read_only) {
        (Some(rule), _) => {
            (Some(Refusal::Denied(rule.layer.clone())), "filesystem.deniedPaths", &rule.layer)
        }
        (_, Some(rule)) => {
            let refusal = Refusal::ReadOnly(ReadOnly::Rule(rule.layer.clone()));
            ((access != Access::Read).then_some(refusal), "filesystem.readOnlyPaths", &rule.layer)
        }
        _ if access == Access::Delete => (
            (files.delete == Delete::Deny).then(Refusal::never_delete),
            "filesystem.delete",
            &files.delete_layer,
        ),
        _ => (None, "filesystem.allowedPaths", &grant.layer),
    };
    let explanation = Explanation {
        needs_confirmation: refusal.is_none()
            && access == Access::Delete
            && files.delete == Delete::Confirm,
        violation: refusal.map(|refusal| refusal.violation(access.name(), path)),
        key,
        layer: layer.clone(),
    };
    Some((&grant.path, explanation))
}
