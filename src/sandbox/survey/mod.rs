//! Lays a plan over the host's present files. It runs for every call, so no view is ever stale.

mod follow;
mod git;
mod globs;
mod protect;
mod runtime;
mod system;

use std::path::{Path, PathBuf};

pub(super) use runtime::Runtime;
pub(super) use system::{NSCD, SYSTEM_FILES};

use super::error::SHORTAGE;
use super::host::{Blocked, Link, Trace, trace};
use super::{Error, HostDir, Place};
use crate::absence::is_shortage;
use crate::policy::plan::{FilePlan, HOME, Layer, PathRule};
use crate::progress::Progress;
use crate::view::{Entry, ReadOnly, Role, Source, View, normalise};

/// A view, and the grants that had to be left out of it.
pub(super) struct Survey {
    pub view: View,
    pub warnings: Vec<String>,
}

/// A path that a rule denies or makes read-only.
struct Protected {
    trace: Trace,
    denied: bool,
}

struct Surveyor<'a> {
    files: &'a FilePlan,
    place: &'a Place,
    progress: &'a Progress,
    view: View,
    warnings: Vec<String>,
    protected: Vec<Protected>,
    /// The restricted paths that could not be followed.
    blocked: Vec<(PathBuf, Box<Blocked>)>,
    /// The symlinks by which grants were named.
    links: Vec<Link>,
}

/// Works out what a call's sandbox shows.
pub(super) fn survey(
    files: &FilePlan,
    place: &Place,
    runtime: &Runtime,
    progress: &Progress,
) -> Result<Survey, Error> {
    let mut surveyor = Surveyor {
        files,
        place,
        progress,
        view: View::default(),
        warnings: vec![],
        protected: vec![],
        blocked: vec![],
        links: vec![],
    };
    for rule in &files.denied {
        let trace = surveyor.trace_restriction(&rule.path);
        surveyor.deny(&rule.path, trace, &rule.layer);
    }
    let mut read_only = Vec::new();
    for rule in files.read_only.iter().chain(&files.narrowed) {
        let trace = surveyor.trace_restriction(&rule.path);
        read_only.push(trace.source.is_some().then(|| trace.clone()));
        surveyor.make_read_only(trace, ReadOnly::Rule(rule.layer.clone()));
    }
    surveyor.show_grants(read_only)?;
    surveyor.deny_globs()?;
    surveyor.protect_repositories()?;
    surveyor.check_blocked()?;
    surveyor.show_system(runtime)?;
    surveyor.protect();
    for (source, target) in &place.mounts {
        surveyor.show_mount(source, target)?;
    }
    surveyor.bridge_private_folders();
    Ok(Survey { view: surveyor.view, warnings: surveyor.warnings })
}

impl Surveyor<'_> {
    fn deny(&mut self, path: &Path, trace: Trace, layer: &Layer) {
        for path in [path, &trace.path] {
            self.view.node(path).denied.get_or_insert_with(|| layer.clone());
        }
        self.protected.push(Protected { trace, denied: true });
    }

    fn make_read_only(&mut self, trace: Trace, why: ReadOnly) {
        self.view.node(&trace.path).read_only.get_or_insert(why);
        self.protected.push(Protected { trace, denied: false });
    }

    /// `read_only` has what was found at each read-only rule.
    fn show_grants(&mut self, read_only: Vec<Option<Trace>>) -> Result<(), Error> {
        let writable = self.files.writable.iter().map(|rule| (rule, None, true));
        let read_only =
            self.files.read_only.iter().zip(read_only).map(|(rule, known)| (rule, known, false));
        let mut grants = Vec::new();
        for (rule, known, writable) in writable.chain(read_only) {
            let opened = self.open_grant(rule, known)?;
            grants.extend(opened.map(|(path, source)| (path, source, writable, &rule.layer)));
        }
        grants.sort_by(|a, b| a.0.cmp(&b.0));
        for (path, source, writable, layer) in grants {
            let spot = self.view.locate(&path);
            if spot.denied.is_none() && !spot.is_granted() {
                let mapped = writable || self.place.owner.uid != 0;
                let role = Role::Grant {
                    writable: writable && spot.read_only.is_none(),
                    mapped,
                    layer: layer.clone(),
                };
                self.view.show(&path, Some(Entry::Host(source.whatever_its_age(), role)));
            }
        }
        Ok(())
    }

    fn open_grant(
        &mut self,
        rule: &PathRule,
        known: Option<Trace>,
    ) -> Result<Option<(PathBuf, Source)>, Error> {
        let shown = rule.path.display();
        let left_out = match known
            .map_or_else(|| self.trace(&rule.path), Ok)
            .map_err(|blocked| blocked.cause)
        {
            Err(error) if is_shortage(&error) => {
                return Err(Error::unavailable(format_args!("open {shown}"), error, SHORTAGE));
            }
            Err(error) => format!("cannot be opened: {error}"),
            Ok(trace) => match (self.untrusted_link(&trace), &trace.source) {
                (_, None) => "does not exist".into(),
                (Some(link), _) => {
                    format!("leads through the symlink {}, which is not followed", link.display())
                }
                (None, Some(source)) => {
                    check_place(&trace.path)?;
                    self.links.extend(trace.links.iter().cloned());
                    return Ok(Some((trace.path.clone(), source.clone())));
                }
            },
        };
        self.warnings.push(format!("the granted path {shown} {left_out}"));
        Ok(None)
    }

    /// This call's own grants count as a tool's to write, besides every agent's.
    fn untrusted_link<'t>(&self, trace: &'t Trace) -> Option<&'t Path> {
        trace.links.first()?;
        let own = self.files.writable.iter().map(|rule| &rule.path);
        let own = own.chain(self.place.workspace.iter().map(|workspace| &workspace.path));
        trace.untrusted_link(
            &own.chain(self.files.tool_writable.iter()).cloned().collect::<Vec<_>>(),
        )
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

/// The sandbox's own `/proc`, `/dev` and `/run` cannot be replaced by the host's.
fn check_place(path: &Path) -> Result<(), Error> {
    let own =
        Path::new(HOME).starts_with(path) || path.starts_with("/proc") || path.starts_with(NSCD);
    if own
        || (path.starts_with("/dev")
            && !path.parent().is_some_and(|parent| parent.starts_with("/dev/shm")))
    {
        let hint = "grant a folder that is not, and does not hold, /proc, /dev or /run/paddock";
        return Err(Error::refused(
            path,
            "cannot be granted, because the sandbox has its own",
            hint,
        ));
    }
    Ok(())
}
