pub use crate::sandbox::{SUBREAPER_COMMAND as KEEPER_COMMAND, subreaper_main as keeper_main};
