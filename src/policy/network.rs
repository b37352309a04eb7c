//! Which hosts a call may reach.

use serde::{Deserialize, Serialize};

/// The network rules of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPlan {
    /// The tool may listen on its own loopback.
    pub listen: bool,
}
