//! Holding denied and read-only paths that lie inside what is shown.

use std::path::Path;

use super::host::Link;
use super::surveyor::Surveyor;
use crate::policy::plan::Layer;
use crate::view::{Entry, Role, Watched, normalise, parent, steps};

impl Surveyor<'_> {
    /// Covers each denied path, mounts each read-only one over itself, and pins the way to both.
    pub(super) fn protect(&mut self) {
        let mut protected = std::mem::take(&mut self.protected);
        // By bytes, which is quick, a folder still comes before what it holds.
        protected.sort_by(|a, b| {
            (a.trace.path.as_os_str(), b.denied).cmp(&(b.trace.path.as_os_str(), a.denied))
        });
        let mut pinned = None;
        for item in &protected {
            let path = &item.trace.path;
            item.trace.links.iter().for_each(|link| self.hold_link(link));
            if item.trace.links.last().is_some_and(|link| link.path == *path) {
                continue;
            }
            let spot = self.view.locate(path);
            let source = item.trace.source.clone();
            let entry = match spot.entry() {
                Some(Entry::Host(..) | Entry::Proc) if item.denied && !spot.is_private() => {
                    source.map(Entry::Cover)
                }
                Some(Entry::Host(_, Role::Grant { writable: true, layer, .. })) => {
                    let role = Role::Grant { writable: false, mapped: true, layer: layer.clone() };
                    source.map(|source| Entry::Host(source, role))
                }
                _ => continue,
            };
            let watched = spot.is_granted() && (item.denied || entry.is_some());
            if entry.is_some() {
                // A folder can hold many of them, and is pinned once.
                let folder = parent(path).unwrap_or(path);
                if pinned.replace(folder.as_os_str()) != Some(folder.as_os_str()) {
                    self.pin(folder);
                }
                self.view.show(path, entry);
            }
            if watched {
                self.view.node(path).watched = Some(item.trace.watched());
            }
        }
        self.protected = protected;
    }

    /// A tool that could swap a link on the way would move the rule off its file for the next call.
    pub(super) fn hold_link(&mut self, link: &Link) {
        self.pin(&link.path);
        if self.view.locate(&link.path).is_granted() {
            self.view.node(&link.path).watched = Some(Watched::Holds(link.identity));
        }
    }

    /// Pins `path` and the folders above it, up to the writable grant that it lies in.
    fn pin(&mut self, path: &Path) {
        let Some(grant) = self.view.locate(path).mount.filter(|mount| mount.is_writable_grant())
        else {
            return;
        };
        for step in steps(&grant.path, path) {
            self.view.node(step).pinned = true;
        }
    }

    /// Denies beneath `target` what is denied beneath `source`, which is mounted there.
    pub(super) fn cover_in_mount(&mut self, source: &Path, target: &Path) {
        for item in self.protected.iter().filter(|item| item.denied) {
            let Ok(rest) = item.trace.path.strip_prefix(source) else { continue };
            let path = normalise(&target.join(rest));
            let original = self.view.node(&item.trace.path);
            original.watched = Some(item.trace.watched());
            let layer = original.denied.clone().unwrap_or(Layer::BuiltIn);
            if self.view.locate(&path).denied.is_none() {
                self.view.node(&path).denied = Some(layer);
                if let Some(file) = &item.trace.source {
                    self.view.show(&path, Some(Entry::Cover(file.clone())));
                }
            }
        }
    }
}
