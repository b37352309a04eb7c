//! What a view knows besides its tree: where names are folded, and whether its grants can only be cleared.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::spelling::names;
use super::{Access, Node, NodeId, ROOT, Refusal, View};
use crate::policy::plan::Layer;
use crate::protocol::Violation;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Caveats {
    /// The folders that take other spellings of a name.
    folding: BTreeSet<NodeId>,
    delete_only: Option<DeleteOnly>,
}

/// Why granted files can only be listed and deleted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeleteOnly {
    pub layer: Layer,
    pub why: String,
}

/// The same for all the spellings that differ only in case or in Unicode normal form.
pub(crate) fn fold(name: &OsStr) -> Cow<'_, OsStr> {
    let is_plain = |byte: &u8| byte.is_ascii() && !byte.is_ascii_uppercase();
    if name.as_bytes().iter().all(is_plain) {
        return name.into();
    }
    Cow::Owned(match name.to_str().filter(|text| !text.is_ascii()) {
        Some(text) => {
            let upper = text.nfd().flat_map(char::to_uppercase);
            upper.flat_map(char::to_lowercase).nfc().collect::<String>().into()
        }
        None => name.to_ascii_lowercase(),
    })
}

impl View {
    pub(crate) fn fold_names_in(&mut self, folder: &Path) {
        let id = self.id(folder);
        self.caveats.folding.insert(id);
    }

    /// A normalised path as the rules spell it, where the file system takes that for the same.
    pub(crate) fn respell<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        if self.caveats.folding.is_empty() {
            return path.into();
        }
        let (mut spelt, mut at) = (PathBuf::from("/"), Some(ROOT));
        for name in names(path) {
            let child = at.and_then(|id| {
                let children = &self[id].children;
                children.get_key_value(name).or_else(|| {
                    let folded = self.caveats.folding.contains(&id).then(|| fold(name))?;
                    children.iter().find(|(other, _)| fold(other) == folded)
                })
            });
            spelt.push(child.map_or(name, |(name, _)| name));
            at = child.map(|(_, &id)| id);
        }
        spelt.into()
    }

    pub(crate) fn allow_only_deletes(&mut self, why: DeleteOnly) {
        self.caveats.delete_only = Some(why);
    }

    /// Whether a mount may give no right but to list and delete. Landlock's rights reach through mounts.
    pub(crate) fn is_delete_only(&self, node: &Node) -> bool {
        let is_grant_in_it = |other: &Node| other.is_grant() && other.path.starts_with(&node.path);
        self.caveats.delete_only.is_some() && self.nodes.iter().any(is_grant_in_it)
    }

    /// [`View::judge`] for an access to a file itself, with the caveats.
    pub(crate) fn judge_file(&self, access: Access, path: &Path) -> Option<Refusal> {
        self.judge(access, &self.respell(path)).or_else(|| {
            let only = self.caveats.delete_only.as_ref().filter(|_| access != Access::Delete)?;
            let mount = self.locate(path).mount?;
            self.is_delete_only(mount).then(|| Refusal::Denied(only.layer.clone()))
        })
    }

    /// The report of a refusal by [`View::judge_file`].
    pub(crate) fn violation(&self, refusal: &Refusal, access: Access, path: &Path) -> Violation {
        let mut violation = refusal.violation(access.name(), path);
        if let (Some(only), Refusal::Denied(_)) = (&self.caveats.delete_only, refusal)
            && self.judge(access, &self.respell(path)).is_none()
        {
            violation.message = format!("Access denied: {} may be a denied path", violation.target);
            violation.hint = only.why.clone();
        }
        violation
    }
}
