//! A tool's symlinks and paths. Nothing outside its grant is opened, and a path leads where the kernel takes it.
//!
//! The first line is the path. The next four are the targets of the symlinks `/w/a`, `/w/b`, `/w/d/a` and `/w/d/b`.
#![no_main]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use paddock::policy::plan::Layer;
use paddock::view::{Entry, Found, Resolver, Role, Source, View, normalise};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Within this, no path grows past what the kernel spells out.
    if input.len() > 512 || input.contains(&0) {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    for file in ["w/f", "w/d/f", "secret/f"].map(|file| root.path().join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let mut lines = input.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
    let path = Path::new("/w").join(lines.next().unwrap());
    for (link, target) in ["w/a", "w/b", "w/d/a", "w/d/b"].into_iter().zip(lines) {
        if !target.is_empty() {
            symlink(target, root.path().join(link)).unwrap();
        }
    }
    let source = Source::new(File::open(root.path().join("w")).unwrap().into()).unwrap();
    let role = Role::Grant { writable: true, mapped: false, layer: Layer::Global };
    let mut view = View::default();
    view.show(Path::new("/w"), Some(Entry::Host(source, role)));

    let root = File::open(root.path()).unwrap();
    let inode = |path: &Path, follow: bool| {
        let flags = if follow { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
        let file = openat2(&root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?;
        Ok::<_, Errno>(fstat(file)?.st_ino)
    };
    // The kernel follows a last symlink that a slash comes after, and the resolver goes by the call's flags alone.
    let has_tail =
        !path.as_os_str().as_bytes().ends_with(path.iter().next_back().unwrap().as_bytes());
    for follow in [true, has_tail] {
        let found = Resolver { view: &view, scratch: None, tid: None }.resolve(&path, follow);
        assert!(found.path().is_none_or(|path| normalise(path).as_os_str() == path.as_os_str()));
        if let Found::Present(at, Some(file)) = &found {
            assert!(at.starts_with("/w"), "{found:?}");
            assert_eq!(inode(at, false), Ok(fstat(file).unwrap().st_ino), "{found:?}");
        }
        match (inode(&path, follow), &found) {
            (Ok(real), Found::Present(at, _)) => assert_eq!(inode(at, false), Ok(real)),
            (Ok(_), found) => assert!(matches!(found, Found::Hidden { .. }), "{found:?}"),
            // `FILE/..` is taken by its spelling. The kernel gives up on `..` if anything is renamed meanwhile.
            (Err(Errno::NOTDIR | Errno::AGAIN | Errno::NAMETOOLONG), _) => {}
            (Err(_), found) => assert!(!matches!(found, Found::Present(..)), "{found:?}"),
        }
    }
});
