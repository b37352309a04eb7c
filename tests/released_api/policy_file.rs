use std::collections::BTreeMap;
use std::fmt::Debug;
use std::num::NonZeroU16;

use paddock::policy::file::{
    Account, AgentMemorySection, AgentSection, AgentsSection, AuditSection, BindingSection,
    ChannelSection, ClientSection, FilesystemSection, GroupSessionScope, MaskingSection,
    MatchSection, MemorySection, MetricsSection, PeerSection, PolicyFile, Resources,
    SandboxSection, SecuritySection, SupervisorSection, ToolsSection,
};
use paddock::policy::network::NetworkSection;
use paddock::policy::paths::PathSpec;
use paddock::policy::plan::{Delete, OnViolation, Quotas};
use paddock::policy::values::{Cores, Count, Keyword, Size, Span, Word};
use paddock::policy::{Addressing, Detector, Key, WorkspaceScope};
use paddock::protocol::{ChatType, MemoryScope, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::check::{AutoTraits, implements, of};

fn file_policy_file_type(value: PolicyFile) {
    let PolicyFile {
        schema,
        security,
        profiles,
        agents,
        bindings,
        channels,
        memory,
        clients,
        supervisor,
        audit,
        metrics,
    } = &value;
    of(schema).is::<Option<String>>();
    of(security).is::<SecuritySection>();
    of(profiles).is::<BTreeMap<String, SandboxSection>>();
    of(agents).is::<AgentsSection>();
    of(bindings).is::<Vec<BindingSection>>();
    of(channels).is::<BTreeMap<String, ChannelSection>>();
    of(memory).is::<MemorySection>();
    of(clients).is::<Vec<ClientSection>>();
    of(supervisor).is::<SupervisorSection>();
    of(audit).is::<AuditSection>();
    of(metrics).is::<MetricsSection>();
    implements!(PolicyFile: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_policy_file_layers(this: &PolicyFile) -> impl Iterator<Item = (Key, &SandboxSection)> {
    PolicyFile::layers(this)
}

fn file_security_section_type(value: SecuritySection) {
    let SecuritySection { sandbox } = &value;
    of(sandbox).is::<SandboxSection>();
    implements!(SecuritySection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_agents_section_type(value: AgentsSection) {
    let AgentsSection { list } = &value;
    of(list).is::<Vec<AgentSection>>();
    implements!(AgentsSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_agent_section_type(value: AgentSection) {
    let AgentSection {
        id,
        workspace,
        default,
        team,
        owner,
        addressing,
        workspace_scope,
        max_concurrent,
        memory,
        sandbox,
        model,
        name,
        identity,
    } = &value;
    of(id).is::<String>();
    of(workspace).is::<Option<String>>();
    of(default).is::<bool>();
    of(team).is::<Option<String>>();
    of(owner).is::<Option<String>>();
    of(addressing).is::<Option<Word<Addressing>>>();
    of(workspace_scope).is::<Option<Word<WorkspaceScope>>>();
    of(max_concurrent).is::<Option<Count>>();
    of(memory).is::<AgentMemorySection>();
    of(sandbox).is::<SandboxSection>();
    of(model).is::<Option<Value>>();
    of(name).is::<Option<Value>>();
    of(identity).is::<Option<Value>>();
    implements!(AgentSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_agent_memory_section_type(value: AgentMemorySection) {
    let AgentMemorySection { scopes } = &value;
    of(scopes).is::<Option<Vec<Word<MemoryScope>>>>();
    implements!(AgentMemorySection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_binding_section_type(value: BindingSection) {
    let BindingSection { agent_id, matches } = &value;
    of(agent_id).is::<String>();
    of(matches).is::<MatchSection>();
    implements!(BindingSection: AutoTraits + Clone + Debug + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_match_section_type(value: MatchSection) {
    let MatchSection { channel, account_id, peer } = &value;
    of(channel).is::<Option<String>>();
    of(account_id).is::<Option<String>>();
    of(peer).is::<PeerSection>();
    implements!(MatchSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_peer_section_type(value: PeerSection) {
    let PeerSection { kind, id } = &value;
    of(kind).is::<Option<Word<ChatType>>>();
    of(id).is::<Option<String>>();
    implements!(PeerSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_channel_section_type(value: ChannelSection) {
    let ChannelSection {
        separate_session_by_conversation,
        group_session_scope,
        shared_memory_across_conversations,
    } = &value;
    of(separate_session_by_conversation).is::<Option<bool>>();
    of(group_session_scope).is::<Option<Word<GroupSessionScope>>>();
    of(shared_memory_across_conversations).is::<Option<bool>>();
    implements!(ChannelSection: AutoTraits + Clone + Copy + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_memory_section_type(value: MemorySection) {
    let MemorySection { private_ttl, team_ttl } = &value;
    of(private_ttl).is::<Option<Span>>();
    of(team_ttl).is::<Option<Span>>();
    implements!(MemorySection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_client_section_type(value: ClientSection) {
    let ClientSection { user, agents, workspace_roots, approver } = &value;
    of(user).is::<Account>();
    of(agents).is::<Option<Vec<String>>>();
    of(workspace_roots).is::<Vec<String>>();
    of(approver).is::<bool>();
    implements!(ClientSection: AutoTraits + Clone + Debug + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_account_type(value: Account) {
    match &value {
        Account::Uid(field0) => of(field0).is::<u32>(),
        Account::Name(field0) => of(field0).is::<String>(),
    }
    let _: fn(&Account) -> Option<u32> = Account::uid;
    implements!(Account: AutoTraits + Clone + Debug + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_supervisor_section_type(value: SupervisorSection) {
    let SupervisorSection { max_concurrent, max_queued, approval_timeout, uid_range } = &value;
    of(max_concurrent).is::<Option<Count>>();
    of(max_queued).is::<Option<Count>>();
    of(approval_timeout).is::<Option<Span>>();
    of(uid_range).is::<Option<[u32; 2]>>();
    implements!(SupervisorSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_audit_section_type(value: AuditSection) {
    let AuditSection { sync, max_file_size, retention, excerpt_size } = &value;
    of(sync).is::<Option<bool>>();
    of(max_file_size).is::<Option<Size>>();
    of(retention).is::<Option<Span>>();
    of(excerpt_size).is::<Option<Size>>();
    implements!(AuditSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_metrics_section_type(value: MetricsSection) {
    let MetricsSection { port } = &value;
    of(port).is::<Option<NonZeroU16>>();
    implements!(MetricsSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_addressing_reexport(value: paddock::policy::file::Addressing) {
    of(&value).is::<Addressing>();
}

fn file_workspace_scope_reexport(value: paddock::policy::file::WorkspaceScope) {
    of(&value).is::<WorkspaceScope>();
}

fn file_group_session_scope_type(value: GroupSessionScope) {
    match &value {
        GroupSessionScope::Group => {}
        GroupSessionScope::Sender => {}
    }
    implements!(GroupSessionScope: AutoTraits + Clone + Copy + Debug + PartialEq + Eq + Keyword);
}

fn file_detector_reexport(value: paddock::policy::file::Detector) {
    of(&value).is::<Detector>();
}

fn file_sandbox_section_type(value: SandboxSection) {
    let SandboxSection {
        enabled,
        mode,
        extends,
        filesystem,
        network,
        tools,
        resources,
        env,
        masking,
        on_violation,
    } = &value;
    of(enabled).is::<Option<bool>>();
    of(mode).is::<Option<String>>();
    of(extends).is::<Option<String>>();
    of(filesystem).is::<FilesystemSection>();
    of(network).is::<NetworkSection>();
    of(tools).is::<ToolsSection>();
    of(resources).is::<Resources>();
    of(env).is::<BTreeMap<String, String>>();
    of(masking).is::<MaskingSection>();
    of(on_violation).is::<Option<Word<OnViolation>>>();
    let _: for<'s> fn(&'s SandboxSection) -> Option<&'s str> = SandboxSection::own_mode;
    implements!(SandboxSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_filesystem_section_type(value: FilesystemSection) {
    let FilesystemSection {
        grant_workspace,
        allowed_paths,
        read_only_paths,
        denied_paths,
        delete,
        protect_git,
        runtime_paths,
        quiet_paths,
        build_caches,
        replacing_programs,
    } = &value;
    of(grant_workspace).is::<Option<bool>>();
    of(allowed_paths).is::<Option<Vec<PathSpec>>>();
    of(read_only_paths).is::<Option<Vec<PathSpec>>>();
    of(denied_paths).is::<Vec<PathSpec>>();
    of(delete).is::<Option<Word<Delete>>>();
    of(protect_git).is::<Option<bool>>();
    of(runtime_paths).is::<Vec<String>>();
    of(quiet_paths).is::<Vec<String>>();
    of(build_caches).is::<Vec<String>>();
    of(replacing_programs).is::<Vec<String>>();
    implements!(FilesystemSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_tools_section_type(value: ToolsSection) {
    let ToolsSection { auto_approve, require_approval, require_double_approval, denied } = &value;
    of(auto_approve).is::<Option<Vec<Word<Tool>>>>();
    of(require_approval).is::<Vec<Word<Tool>>>();
    of(require_double_approval).is::<Vec<Word<Tool>>>();
    of(denied).is::<Vec<Word<Tool>>>();
    implements!(ToolsSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_resources_type(value: Resources) {
    let Resources {
        max_execution_time,
        max_memory,
        max_file_size,
        max_output_size,
        max_processes,
        max_cpu,
        max_session_disk,
    } = &value;
    of(max_execution_time).is::<Option<Span>>();
    of(max_memory).is::<Option<Size>>();
    of(max_file_size).is::<Option<Size>>();
    of(max_output_size).is::<Option<Size>>();
    of(max_processes).is::<Option<Count>>();
    of(max_cpu).is::<Option<Cores>>();
    of(max_session_disk).is::<Option<Size>>();
    let _: fn(&Resources, Quotas) -> Quotas = Resources::over;
    implements!(Resources: AutoTraits + Clone + Copy + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}

fn file_masking_section_type(value: MaskingSection) {
    let MaskingSection { detectors, patterns } = &value;
    of(detectors).is::<Vec<Word<Detector>>>();
    of(patterns).is::<BTreeMap<String, String>>();
    implements!(MaskingSection: AutoTraits + Clone + Debug + Default + for<'de> Deserialize<'de> + JsonSchema);
}
