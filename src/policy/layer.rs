//! Which part of a policy a rule comes from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The layer of the policy that set a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Layer {
    /// Paddock itself: its own files, the private folders.
    BuiltIn,
    Profile(Arc<str>),
    /// `security.sandbox`.
    Global,
    Agent(Arc<str>),
    Request,
}

impl std::fmt::Display for Layer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Layer::BuiltIn => f.write_str("Paddock itself"),
            Layer::Profile(name) => write!(f, "profile {name}"),
            Layer::Global => f.write_str("security.sandbox"),
            Layer::Agent(id) => write!(f, "agent {id}"),
            Layer::Request => f.write_str("the request"),
        }
    }
}
