//! Lays a plan over the host's present files. It runs for every call, so no view is ever stale.
#![forbid(unsafe_code)]

mod cache;
mod explain;
mod filesystems;
mod follow;
mod git;
mod git_config;
mod git_settings;
mod globs;
mod host;
mod mounts;
mod names;
mod pattern;
mod place;
mod protect;
mod runtime;
mod stalled;
mod system;
mod walk;

use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

pub(crate) use cache::Cache;
pub(crate) use explain::explain_once_made;
pub use explain::{Explanation, explain};
pub(crate) use git_config::answer as answer_git_config;
pub use host::{Caller, HostDir, Owner};
pub use place::{Folder, Place};
pub(crate) use runtime::Runtime;
pub(crate) use system::{NSCD, SYSTEM_FILES};

use self::host::{Blocked, Link, Trace};
use crate::absence::is_shortage;
use crate::policy::Plan;
use crate::policy::plan::{FilePlan, HOME, Layer, PathRule};
use crate::progress::Progress;
use crate::protocol::Rule;
use crate::sandbox::Error;
use crate::sandbox::error::{SHORTAGE, Step};
use crate::view::{Entry, ReadOnly, Role, Source, View};

/// How deep a mount's target may lie, and a glob's match below its grant. Each folder on the way has a cost.
const MAX_DEPTH: usize = 64;
/// A tool's files can give cause for any number.
const MAX_CAUTIONS: usize = 16;

/// A view, with the grants that had to be left out of it and the rules that cannot hold in it.
pub(crate) struct Survey {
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
    /// The warnings about rules that cannot hold.
    cautions: Vec<String>,
    protected: Vec<Protected>,
    glob_bases: Vec<PathBuf>,
    excess: Option<globs::Excess<'a>>,
    /// The restricted paths that could not be followed.
    blocked: Vec<(PathBuf, Box<Blocked>)>,
    /// The symlinks by which grants were named.
    links: Vec<Link>,
}

/// Works out what a call's sandbox shows.
pub(crate) fn survey(
    files: &FilePlan,
    place: &Place,
    runtime: &Runtime,
    progress: &Progress,
) -> Result<Survey, Error> {
    let mut surveyor = Surveyor::new(files, place, progress);
    surveyor.apply_rules()?;
    surveyor.show_system(runtime)?;
    surveyor.check_file_systems()?;
    surveyor.protect();
    surveyor.show_mounts()?;
    surveyor.bridge_private_folders();
    surveyor.allow_only_deletes()?;
    surveyor.warnings.append(&mut surveyor.cautions);
    Ok(Survey { view: surveyor.view, warnings: surveyor.warnings })
}

/// The rules that the host's files keep from holding, in a call's words. What cannot be seen is left out.
pub(crate) fn cautions(plan: &Plan, place: &Place) -> Vec<String> {
    let progress = Progress::default();
    let mut surveyor = Surveyor::new(&plan.files, place, &progress);
    let checked = match surveyor.apply_rules() {
        Ok(()) => surveyor.check_file_systems().and_then(|()| surveyor.allow_only_deletes()),
        Err(Error::Refused(why)) if why.rule == Rule::FilesystemDenied => Err(Error::Refused(why)),
        Err(_) => Ok(()),
    };
    if let Err(refusal) = checked {
        surveyor.cautions.push(format!("calls are refused: {refusal}"));
    }
    surveyor.cautions
}

impl<'a> Surveyor<'a> {
    fn new(files: &'a FilePlan, place: &'a Place, progress: &'a Progress) -> Surveyor<'a> {
        Surveyor {
            files,
            place,
            progress,
            view: View::default(),
            warnings: vec![],
            cautions: vec![],
            protected: vec![],
            glob_bases: vec![],
            excess: None,
            blocked: vec![],
            links: vec![],
        }
    }

    /// Shows the grants, and finds what is denied or read-only.
    fn apply_rules(&mut self) -> Result<(), Error> {
        let files = self.files;
        for rule in &files.denied {
            let trace = self.trace_restriction(&rule.path)?;
            self.deny(&rule.path, trace, &rule.layer);
        }
        let mut read_only = Vec::new();
        for rule in files.read_only.iter().chain(&files.narrowed) {
            let trace = self.trace_restriction(&rule.path)?;
            read_only.push(trace.source.is_some().then(|| trace.clone()));
            self.make_read_only(trace, ReadOnly::Rule(rule.layer.clone()));
        }
        self.show_grants(read_only)?;
        self.deny_globs()?;
        self.protect_repositories()?;
        self.check_blocked()
    }

    /// Comes before each look at a tenant's files. It fails once the call is given up.
    fn step(&self, path: &Path) -> Result<(), Error> {
        self.progress
            .step_at(path)
            .step_or(format_args!("look at {}", path.display()), "call again")
    }

    fn caution(&mut self, words: String) {
        if self.cautions.len() < MAX_CAUTIONS && !self.cautions.contains(&words) {
            self.cautions.push(words);
        }
    }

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
        self.step(&rule.path)?;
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

/// How many descriptors the supervisor may have open, and a sandbox's init likewise.
fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |most| most as usize)
}
