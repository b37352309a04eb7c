//! Finding out, by trying one, whether a folder takes other spellings of a name.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, ResolveFlags};
use rustix::io::Errno;
use unicode_normalization::UnicodeNormalization;

use crate::absence::entries;
use crate::progress::Progress;
use crate::view::status::own_link;
use crate::view::{names, open_plainly, parent};

/// How many of a folder's entries are looked through for one that has another spelling.
const SAMPLE: usize = 64;

/// What another spelling of a name leads to. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Names {
    /// Nothing, or another file.
    Exact,
    /// The same dentry, and so whatever is mounted on it. The kernel folds names this way on ext4, tmpfs and FAT.
    Folded,
    /// The same file by a dentry of its own, which passes by a mount. So it is where a server folds them.
    Aliased,
}

/// Tries the last name of `path`, which exists. None if that has no other spelling.
pub(super) fn try_name(path: &Path, progress: &Progress) -> io::Result<Option<Names>> {
    let Some((folder, name)) = parent(path).zip(names(path).last()) else { return Ok(None) };
    let mut worst = None;
    for other in other_spellings(name) {
        progress.step_at(path)?;
        let names = match open(&folder.join(&other))? {
            None => Names::Exact,
            Some(found) => match open(path)? {
                Some(own) if dentry(&own)? == dentry(&found)? => Names::Folded,
                Some(_) if !lists_both(folder, [name, &other], progress)? => Names::Aliased,
                _ => Names::Exact,
            },
        };
        worst = worst.max(Some(names));
    }
    Ok(worst)
}

/// Tries some name in `folder`.
pub(super) fn try_folder(folder: &Path, progress: &Progress) -> io::Result<Option<Names>> {
    progress.step_at(folder)?;
    let listed = match entries(folder) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
        listed => listed?,
    };
    for entry in listed.take(SAMPLE) {
        if let Some(names) = try_name(&entry?.1.path(), progress)? {
            return Ok(Some(names));
        }
    }
    Ok(None)
}

/// In the other case, and in Unicode's other normal form.
fn other_spellings(name: &OsStr) -> Vec<OsString> {
    let swap = |&byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { byte };
    let mut others = vec![OsString::from_vec(name.as_bytes().iter().map(swap).collect())];
    if let Some(text) = name.to_str().filter(|text| !text.is_ascii()) {
        let forms =
            [text.to_lowercase(), text.to_uppercase(), text.nfc().collect(), text.nfd().collect()];
        others.extend(forms.map(OsString::from));
    }
    others.retain(|other| other != name);
    others
}

fn open(path: &Path) -> io::Result<Option<OwnedFd>> {
    match open_plainly(CWD, path, false, ResolveFlags::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// The kernel's own path to an open file. Inode numbers would not do: FUSE may give each spelling its own.
fn dentry(file: &OwnedFd) -> io::Result<PathBuf> {
    std::fs::read_link(own_link(file))
}

fn lists_both(folder: &Path, names: [&OsStr; 2], progress: &Progress) -> io::Result<bool> {
    let mut found = 0;
    for entry in entries(folder)? {
        progress.step()?;
        found += usize::from(names.contains(&&*entry?.1.file_name()));
        if found == names.len() {
            return Ok(true);
        }
    }
    Ok(false)
}
