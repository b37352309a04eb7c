//! `make_directory`, `delete_file` and `delete_directory`.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde_json::{Value, json};

use super::error::{Doing, Error};
use super::locate::locate;
use super::view::{NO_WAIT, View, kind};
use super::walk::remove_tree;

pub(super) fn make_directory(path: &str, view: View) -> Result<Value, Error> {
    let created = make(Path::new(path), view).doing("make", path)?;
    Ok(json!({"created": created}))
}

fn make(path: &Path, view: View) -> io::Result<bool> {
    if let Some(mut spot) = locate(path, view)? {
        spot.make_parents()?;
    }
    match fs::mkdir(path, Mode::from_raw_mode(0o777)) {
        Err(Errno::EXIST) => {
            let stat = fs::stat(path)?;
            if view.is_made_up(&stat) {
                fs::open(path, OFlags::RDONLY | NO_WAIT, Mode::empty())?;
            }
            if kind(&stat) == FileType::Directory { Ok(false) } else { Err(Errno::EXIST.into()) }
        }
        made => Ok(made.map(|()| true)?),
    }
}

pub(super) fn delete_file(path: &str) -> Result<Value, Error> {
    fs::unlink(path).doing("delete", path)?;
    Ok(json!({}))
}

pub(super) fn delete_directory(path: &str, view: View) -> Result<Value, Error> {
    // A trailing slash would make the kernel follow a symlink.
    let folder = Path::new(if path.len() > 1 { path.trim_end_matches('/') } else { path });
    // Any refusal of the folder itself comes now, while all that is in it is still there.
    match fs::rmdir(folder) {
        Err(Errno::NOTEMPTY | Errno::EXIST) if folder.file_name().is_some() => {
            remove(folder, view)?
        }
        removed => removed.doing("delete", path)?,
    }
    Ok(json!({}))
}

/// Removes a folder and all in it. A denied folder is not entered: its removal is refused, and reported as such.
pub(super) fn remove(folder: &Path, view: View) -> Result<(), Error> {
    remove_tree(folder, |parent, child| view.is_cover(parent, child))
        .or_else(|(at, error): (PathBuf, _)| Err(error).doing("delete", &at.to_string_lossy()))
}
