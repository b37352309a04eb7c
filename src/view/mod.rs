//! A plan laid over the host's present files: what a sandbox shows, as a tree.
//!
//! The survey builds it, the sandbox is mounted from it, the tripwire serves its bare folders, and `decide` reads it.
#![forbid(unsafe_code)]

mod node;
pub(crate) mod raw_path;
mod resolve;
mod served;
mod source;
mod spelling;
pub(crate) mod status;
mod tree;

pub use node::{Entry, Node, NodeId, ROOT, ReadOnly, Role, Spot, Watched};
pub use raw_path::RawPath;
pub use resolve::{Found, Resolver, open_plainly};
pub use source::{Identity, Source};
pub use spelling::{MAX_LINKS, climbs, normalise};
pub(crate) use spelling::{fold, names, parent, spelled_twice, steps};
pub use tree::View;
pub(crate) use tree::{DeleteOnly, Purpose};

#[doc(hidden)]
pub use crate::compat::view::*;
pub(crate) use node::COVER;
