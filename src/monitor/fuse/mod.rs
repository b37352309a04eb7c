//! As much of the FUSE protocol as read-only folders, links and files need. The layouts are those of `linux/fuse.h`.

mod reply;
mod request;

pub use reply::{Answer, Attributes, DirEntry, FOREVER, Listing};
pub use request::{
    Attempt, Context, FileSystem, Packet, REQUEST_ROOM, Reply, asker, failure, opens_a_file,
    respond,
};
