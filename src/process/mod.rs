//! What Paddock's own processes share: one way to talk, and one way to give up privilege.
#![forbid(unsafe_code)]

mod channel;
pub mod confine;
mod helper;
pub mod privileges;
mod watchdog;
pub mod worker;

pub use channel::{Channel, UNTRAPPED_SEND};
pub use helper::helper;
