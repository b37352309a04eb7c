//! `protectGit`: the files of a repository that make the host's git run code.

use std::path::{Path, PathBuf};

use super::Surveyor;
use crate::sandbox::Error;
use crate::view::ReadOnly;

/// How many entries of a grant are looked at for repositories, and how many folders beneath `.git` for submodules.
const MAX_FOLDERS: usize = 256;

impl Surveyor<'_> {
    /// Protects the repository at the top of each writable grant, and those one folder down.
    /// The syscall listener guards deeper ones.
    pub(super) fn protect_repositories(&mut self) -> Result<(), Error> {
        let Some(layer) = &self.files.protect_git else { return Ok(()) };
        let grants =
            self.view.nodes().iter().filter(|node| node.is_writable_grant() && node.is_folder());
        let mut paths = Vec::new();
        for grant in grants {
            if grant.path.extension().is_some_and(|end| end == "git")
                || grant.path.ends_with(".git")
            {
                paths.extend(guarded_in(&grant.path));
            }
            for folder in subfolders(&grant.path).into_iter().chain([grant.path.clone()]) {
                let git = folder.join(".git");
                match git.metadata() {
                    Ok(found) if found.is_dir() => paths.extend(guarded_in(&git)),
                    // A linked worktree's or a submodule's pointer to its real folder.
                    Ok(_) if folder == grant.path => paths.push(git),
                    _ => {}
                }
            }
        }
        paths
            .into_iter()
            .try_for_each(|path| self.make_read_only(&path, ReadOnly::Git(layer.clone())))
    }
}

/// The guarded paths of a git folder and of its submodules.
fn guarded_in(git: &Path) -> Vec<PathBuf> {
    let mut guarded = Vec::new();
    let mut ahead = vec![git.to_owned()];
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = ahead.pop() else { break };
        if folder == git || folder.join("HEAD").exists() {
            guarded.extend(["hooks", "config", "commondir"].map(|name| folder.join(name)));
            ahead.extend(subfolders(&folder.join("modules")));
        } else {
            ahead.extend(subfolders(&folder));
        }
    }
    guarded
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect()
}
