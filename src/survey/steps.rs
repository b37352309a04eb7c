//! A survey's steps, in order.

use super::kept::Pass;
use super::place::Place;
use super::project::Closed;
use super::runtime::Runtime;
use super::surveyor::Surveyor;
use crate::policy::call::FilePlan;
use crate::policy::call::Plan;
use crate::policy::plan::Layer;
use crate::progress::Progress;
use crate::protocol::Rule;
use crate::setup_error::Error;
use crate::view::{ReadOnly, View};

/// A view, with the grants that had to be left out of it and the rules that cannot hold in it.
pub(crate) struct Survey {
    pub view: View,
    pub warnings: Vec<String>,
}

/// Works out what a call's sandbox shows.
pub(super) fn survey(
    files: &FilePlan,
    place: &Place,
    runtime: &Runtime,
    progress: &Progress,
) -> Result<Survey, Error> {
    survey_with(files, place, runtime, progress, None)
}

/// The same, sparing the walks whose results are `kept`.
pub(super) fn survey_with(
    files: &FilePlan,
    place: &Place,
    runtime: &Runtime,
    progress: &Progress,
    kept: Option<&Pass>,
) -> Result<Survey, Error> {
    let mut surveyor = Surveyor { kept, ..Surveyor::new(files, place, progress) };
    surveyor.view.owner = place.owner.uid;
    surveyor.apply_rules(runtime)?;
    surveyor.show_system(runtime)?;
    surveyor.view.acts_as = Some((place.owner.uid, place.owner.gid));
    surveyor.show_settings();
    surveyor.show_owners_git()?;
    surveyor.show_devices()?;
    surveyor.check_file_systems()?;
    surveyor.protect();
    surveyor.show_mounts()?;
    surveyor.mount_tls_files(runtime);
    surveyor.bridge_private_folders();
    surveyor.allow_only_deletes()?;
    surveyor.warnings.append(&mut surveyor.gaps);
    Ok(Survey { view: surveyor.view, warnings: surveyor.warnings })
}

/// The rules that the host's files keep from holding, in a call's words. What cannot be seen is left out.
pub(crate) fn gaps(plan: &Plan, place: &Place) -> Vec<String> {
    let progress = Progress::default();
    let mut surveyor = Surveyor::new(&plan.files, place, &progress);
    let checked = match Runtime::find(&plan.files.lists).and_then(|it| surveyor.apply_rules(&it)) {
        Ok(()) => surveyor.check_file_systems().and_then(|()| surveyor.allow_only_deletes()),
        Err(Error::Refused(why)) if why.rule == Rule::FilesystemDenied => Err(Error::Refused(why)),
        Err(_) => Ok(()),
    };
    if let Err(refusal) = checked.and_then(|()| surveyor.show_devices()) {
        surveyor.gaps.push(format!("calls are refused: {refusal}"));
    }
    surveyor.gaps
}

impl Surveyor<'_> {
    /// Shows the grants, and finds what is denied or read-only.
    fn apply_rules(&mut self, runtime: &Runtime) -> Result<(), Error> {
        let files = self.files;
        for rule in &files.denied {
            let trace = self.trace_restriction(&rule.path)?;
            self.deny(&rule.path, trace, &rule.layer);
        }
        let (mut read_only, mut closed) = (Vec::new(), Vec::new());
        for (index, rule) in files.read_only.iter().chain(&files.narrowed).enumerate() {
            let trace = self.trace_restriction(&rule.path)?;
            if !files.project.exceptions.is_empty() {
                let can_open = index < files.read_only.len() && rule.layer != Layer::Request;
                closed.push(Closed { path: trace.path.clone(), can_open });
            }
            read_only.push(trace.source.is_some().then(|| trace.clone()));
            self.make_read_only(trace, ReadOnly::Rule(rule.layer.clone()));
        }
        self.show_grants(read_only)?;
        self.open_exceptions(&closed)?;
        self.show_toolchains(true)?;
        self.deny_globs(runtime)?;
        self.show_toolchains(false)?;
        self.protect_autorun()?;
        self.protect_repositories()?;
        self.check_blocked()
    }
}
