//! What a sandbox would do about a path, without building one.

use std::path::Path;

use rustix::fs::FileType;

use super::{Place, Runtime, survey};
use crate::policy::Plan;
use crate::policy::plan::{Delete, Layer};
use crate::protocol::Violation;
use crate::sandbox::Error;
use crate::view::{Access, Entry, ReadOnly, Refusal, Resolver, Role, normalise};

/// What a sandbox would do about one access.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// None if it is allowed.
    pub violation: Option<Violation>,
    /// An allowed delete that waits for confirmation.
    pub needs_confirmation: bool,
    /// The policy key that decides, such as `filesystem.deniedPaths`.
    pub key: &'static str,
    pub layer: Layer,
}

/// Decides one access as a sandbox would, from the same view. Needs no privilege.
pub fn explain(
    plan: &Plan,
    place: &Place,
    access: Access,
    path: &Path,
) -> Result<Explanation, Error> {
    let files = &plan.files;
    let view = survey(files, place, &Runtime::find(&files.lists)?, &Default::default())?.view;
    let found =
        Resolver { view: &view, scratch: None, tid: None }.resolve(path, access != Access::Delete);
    let path = found.path().map_or_else(|| normalise(path), Path::to_owned);
    let spot = view.locate(&path);
    let deletes = access == Access::Delete && spot.is_writable_grant();
    let lists = access == Access::Read && found.kind() == Some(FileType::Directory);
    let refusal = if lists { view.judge(access, &path) } else { view.judge_file(access, &path) }
        .or_else(|| (deletes && files.delete == Delete::Deny).then(Refusal::never_delete));
    let profile = || Layer::Profile(plan.mode.as_str().into());
    let (key, layer) = match (&refusal, spot.entry()) {
        (Some(Refusal::Denied(layer)), _) => ("filesystem.deniedPaths", layer.clone()),
        (Some(Refusal::ReadOnly(ReadOnly::Rule(layer))), _) => {
            ("filesystem.readOnlyPaths", layer.clone())
        }
        (Some(Refusal::ReadOnly(ReadOnly::Git(layer))), _) => {
            ("filesystem.protectGit", layer.clone())
        }
        (Some(Refusal::Outside), _) => ("filesystem.allowedPaths", profile()),
        _ if deletes => ("filesystem.delete", files.delete_layer.clone()),
        (_, Some(Entry::Host(_, Role::Grant { writable: true, layer, .. }))) => {
            ("filesystem.allowedPaths", layer.clone())
        }
        (_, Some(Entry::Host(_, Role::Grant { layer, .. }))) => {
            ("filesystem.readOnlyPaths", layer.clone())
        }
        (_, Some(Entry::Host(_, Role::Runtime))) => ("filesystem.runtimePaths", profile()),
        _ => ("filesystem", Layer::BuiltIn),
    };
    let needs_confirmation = refusal.is_none() && deletes && files.delete == Delete::Confirm;
    Ok(Explanation {
        violation: refusal.map(|refusal| view.violation(&refusal, access, &path)),
        needs_confirmation,
        key,
        layer,
    })
}
