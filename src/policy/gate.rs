//! Who may command an agent, and which tools it may use.

use super::error::Refusal;
use super::file::Addressing;
use super::plan::Layer;
use super::{Effective, Route};
use crate::protocol::{Origin, OriginKind, Rule, Tool};

/// What a tool that is not denied needs before it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gate {
    /// How many different approvers: 0, 1 or 2.
    pub approvals: u32,
    /// The policy key that decides, such as `tools.requireApproval`.
    pub key: &'static str,
    pub layer: Layer,
}

impl Gate {
    /// The setting that makes the call a question, for the approver.
    pub fn why(&self) -> String {
        let relation = if self.key == "tools.autoApprove" { "is not in" } else { "is in" };
        format!("the tool {relation} {}, set by {}", self.key, self.layer)
    }
}

impl Effective {
    /// Reads the tool lists. An error is the layer that denies the tool.
    pub fn gate(&self, tool: Tool) -> Result<Gate, Layer> {
        let gate =
            |approvals, key, layer: &Layer| Ok(Gate { approvals, key, layer: layer.clone() });
        if let Some(layer) = self.denied_tools.get(&tool) {
            return Err(layer.clone());
        }
        if let Some(layer) = self.double_approval.get(&tool) {
            return gate(2, "tools.requireDoubleApproval", layer);
        }
        if let Some(layer) = self.approval.get(&tool) {
            return gate(1, "tools.requireApproval", layer);
        }
        match &self.auto_approve {
            Some((tools, layer)) => {
                gate(u32::from(!tools.contains(&tool)), "tools.autoApprove", layer)
            }
            None => gate(0, "tools", &Layer::Profile(self.mode.clone())),
        }
    }
}

impl Route {
    /// Refuses a denied tool, and says how many approvers any other needs.
    pub fn gate(&self, tool: Tool) -> Result<Gate, Refusal> {
        self.rules.effective.gate(tool).map_err(|layer| {
            let name = tool.name();
            let message =
                format!("Access denied: the tool {name} is denied to agent {}", self.agent.id);
            let hint = format!("remove it from tools.denied, set by {layer}");
            Refusal::new(Rule::ToolsDenied, "call", name, message, hint)
        })
    }

    /// Applies the agent's `addressing`. An origin counts only from a client listed for the agent.
    pub fn check_origin(&self, origin: Option<&Origin>) -> Result<(), Refusal> {
        let agent = &self.agent;
        let (setting, takes) = match agent.addressing {
            Addressing::Anyone => return Ok(()),
            Addressing::Owner => ("owner", "only from its owner directly"),
            Addressing::OwnerAgents => {
                ("owner-agents", "only from its owner and its owner's agents")
            }
        };
        let refuse = |target: &str, but: String| {
            let message = format!("Access denied: agent {} takes calls {takes}, {but}", agent.id);
            let hint =
                format!("the agent has addressing: \"{setting}\"; its owner can make this call");
            Err(Refusal::new(Rule::Addressing, "call", target, message, hint))
        };
        let Some(origin) = origin.filter(|_| self.listed) else {
            return refuse(&agent.id, "and this call has no origin from a listed client".into());
        };
        let trusted_agent = |id: &str| {
            agent.addressing == Addressing::OwnerAgents
                && self.policy.agent(id).is_some_and(|other| other.owner == agent.owner)
        };
        let (kind, trusted) = match origin.kind {
            OriginKind::User => ("user", agent.owner.as_ref() == Some(&origin.id)),
            OriginKind::Agent => ("agent", trusted_agent(&origin.id)),
        };
        if !trusted {
            return refuse(&origin.id, format!("not from {kind} {}", origin.id));
        }
        match origin.via.iter().find(|id| !trusted_agent(id)) {
            Some(relay) => refuse(relay, format!("not through agent {relay}")),
            None => Ok(()),
        }
    }
}
