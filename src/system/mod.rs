//! What a tool sees of `/etc`, `/var/lib` and `/var/cache`. Each name is judged when a tool first asks for it.
//!
//! | File | Job |
//! | --- | --- |
//! | `rule` | Which of the host's files are shown |
//! | `packages` | Whether a package shipped a file's bytes |
//! | `credentials` | Which files may hold a secret |
//! | `generated`, `settings` | The files that Paddock writes in place of the host's |
//! | `host` | Reading what any local user could |
#![forbid(unsafe_code)]

mod credentials;
mod generated;
mod host;
mod item;
mod packages;
mod rule;
mod settings;

pub(crate) use generated::{HOSTS, Ids, NAME_SERVICES, RESOLVER, accounts};
pub(crate) use host::{CLOCK_GRAIN, is_public, public_status};
pub(crate) use item::Item;
pub(crate) use rule::{ROOTS, Search, Surroundings, SystemFiles};
pub(crate) use settings::is_git_preference;
pub(crate) use settings::names_a_registry;
