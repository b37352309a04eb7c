use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jsonc_parser::ParseOptions;
use paddock::policy::document::{FALLBACK, MAX_DEPTH, MAX_SIZE, Source};
use paddock::policy::file::PolicyFile;
use paddock::policy::network::{HostEntry, NetworkPlan, NetworkRules, WEB_PORTS};
use paddock::policy::paths::{Anchors, PathSpec};
use paddock::policy::plan::{Delete, HOME, Layer, OnViolation, ProfileLists, Quotas, USER};
use paddock::policy::values::{Cores, Count, Keyword, Size, Span, Word};
use paddock::policy::{
    Addressing, Agent, Ask, AuditSettings, Chosen, Detector, Dir, Effective, Gate, Key, Masking,
    MemorySettings, Plan, Policy, PolicyError, Problem, Refusal, Route, Rules, SessionKey,
    Settings, Setup, Step, SupervisorSettings, WORKER_ID, Wanted, Who, Widening, WorkspaceScope,
};
use paddock::protocol::{
    MemoryScope, Origin, Scope, Session, Tool, ToolCall, Violation, WorkspaceAccess,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::check::{AutoTraits, implements, of};

fn audit_settings_type(value: AuditSettings) {
    let AuditSettings { sync, max_file_size, retention, excerpt_size } = &value;
    of(sync).is::<bool>();
    of(max_file_size).is::<Option<u64>>();
    of(retention).is::<Option<Duration>>();
    of(excerpt_size).is::<usize>();
    implements!(AuditSettings: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

const _: u32 = WORKER_ID;
const _: usize = MAX_SIZE;
const _: usize = MAX_DEPTH;
const _: &str = FALLBACK;

fn document_source_type() {
    let _: fn(Option<&Path>) -> Result<Source, PolicyError> = Source::read_policy;
    let _: fn(&Path) -> Result<Source, PolicyError> = Source::read;
    let _: fn(&str, &[u8]) -> Result<Source, PolicyError> = Source::new;
    let _: for<'s> fn(&'s Source) -> &'s str = Source::name;
    let _: fn(&Source, &str) -> Option<String> = Source::excerpt;
    let _: for<'s> fn(&'s Source) -> &'s str = Source::text;
    let _: fn(&Source) -> Result<Value, PolicyError> = Source::value;
    let _: fn(&Source, Problem) -> PolicyError = Source::locate;
    let _: fn(&Source, Vec<Problem>) -> Vec<PolicyError> = Source::locate_all;
    implements!(Source: AutoTraits + Clone + Debug);
}

fn document_source_parse<T: DeserializeOwned>(this: &Source) -> Result<T, PolicyError> {
    Source::parse(this)
}

fn call_document_typed<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    paddock::policy::document::typed(value)
}

fn addressing_type(value: Addressing) {
    match &value {
        Addressing::Anyone => {}
        Addressing::Owner => {}
        Addressing::OwnerAgents => {}
    }
    implements!(Addressing: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Keyword);
}

fn workspace_scope_type(value: WorkspaceScope) {
    match &value {
        WorkspaceScope::Agent => {}
        WorkspaceScope::Session => {}
    }
    implements!(WorkspaceScope: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Keyword);
}

fn detector_type(value: Detector) {
    match &value {
        Detector::Phone => {}
        Detector::NationalId => {}
        Detector::Email => {}
        Detector::BankCard => {}
        Detector::Secret => {}
    }
    implements!(Detector: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash + AsRef<str> + Keyword);
}

const _: [u16; 2] = WEB_PORTS;

fn paths_anchors_type<'a>(value: Anchors<'a>) {
    let Anchors { workspace, home } = &value;
    of(workspace).is::<Option<&'a Path>>();
    of(home).is::<Option<&'a Path>>();
    implements!(Anchors<'static>: AutoTraits + Clone + Copy + Debug + Default);
}

fn paths_path_spec_type() {
    let _: fn(&PathSpec) -> bool = PathSpec::in_workspace;
    let _: fn(&PathSpec) -> bool = PathSpec::in_home;
    let _: fn(&PathSpec) -> bool = PathSpec::has_star;
    let _: fn(&PathSpec, &Anchors<'_>) -> Option<PathBuf> = PathSpec::path;
    implements!(PathSpec: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + FromStr<Err = String> + Display + for<'de> Deserialize<'de> + JsonSchema);
}

const _: &str = HOME;
const _: &str = USER;

#[derive(Clone, Copy, PartialEq)]
struct OwnKeyword;

impl Keyword for OwnKeyword {
    const NAME: &str = "";
    fn words() -> Vec<(&'static str, Self)> {
        unreachable!()
    }
    fn word(self) -> &'static str {
        unreachable!()
    }
}

fn values_word_type<T>(value: Word<T>) {
    let Word(field0) = &value;
    of(field0).is::<T>();
    implements!(Word<Tool>: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + FromStr<Err = String> + for<'de> Deserialize<'de> + JsonSchema);
}

fn values_size_type(value: Size) {
    let Size(field0) = &value;
    of(field0).is::<Option<u64>>();
    implements!(Size: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + for<'de> Deserialize<'de> + JsonSchema);
}

fn values_span_type(value: Span) {
    let Span(field0) = &value;
    of(field0).is::<Option<Duration>>();
    implements!(Span: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + for<'de> Deserialize<'de> + JsonSchema);
}

fn values_count_type(value: Count) {
    let Count(field0) = &value;
    of(field0).is::<Option<u64>>();
    let _: fn(Count) -> usize = Count::or_most;
    implements!(Count: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + for<'de> Deserialize<'de> + JsonSchema);
}

fn values_cores_type(value: Cores) {
    let Cores(field0) = &value;
    of(field0).is::<Option<u64>>();
    implements!(Cores: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + for<'de> Deserialize<'de> + JsonSchema);
}

fn agent_type(value: Agent) {
    let Agent {
        id,
        workspace,
        workspace_scope,
        team,
        owner,
        addressing,
        memory_scopes,
        max_concurrent,
        ..
    } = &value;
    of(id).is::<String>();
    of(workspace).is::<Option<PathBuf>>();
    of(workspace_scope).is::<WorkspaceScope>();
    of(team).is::<Option<String>>();
    of(owner).is::<Option<String>>();
    of(addressing).is::<Addressing>();
    of(memory_scopes).is::<BTreeSet<MemoryScope>>();
    of(max_concurrent).is::<Option<usize>>();
    implements!(Agent: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn effective_type(value: Effective) {
    let Effective {
        mode,
        confined,
        grants,
        bounds,
        narrowed,
        denied,
        protect_git,
        delete,
        lists,
        network,
        auto_approve,
        approval,
        double_approval,
        denied_tools,
        quotas,
        env,
        masking,
        on_violation,
    } = &value;
    of(mode).is::<Arc<str>>();
    of(confined).is::<bool>();
    // Their type has no public name.
    of(&grants.workspace).is::<Option<Layer>>();
    of(&grants.allowed).is::<Option<Vec<(paddock::policy::paths::PathSpec, Layer)>>>();
    of(&grants.read_only).is::<Option<Vec<(paddock::policy::paths::PathSpec, Layer)>>>();
    let _ = [bounds, &Some(grants.clone())];
    of(narrowed).is::<Vec<(PathSpec, Layer)>>();
    of(denied).is::<Vec<(PathSpec, Layer)>>();
    of(protect_git).is::<Option<Layer>>();
    of(delete).is::<(Delete, Layer)>();
    of(lists).is::<Arc<ProfileLists>>();
    of(network).is::<Arc<NetworkRules>>();
    of(auto_approve).is::<Option<(BTreeSet<Tool>, Layer)>>();
    of(approval).is::<BTreeMap<Tool, Layer>>();
    of(double_approval).is::<BTreeMap<Tool, Layer>>();
    of(denied_tools).is::<BTreeMap<Tool, Layer>>();
    of(quotas).is::<Quotas>();
    of(env).is::<BTreeMap<String, String>>();
    of(masking).is::<Masking>();
    of(on_violation).is::<OnViolation>();
    let _: fn(&Effective, Tool) -> Result<Gate, Layer> = Effective::gate;
    implements!(Effective: AutoTraits + Clone + Debug);
}

fn masking_type(value: Masking) {
    let Masking { detectors, patterns } = &value;
    of(detectors).is::<BTreeSet<Detector>>();
    of(patterns).is::<Vec<(String, String)>>();
    implements!(Masking: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Hash);
}

fn key_type(value: Key) {
    let Key(field0) = &value;
    of(field0).is::<Vec<Step>>();
    let _: fn(&str) -> Key = Key::of;
    let _: fn(&Key, &str) -> Key = Key::then;
    let _: fn(Key, &str) -> Key = Key::name;
    let _: fn(Key, usize) -> Key = Key::index;
    implements!(Key: AutoTraits + Clone + Debug + Default + PartialEq + Eq + Display);
}

fn key_problem(this: Key, cause: impl Into<String>, remedy: impl Into<String>) -> Problem {
    Key::problem(this, cause, remedy)
}

fn policy_error_type(value: PolicyError) {
    let PolicyError { file, line, key, cause, remedy } = &value;
    of(file).is::<String>();
    of(line).is::<Option<usize>>();
    of(key).is::<String>();
    of(cause).is::<String>();
    of(remedy).is::<String>();
    implements!(PolicyError: AutoTraits + Clone + Debug + PartialEq + Eq + std::error::Error + Display);
    implements!(paddock::supervisor::Error: From<PolicyError>);
}

fn problem_type(value: Problem) {
    let Problem { key, cause, remedy } = &value;
    of(key).is::<Key>();
    of(cause).is::<String>();
    of(remedy).is::<String>();
    implements!(Problem: AutoTraits + Clone + Debug);
}

fn refusal_type(value: Refusal) {
    match &value {
        Refusal::Violation(field0) => of(field0).is::<Box<Violation>>(),
        Refusal::Invalid(field0) => of(field0).is::<String>(),
        Refusal::Unavailable(field0) => of(field0).is::<String>(),
    }
    implements!(Refusal: AutoTraits + Clone + Debug + PartialEq + Eq + std::error::Error + Display);
}

fn step_type(value: Step) {
    match &value {
        Step::Name(field0) => of(field0).is::<String>(),
        Step::Index(field0) => of(field0).is::<usize>(),
    }
    implements!(Step: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn call_suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    paddock::policy::suggest(word, known)
}

fn gate_type(value: Gate) {
    let Gate { approvals, key, layer } = &value;
    of(approvals).is::<u32>();
    of(key).is::<&'static str>();
    of(layer).is::<Layer>();
    let _: fn(&Gate) -> String = Gate::why;
    implements!(Gate: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn setup_type(value: Setup) {
    let Setup { own_files, widening } = &value;
    of(own_files).is::<Vec<PathBuf>>();
    of(widening).is::<Widening>();
    implements!(Setup: AutoTraits + Clone + Debug + Default);
}

fn widening_type(value: Widening) {
    let Widening { allowed_paths, read_only_paths, allowed_hosts } = &value;
    of(allowed_paths).is::<Vec<PathBuf>>();
    of(read_only_paths).is::<Vec<PathBuf>>();
    of(allowed_hosts).is::<Vec<HostEntry>>();
    implements!(Widening: AutoTraits + Clone + Debug + Default + PartialEq + Eq);
}

fn ask_type<'a>(value: Ask<'a>) {
    let Ask { tool, own, requested, mounts, access, resources, env } = &value;
    of(tool).is::<Tool>();
    of(own).is::<Option<Dir<'a>>>();
    of(requested).is::<Option<Dir<'a>>>();
    of(mounts).is::<&'a [Dir<'a>]>();
    of(access).is::<Option<WorkspaceAccess>>();
    of(resources).is::<Option<&'a Map<String, Value>>>();
    of(env).is::<Option<&'a BTreeMap<String, String>>>();
    let _: fn(Tool) -> Ask<'a> = Ask::new;
    implements!(Ask<'static>: AutoTraits + Clone + Copy + Debug);
}

fn chosen_type(value: Chosen) {
    match &value {
        Chosen::Binding(field0) => of(field0).is::<usize>(),
        Chosen::Named => {}
        Chosen::Default => {}
    }
    implements!(Chosen: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn route_type(value: Route) {
    let Route {
        policy, uid, agent, chosen, session, shared_memory, rules, listed, approver, ..
    } = &value;
    of(policy).is::<Arc<Policy>>();
    of(uid).is::<u32>();
    of(agent).is::<Arc<Agent>>();
    of(chosen).is::<Chosen>();
    of(session).is::<Option<SessionKey>>();
    of(shared_memory).is::<bool>();
    of(rules).is::<Arc<Rules>>();
    of(listed).is::<bool>();
    of(approver).is::<bool>();
    let _: fn(&Route, Tool) -> Result<Gate, Refusal> = Route::gate;
    let _: fn(&Route, Option<&Origin>) -> Result<(), Refusal> = Route::check_origin;
    let _: fn(&Route, &Ask<'_>) -> Result<Plan, Refusal> = Route::plan;
    let _: fn(
        &Route,
        Option<&BTreeMap<String, String>>,
    ) -> Result<BTreeMap<String, String>, Refusal> = Route::plan_env;
    let _: fn(&Route, &ToolCall) -> Result<Wanted, Refusal> = Route::wanted;
    let _: fn(&Route, &Path) -> bool = Route::opens_as_caller;
    implements!(Route: AutoTraits + Clone);
}

fn who_type<'a>(value: Who<'a>) {
    let Who { agent_id, session, session_key, mode } = &value;
    of(agent_id).is::<Option<&'a str>>();
    of(session).is::<Option<&'a Session>>();
    of(session_key).is::<Option<&'a str>>();
    of(mode).is::<Option<&'a str>>();
    implements!(Who<'static>: AutoTraits + Clone + Copy + Debug + Default + From<&'static ToolCall> + From<&'static Scope>);
}

fn rules_type(value: Rules) {
    let Rules { effective, network, masking, .. } = &value;
    of(effective).is::<Effective>();
    of(network).is::<Arc<NetworkPlan>>();
    of(masking).is::<Masking>();
    implements!(Rules: AutoTraits);
}

fn session_key_type(value: SessionKey) {
    let SessionKey { text } = &value;
    of(text).is::<String>();
    implements!(SessionKey: AutoTraits + Clone + Debug + PartialEq + Eq + Hash + Display);
}

fn dir_type<'a>(value: Dir<'a>) {
    let Dir { path, owner } = &value;
    of(path).is::<&'a Path>();
    of(owner).is::<u32>();
    implements!(Dir<'static>: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn wanted_type(value: Wanted) {
    let Wanted { own, per_session, requested } = &value;
    of(own).is::<Option<PathBuf>>();
    of(per_session).is::<bool>();
    of(requested).is::<Option<PathBuf>>();
    implements!(Wanted: AutoTraits + Clone + Debug + Default + PartialEq + Eq);
}

fn policy_type(value: Policy) {
    let Policy { digest, settings, .. } = &value;
    of(digest).is::<String>();
    of(settings).is::<Settings>();
    let _: fn(&Policy, Option<&str>) -> Option<Effective> = Policy::effective;
    let _: fn(Option<&Path>, &Setup) -> Result<Policy, PolicyError> = Policy::load;
    let _: fn(&str, &str, &Setup) -> Result<Policy, PolicyError> = Policy::parse;
    let _: fn(&Policy) -> bool = Policy::is_fallback;
    let _: fn(&Policy, Option<&str>) -> Option<Value> = Policy::show;
    let _: fn(&Policy) -> Vec<PolicyError> = Policy::warnings;
    let _: for<'s> fn(&'s Policy) -> &'s Source = Policy::source;
    let _: for<'s> fn(&'s Policy) -> &'s PolicyFile = Policy::file;
    let _: for<'s> fn(&'s Policy) -> &'s [Arc<Agent>] = Policy::agents;
    let _: for<'s> fn(&'s Policy, &str) -> Option<&'s Arc<Agent>> = Policy::agent;
    let _: for<'s> fn(&'s Policy) -> Option<&'s Arc<Agent>> = Policy::default_agent;
    let _: for<'s> fn(&'s Policy) -> &'s Arc<[PathBuf]> = Policy::tool_writable;
    let _: fn(&Policy, u32) -> bool = Policy::is_approver;
    let _: fn(&Policy, u32, &str) -> bool = Policy::is_listed;
    implements!(Policy: AutoTraits);
}

fn policy_route<'a>(
    this: &Arc<Policy>,
    uid: u32,
    who: impl Into<Who<'a>>,
) -> Result<Route, Refusal> {
    Policy::route(this, uid, who)
}

fn settings_type(value: Settings) {
    let Settings { supervisor, memory, audit, metrics_port } = &value;
    of(supervisor).is::<SupervisorSettings>();
    of(memory).is::<MemorySettings>();
    of(audit).is::<AuditSettings>();
    of(metrics_port).is::<Option<u16>>();
    implements!(Settings: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn supervisor_settings_type(value: SupervisorSettings) {
    let SupervisorSettings { max_concurrent, max_queued, approval_timeout, uid_range } = &value;
    of(max_concurrent).is::<usize>();
    of(max_queued).is::<usize>();
    of(approval_timeout).is::<Option<Duration>>();
    of(uid_range).is::<RangeInclusive<u32>>();
    implements!(SupervisorSettings: AutoTraits + Clone + Debug + PartialEq + Eq);
}

fn memory_settings_type(value: MemorySettings) {
    let MemorySettings { private_ttl, team_ttl } = &value;
    of(private_ttl).is::<Option<Duration>>();
    of(team_ttl).is::<Option<Duration>>();
    implements!(MemorySettings: AutoTraits + Clone + Copy + Debug + PartialEq + Eq);
}

fn functions() {
    let _: fn() -> ParseOptions = paddock::policy::document::syntax;
    let _: fn(&Path) -> PathBuf = paddock::policy::paths::normalise;
    let _: fn(&Path, &Path) -> bool = paddock::policy::paths::beneath;
    let _: fn(&Path, &Path) -> bool = paddock::policy::paths::overlap;
    let _: fn(&str) -> (Vec<&str>, &str) = paddock::policy::plan::split_quiet_entry;
}
