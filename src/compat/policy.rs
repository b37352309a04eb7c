//! The methods of `policy` that take or give the types which never grow.

use std::net::IpAddr;

use crate::policy::features::Features;
use crate::policy::network::{self, Decision, Destination, NetworkPlan, NetworkRules, section};
use crate::policy::plan::{FilePlan, Layer};
use crate::policy::values::Word;
use crate::policy::{Ask, Effective, Gate, Plan, Policy, Refusal, Route, ToolLists, Wanted, Who};
use crate::policy::{call, file, sections};
use crate::protocol::{Scope, Tool, ToolCall, Violation};
use crate::wire;

impl Policy {
    /// The file as it was written.
    pub fn file(&self) -> &file::PolicyFile {
        self.released_file.get_or_init(|| narrow_file(self.sections().clone()))
    }

    /// The sum of the layers of the agent `id`; with None, of the profile and `security.sandbox` alone.
    pub fn effective(&self, id: Option<&str>) -> Option<Effective> {
        self.sum(id).as_ref().map(Effective::of)
    }
}

impl Effective {
    /// Reads the tool lists. An error is the layer that denies the tool.
    pub fn gate(&self, tool: Tool) -> Result<Gate, Layer> {
        let lists = ToolLists {
            denied: &self.denied_tools,
            double_approval: &self.double_approval,
            approval: &self.approval,
            auto_approve: &self.auto_approve,
            mode: &self.mode,
        };
        lists.gate(&tool, &[])
    }
}

impl Route {
    /// Refuses a denied tool, and says how many approvers any other needs.
    pub fn gate(&self, tool: Tool) -> Result<Gate, Refusal> {
        self.gate_tool(wire::Tool::from(tool))
    }

    /// Says which folders to open. [`Route::plan`] checks them once they are open.
    pub fn wanted(&self, call: &ToolCall) -> Result<Wanted, Refusal> {
        self.folders(&call.clone().into())
    }

    /// Checks the call's folders against the client's rights, and plans the call.
    pub fn plan(&self, ask: &Ask) -> Result<Plan, Refusal> {
        let Ask { tool, own, requested, mounts, access, resources, env } = *ask;
        let ask = call::Ask { own, requested, mounts, access, resources, env, tool: tool.into() };
        let call::Plan { mode, confined, files, network, quotas, env, on_violation, .. } =
            self.plan_call(&ask)?;
        let files = FilePlan {
            writable: files.writable,
            read_only: files.read_only,
            narrowed: files.narrowed,
            denied: files.denied,
            denied_globs: files.denied_globs,
            protect_git: files.protect_git,
            delete: files.delete,
            delete_layer: files.delete_layer,
            lists: files.lists,
            tool_writable: files.tool_writable,
        };
        Ok(Plan { mode, confined, files, network, quotas, env, on_violation })
    }
}

impl<'a> From<&'a ToolCall> for Who<'a> {
    fn from(call: &'a ToolCall) -> Self {
        Who {
            agent_id: call.agent_id.as_deref(),
            session: call.session.as_ref(),
            session_key: call.session_key.as_deref(),
            mode: call.mode.as_deref(),
        }
    }
}

impl<'a> From<&'a Scope> for Who<'a> {
    fn from(scope: &'a Scope) -> Self {
        Who {
            agent_id: scope.agent_id.as_deref(),
            session: scope.session.as_ref(),
            session_key: scope.session_key.as_deref(),
            mode: scope.mode.as_deref(),
        }
    }
}

impl Plan {
    /// With every later key off.
    pub(super) fn widened(&self) -> call::Plan {
        let Plan { mode, confined, files, network, quotas, env, on_violation } = self.clone();
        let files = call::FilePlan {
            devices: Vec::new(),
            project: Default::default(),
            ssh_agent: false,
            lifetime: crate::policy::sections::Lifetime::Call,
            login_shell: "/bin/sh".into(),
            writable: files.writable,
            read_only: files.read_only,
            narrowed: files.narrowed,
            denied: files.denied,
            denied_globs: files.denied_globs,
            protect_git: files.protect_git,
            delete: files.delete,
            delete_layer: files.delete_layer,
            lists: files.lists,
            tool_writable: files.tool_writable,
            system: crate::policy::sections::System::Packaged,
            home: None,
        };
        let features = Features::defaults(&Layer::Profile(mode.as_str().into())).into();
        call::Plan { mode, confined, files, network, quotas, env, on_violation, features }
    }
}

impl NetworkRules {
    /// Adds the next stronger layer: its `deniedHosts` add up, and its other values replace.
    pub fn apply(&mut self, section: &network::NetworkSection, layer: &Layer) {
        self.add(&widen_network(section.clone()), layer);
    }

    /// Adds what an agent with its own mode takes from `security.sandbox`: `deniedHosts`, and the way out of the
    /// machine, which grants nothing.
    pub fn apply_restrictions(&mut self, section: &network::NetworkSection, layer: &Layer) {
        self.add_restrictions(&widen_network(section.clone()), layer);
    }

    /// The effective values, for showing. A proxy's password is hidden.
    pub fn effective(&self) -> network::NetworkSection {
        narrow_network(self.shown())
    }
}

impl NetworkPlan {
    /// Decides a connection as far as that is possible with no lookup. Where an unpinned name leads is for
    /// [`Self::check_address`].
    pub fn decide(&self, to: &Destination) -> Decision {
        let verdict = self.judge(to);
        let violation = verdict.violation.map(Violation::narrowed);
        Decision { violation, key: verdict.key, layer: verdict.layer }
    }

    /// Why the allowed destination `to` may not be reached at `address`. `own`: the machine itself has that address.
    pub fn check_address(&self, to: &Destination, address: IpAddr, own: bool) -> Option<Violation> {
        self.judge_address(to, address, own).map(Violation::narrowed)
    }
}

fn widen_network(old: network::NetworkSection) -> section::NetworkSection {
    section::NetworkSection {
        outbound: old.outbound.map(|outbound| match outbound {
            network::Outbound::Http => section::Outbound::Http,
            network::Outbound::Restricted => section::Outbound::Restricted,
            network::Outbound::None => section::Outbound::None,
        }),
        allowed_hosts: old.allowed_hosts,
        denied_hosts: old.denied_hosts,
        listen: old.listen,
        hosts: old.hosts,
        private_ranges: old.private_ranges,
        upstream_proxy: old.upstream_proxy,
        no_proxy: old.no_proxy.map(|list| list.into_iter().map(Into::into).collect()),
        ..Default::default()
    }
}

fn narrow_network(new: section::NetworkSection) -> network::NetworkSection {
    network::NetworkSection {
        outbound: new.outbound.map(|outbound| outbound.to_string().parse().unwrap_or_default()),
        allowed_hosts: new.allowed_hosts,
        denied_hosts: new.denied_hosts,
        listen: new.listen,
        hosts: new.hosts,
        private_ranges: new.private_ranges,
        upstream_proxy: new.upstream_proxy,
        no_proxy: new.no_proxy.map(|list| list.into_iter().flat_map(|it| it.hosts).collect()),
    }
}

fn narrow_file(new: sections::PolicyFile) -> file::PolicyFile {
    let profiles = new.profiles.into_iter().map(|(name, section)| (name, narrow_layer(section)));
    let agents = new.agents.list.into_iter().map(|agent| file::AgentSection {
        id: agent.id,
        workspace: agent.workspace,
        default: agent.default,
        team: agent.team,
        owner: agent.owner,
        addressing: agent.addressing,
        workspace_scope: agent.workspace_scope,
        max_concurrent: agent.max_concurrent,
        memory: agent.memory,
        sandbox: narrow_layer(agent.sandbox),
        model: agent.model,
        name: agent.name,
        identity: agent.identity,
    });
    file::PolicyFile {
        schema: new.schema,
        security: file::SecuritySection { sandbox: narrow_layer(new.security.sandbox) },
        profiles: profiles.collect(),
        agents: file::AgentsSection { list: agents.collect() },
        bindings: new.bindings,
        channels: new.channels,
        memory: new.memory,
        clients: new.clients,
        supervisor: new.supervisor,
        audit: new.audit,
        metrics: new.metrics,
    }
}

fn narrow_layer(new: sections::SandboxSection) -> file::SandboxSection {
    let named = |tools: Vec<sections::ListedTool>| {
        tools.iter().filter_map(|tool| Tool::named(tool.0.kind().name()).map(Word)).collect()
    };
    let (files, tools, resources) = (new.filesystem, new.tools, new.resources);
    file::SandboxSection {
        enabled: new.enabled,
        mode: new.mode,
        extends: new.extends,
        filesystem: file::FilesystemSection {
            grant_workspace: files.grant_workspace,
            allowed_paths: files.allowed_paths,
            read_only_paths: files.read_only_paths,
            denied_paths: files.denied_paths,
            delete: files.delete,
            protect_git: files.protect_git,
            runtime_paths: files.runtime_paths,
            quiet_paths: files.quiet_paths,
            build_caches: files.build_caches,
            replacing_programs: files.replacing_programs,
        },
        network: narrow_network(new.network),
        tools: file::ToolsSection {
            auto_approve: tools.auto_approve.map(named),
            require_approval: named(tools.require_approval),
            require_double_approval: named(tools.require_double_approval),
            denied: named(tools.denied),
        },
        resources: file::Resources {
            max_execution_time: resources.max_execution_time,
            max_memory: resources.max_memory,
            max_file_size: resources.max_file_size,
            max_output_size: resources.max_output_size,
            max_processes: resources.max_processes,
            max_cpu: resources.max_cpu,
            max_session_disk: resources.max_session_disk,
        },
        env: new.env,
        masking: new.masking,
        on_violation: new.on_violation,
    }
}
