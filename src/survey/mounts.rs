//! A request's `mounts`.

use std::path::{Path, PathBuf};

use super::grants::check_place;
use super::host::{HostDir, trace};
use super::surveyor::{MAX_DEPTH, Surveyor};
use crate::absence::is_shortage;
use crate::policy::plan::Layer;
use crate::setup_error::{Error, SHORTAGE};
use crate::view::{Entry, Role, Source, normalise};

/// The most denied paths in all of a request's mounts. Each takes a mount of its own wherever it is shown.
const MAX_COVERS: usize = 2_000;

impl Surveyor<'_> {
    pub(super) fn show_mounts(&mut self) -> Result<(), Error> {
        let mounts = &self.place.mounts;
        let denied = self.protected.iter().filter(|item| item.denied).map(|item| &item.trace.path);
        let covers =
            denied.flat_map(|path| mounts.iter().filter(|it| path.starts_with(&it.0.path)));
        if covers.count() > MAX_COVERS {
            return Err(Error::Invalid(format!(
                "mounts: together they hold more than {MAX_COVERS} denied paths; mount fewer or smaller folders"
            )));
        }
        mounts.iter().try_for_each(|(source, target)| self.show_mount(source, target))
    }

    /// Shows one of a request's `mounts`, under the denials that hold for its source.
    fn show_mount(&mut self, from: &HostDir, target: &Path) -> Result<(), Error> {
        let target = self.mount_target(target)?;
        if self
            .view
            .nodes()
            .iter()
            .any(|node| node.denied.is_some() && from.path.starts_with(&node.path))
        {
            return Err(Error::refused(
                &from.path,
                "is a denied path",
                "mount a folder that policy does not deny",
            ));
        }
        let role = Role::Grant {
            writable: false,
            mapped: self.place.owner.uid != 0,
            layer: Layer::Request,
        };
        let mut source = from.source.clone();
        if self.view.locate(&target).is_granted() {
            // The mount point is the host's, so a spare is only good while that folder is untouched.
            self.step(&target)?;
            let point = match trace(&target) {
                Err(error) if is_shortage(&error) => {
                    return Err(Error::unavailable("look at a mount target", error, SHORTAGE));
                }
                point => {
                    point.ok().filter(|point| point.links.is_empty()).and_then(|point| point.source)
                }
            };
            let point = point.filter(Source::is_folder).ok_or_else(|| {
                let target = target.display();
                Error::Invalid(format!(
                    "the mount target {target} lies in a grant, so it must be a folder that exists"
                ))
            })?;
            source = source.mounted_on(&point);
        } else {
            source = source.whatever_its_age();
        }
        for folder in target.ancestors() {
            let node = self.view.node(folder);
            node.invented |= !node.shown;
        }
        self.view.show(&target, Some(Entry::Host(source, role)));
        self.cover_in_mount(&from.path, &target);
        Ok(())
    }

    fn mount_target(&self, target: &Path) -> Result<PathBuf, Error> {
        let mut path = normalise(target);
        if path.iter().skip(1).count() > MAX_DEPTH {
            return Err(Error::Invalid(format!(
                "mounts: a target is more than {MAX_DEPTH} folders deep; choose a shorter one"
            )));
        }
        if let Some(workspace) = &self.place.workspace
            && let Ok(rest) = path.strip_prefix(&workspace.named)
        {
            path = normalise(&workspace.path.join(rest));
        }
        check_place(&path)?;
        let spot = self.view.locate(&path);
        let shows_more = spot.node.is_some_and(|node| node.shown);
        let usable = spot.is_skeleton() || spot.is_granted() || spot.is_private();
        if !target.is_absolute() || shows_more || !usable || spot.denied.is_some() {
            let target = target.display();
            return Err(Error::Invalid(format!(
                "the mount target {target} is not an absolute path that is free"
            )));
        }
        Ok(path)
    }
}
