//! The answer about one connection.

use crate::policy::layer::Layer;
use crate::protocol::Violation;

/// What the policy says about one connection, and where it says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// None if it is allowed.
    pub violation: Option<Violation>,
    /// The policy key that decides, such as `network.deniedHosts`.
    pub key: &'static str,
    pub layer: Layer,
}
