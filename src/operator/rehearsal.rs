//! A private supervisor with throwaway folders, for `doctor` and `test`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Error;
use crate::client::{self, PrivateOptions, PrivateSupervisor};

/// `nobody`. A root-owned workspace would be refused on a file system that cannot be idmapped.
const OWNER: u32 = 65534;

/// A folder that is removed on drop, with a policy, a supervisor's state and workspaces in it.
pub struct Rehearsal(TempDir, PathBuf);

impl Rehearsal {
    pub fn new() -> Result<Rehearsal, Error> {
        if !rustix::process::geteuid().is_root() {
            return Err(Error::Io {
                step: "start a supervisor".into(),
                cause: io::Error::other("that needs root; use sudo"),
            });
        }
        let make = |parent: &Path| {
            let folder = tempfile::Builder::new().prefix("paddock-").tempdir_in(parent)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
            let path = folder.path().canonicalize()?;
            Ok::<_, io::Error>(Rehearsal(folder, path))
        };
        // A sandbox has a /tmp of its own, so what is hidden in the host's is never reported.
        make(Path::new("/var/tmp"))
            .or_else(|_| make(&std::env::temp_dir()))
            .map_err(Error::at("make a temporary folder"))
    }

    /// Where `name` is, or would be.
    pub fn path(&self, name: &str) -> PathBuf {
        self.1.join(name)
    }

    /// Makes the folder `name` with these files in it. A name that ends in `/` is a folder.
    pub fn fill<'a>(
        &self,
        name: &str,
        files: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Result<PathBuf, Error> {
        let top = self.path(name);
        // It is given away only when it is full, so that no other user can redirect a write.
        let mut made = vec![top.clone()];
        let filled = fs::create_dir(&top).and_then(|()| {
            for (name, content) in files {
                let path = top.join(name);
                if name.ends_with('/') {
                    fs::create_dir_all(&path)?;
                } else {
                    fs::create_dir_all(path.parent().unwrap_or(&top))?;
                    fs::write(&path, content)?;
                }
                made.extend(path.ancestors().take_while(|step| *step != top).map(PathBuf::from));
            }
            made.sort();
            made.dedup();
            made.iter().rev().try_for_each(|path| chown(path, Some(OWNER), Some(OWNER)))
        });
        filled.map_err(Error::at(format!("prepare the files in {}", top.display())))?;
        Ok(top)
    }

    /// Starts a supervisor on a policy file.
    pub fn serve(&self, policy: &Path) -> Result<PrivateSupervisor, client::Error> {
        let directory = Some(self.0.path().join("supervisor"));
        PrivateSupervisor::start(&PrivateOptions {
            config: Some(policy.into()),
            directory,
            ..Default::default()
        })
    }

    /// Saves a policy's text.
    pub fn save_policy(&self, text: &str) -> Result<PathBuf, Error> {
        let path = self.path("policy.json5");
        let file = fs::File::create_new(&path)
            .and_then(|file| file.set_permissions(Permissions::from_mode(0o600)));
        file.and_then(|()| fs::write(&path, text)).map_err(Error::at("save the policy"))?;
        Ok(path)
    }
}
