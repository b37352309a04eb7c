//! `protectGit`: the files of a repository that make the host's git run code.
//!
//! A tool may have made any of what is looked at here, so no symlink is followed to find them.

use std::path::{Path, PathBuf};

use super::Surveyor;
use crate::sandbox::Error;
use crate::view::ReadOnly;

/// How many entries of a grant are looked at for repositories, and how many folders beneath `.git` for submodules.
const MAX_FOLDERS: usize = 256;
const GUARDED: [&str; 3] = ["hooks", "config", "commondir"];

impl Surveyor<'_> {
    /// Protects the repository at or around the top of each writable grant, and those one folder down.
    /// The syscall listener guards deeper ones.
    pub(super) fn protect_repositories(&mut self) -> Result<(), Error> {
        let Some(layer) = &self.files.protect_git else { return Ok(()) };
        let grants =
            self.view.nodes().iter().filter(|node| node.is_writable_grant() && node.is_folder());
        let mut paths = Vec::new();
        for grant in grants.map(|node| &node.path) {
            let is_bare = grant.extension().is_some_and(|end| end == "git");
            let around = grant
                .ancestors()
                .filter(|folder| folder.ends_with(".git") || (is_bare && folder == grant));
            paths.extend(around.flat_map(guarded_in));
            for folder in subfolders(grant).into_iter().chain([grant.clone()]) {
                let git = folder.join(".git");
                match git.symlink_metadata() {
                    Ok(found) if found.is_dir() => paths.extend(guarded_in(&git)),
                    Ok(found) if found.is_symlink() => {
                        paths.extend(GUARDED.map(|name| git.join(name)))
                    }
                    // A pointer to the real folder. The host's git follows a submodule's, but not a worktree's below.
                    Ok(_) if folder == *grant || exists(&grant.join(".gitmodules")) => {
                        paths.push(git)
                    }
                    _ => {}
                }
            }
        }
        for path in paths {
            let trace = self.trace_found(&path)?;
            self.make_read_only(trace, ReadOnly::Git(layer.clone()));
        }
        Ok(())
    }
}

/// The guarded paths of a git folder and of its submodules.
fn guarded_in(git: &Path) -> Vec<PathBuf> {
    let mut guarded = Vec::new();
    let mut ahead = vec![git.to_owned()];
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = ahead.pop() else { break };
        if folder == git || exists(&folder.join("HEAD")) {
            guarded.extend(GUARDED.map(|name| folder.join(name)));
            let modules = Some(folder.join("modules"));
            ahead.extend(
                modules.filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir())),
            );
        } else {
            ahead.extend(subfolders(&folder));
        }
    }
    guarded
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect()
}
