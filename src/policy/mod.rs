//! From a policy file and a request to a [`Plan`]. No system calls beyond reading files.
//!
//! A call takes these steps: [`Policy::route`], [`Route::check_origin`], [`Route::gate`], [`Route::wanted`] (the
//! supervisor then opens those folders) and [`Route::plan`].
#![forbid(unsafe_code)]

mod agents;
mod bindings;
mod clients;
pub mod document;
mod effective;
mod error;
pub mod file;
mod gate;
mod homes;
mod load;
mod misplaced;
pub mod network;
mod own_places;
pub mod paths;
pub mod plan;
mod planner;
mod profiles;
mod route;
mod rules;
mod session;
mod settings;
mod show;
#[cfg(test)]
mod tests;
pub mod values;
mod warnings;
mod workspace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use agents::Agent;
pub use effective::{Effective, Masking};
pub use error::{Key, PolicyError, Problem, Refusal, Step, suggest};
pub use file::{Addressing, Detector, WorkspaceScope};
pub use gate::Gate;
pub use load::{Setup, Widening};
pub use plan::Plan;
pub use planner::Ask;
pub use route::{Chosen, Route, Who};
pub use rules::Rules;
pub use session::SessionKey;
pub use settings::*;
pub use workspace::{Dir, Wanted};

/// A checked policy, ready to plan calls. Load one with [`Policy::load`] or [`Policy::parse`].
pub struct Policy {
    /// The SHA-256 of the policy's text, in hex.
    pub digest: String,
    pub settings: Settings,
    source: document::Source,
    file: file::PolicyFile,
    setup: Setup,
    profiles: profiles::Profiles,
    agents: Vec<Arc<Agent>>,
    agent_index: HashMap<String, usize>,
    default_agent: Option<usize>,
    bindings: bindings::Bindings,
    clients: HashMap<u32, Arc<clients::Client>>,
    tool_writable: Arc<[PathBuf]>,
    rules: rules::Cache,
    logged_warnings: OnceLock<Vec<PolicyError>>,
}

impl Policy {
    /// The text that it was read from.
    pub fn source(&self) -> &document::Source {
        &self.source
    }

    /// The file as it was written.
    pub fn file(&self) -> &file::PolicyFile {
        &self.file
    }

    /// Every agent, in the file's order. A policy that lists none has one, named `default`.
    pub fn agents(&self) -> &[Arc<Agent>] {
        &self.agents
    }

    /// The agent of that id.
    pub fn agent(&self, id: &str) -> Option<&Arc<Agent>> {
        self.agent_index.get(id).map(|&index| &self.agents[index])
    }

    /// The agent that takes calls which nothing else routes.
    pub fn default_agent(&self) -> Option<&Arc<Agent>> {
        self.default_agent.map(|index| &self.agents[index])
    }

    /// Where the tools of any agent can write. A symlink there is never followed.
    pub fn tool_writable(&self) -> &Arc<[PathBuf]> {
        &self.tool_writable
    }

    /// Whether this user may approve tools: root, or a client marked `approver`.
    pub fn is_approver(&self, uid: u32) -> bool {
        uid == 0 || self.clients.get(&uid).is_some_and(|client| client.approver)
    }

    /// Whether this user is root or a client listed for that agent.
    pub fn is_listed(&self, uid: u32, agent: &str) -> bool {
        uid == 0 || self.clients.get(&uid).is_some_and(|client| client.serves(agent))
    }
}
