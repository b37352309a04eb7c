//! Folders that a test may fill.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

/// An ordinary user and group id. It owns what [`Scratch`] makes, and needs no account.
pub const USER: u32 = 61_000;

/// A root-owned folder outside `/tmp` that any user can enter. It is removed on drop.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        let parent = std::env::var_os("PADDOCK_TEST_SCRATCH").unwrap_or("/var/tmp".into());
        let parent = fs::canonicalize(parent).expect("the folder for scratch folders");
        let dir = tempfile::Builder::new().prefix("paddock-test-").tempdir_in(parent).unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Scratch(dir)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The absolute path of `relative`, as text for a command or a policy.
    pub fn at(&self, relative: &str) -> String {
        self.path().join(relative).to_str().unwrap().to_owned()
    }

    /// Makes a folder and any missing parent, owned by [`USER`].
    pub fn dir(&self, relative: impl AsRef<Path>) -> PathBuf {
        let mut path = self.path().to_owned();
        for part in relative.as_ref() {
            path.push(part);
            if !path.exists() {
                fs::create_dir(&path).unwrap();
                chown(&path, Some(USER), Some(USER)).unwrap();
            }
        }
        path
    }

    /// Writes a file and makes any missing parent, owned by [`USER`].
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.dir(Path::new(relative).parent().unwrap());
        let path = self.path().join(relative);
        fs::write(&path, content).unwrap();
        chown(&path, Some(USER), Some(USER)).unwrap();
        path
    }

    /// A file's text, or `None` if there is no such file.
    pub fn read(&self, relative: &str) -> Option<String> {
        fs::read_to_string(self.path().join(relative)).ok()
    }
}
