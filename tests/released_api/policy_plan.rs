use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use paddock::policy::Plan;
use paddock::policy::network::NetworkPlan;
use paddock::policy::plan::{
    Delete, FilePlan, GlobRule, Layer, OnViolation, PathRule, ProfileLists, Quotas,
};
use paddock::policy::values::Keyword;
use serde::{Deserialize, Serialize};

use crate::check::{AutoTraits, implements, of};

fn plan_plan_reexport(value: paddock::policy::plan::Plan) {
    of(&value).is::<Plan>();
}

fn plan_type(value: Plan) {
    let Plan { mode, confined, files, network, quotas, env, on_violation } = &value;
    of(mode).is::<String>();
    of(confined).is::<bool>();
    of(files).is::<FilePlan>();
    of(network).is::<Arc<NetworkPlan>>();
    of(quotas).is::<Quotas>();
    of(env).is::<BTreeMap<String, String>>();
    of(on_violation).is::<OnViolation>();
    implements!(Plan: AutoTraits + Clone + Debug + PartialEq);
}

fn plan_layer_type(value: Layer) {
    match &value {
        Layer::BuiltIn => {}
        Layer::Profile(field0) => of(field0).is::<Arc<str>>(),
        Layer::Global => {}
        Layer::Agent(field0) => of(field0).is::<Arc<str>>(),
        Layer::Request => {}
    }
    implements!(Layer: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + Serialize + for<'de> Deserialize<'de> + Display);
}

fn plan_path_rule_type(value: PathRule) {
    let PathRule { path, layer } = &value;
    of(path).is::<PathBuf>();
    of(layer).is::<Layer>();
    implements!(PathRule: AutoTraits + Clone + Debug + PartialEq + Eq + Hash);
}

fn plan_glob_rule_type(value: GlobRule) {
    let GlobRule { base, pattern, layer } = &value;
    of(base).is::<Option<PathBuf>>();
    of(pattern).is::<String>();
    of(layer).is::<Layer>();
    implements!(GlobRule: AutoTraits + Clone + Debug + PartialEq + Eq + Hash);
}

fn plan_file_plan_type(value: FilePlan) {
    let FilePlan {
        writable,
        read_only,
        narrowed,
        denied,
        denied_globs,
        protect_git,
        delete,
        delete_layer,
        lists,
        tool_writable,
    } = &value;
    of(writable).is::<Vec<PathRule>>();
    of(read_only).is::<Vec<PathRule>>();
    of(narrowed).is::<Vec<PathRule>>();
    of(denied).is::<Vec<PathRule>>();
    of(denied_globs).is::<Vec<GlobRule>>();
    of(protect_git).is::<Option<Layer>>();
    of(delete).is::<Delete>();
    of(delete_layer).is::<Layer>();
    of(lists).is::<Arc<ProfileLists>>();
    of(tool_writable).is::<Arc<[PathBuf]>>();
    implements!(FilePlan: AutoTraits + Clone + Debug + PartialEq);
}

fn plan_profile_lists_type(value: ProfileLists) {
    let ProfileLists { runtime, quiet, build_caches, replacing_programs } = &value;
    of(runtime).is::<Vec<String>>();
    of(quiet).is::<Vec<String>>();
    of(build_caches).is::<Vec<String>>();
    of(replacing_programs).is::<Vec<String>>();
    implements!(ProfileLists: AutoTraits + Clone + Debug + Default + PartialEq + Eq);
}

fn plan_delete_type(value: Delete) {
    match &value {
        Delete::Allow => {}
        Delete::Confirm => {}
        Delete::Deny => {}
    }
    implements!(Delete: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + for<'de> Deserialize<'de>);
}

fn plan_on_violation_type(value: OnViolation) {
    match &value {
        OnViolation::Report => {}
        OnViolation::Fail => {}
        OnViolation::Kill => {}
    }
    implements!(OnViolation: AutoTraits + Keyword + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + for<'de> Deserialize<'de>);
}

fn plan_quotas_type(value: Quotas) {
    let Quotas { time, memory, file_size, output, processes, cpu_millis, session_disk } = &value;
    of(time).is::<Option<Duration>>();
    of(memory).is::<Option<u64>>();
    of(file_size).is::<Option<u64>>();
    of(output).is::<Option<u64>>();
    of(processes).is::<Option<u64>>();
    of(cpu_millis).is::<Option<u64>>();
    of(session_disk).is::<Option<u64>>();
    let _: fn(Quotas, Quotas) -> Quotas = Quotas::narrowed;
    implements!(Quotas: AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + Hash);
}
