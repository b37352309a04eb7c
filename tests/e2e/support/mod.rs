//! What the end-to-end tests share.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `PADDOCK_BIN_DIR` | Where the programs are, if not where Cargo built them |
//! | `PADDOCK_TEST_SLOWNESS` | A factor for every deadline |
//! | `PADDOCK_TEST_SCRATCH` | Where scratch folders go; `/var/tmp` by default |

mod answer;
mod client;
mod family;
mod internet;
mod program;
mod scratch;
mod supervisor;
mod time;

pub use answer::*;
pub use client::*;
pub use family::*;
pub use internet::*;
pub use program::*;
pub use scratch::*;
pub use supervisor::*;
pub use time::*;
