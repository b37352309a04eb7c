//! The structures of replies, as bytes in the host's order.

use std::time::Duration;

/// How long the kernel may remember what never changes, as an inode's attributes.
pub const FOREVER: Duration = Duration::from_secs(1 << 30);

/// `fuse_attr`. The file is root's, and has one link.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub inode: u64,
    pub mode: u32,
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
}

/// `fuse_entry_out`: what a name leads to. Inode 0 means that there is no such name.
#[derive(Clone, Copy, Default)]
pub struct Answer {
    pub attributes: Attributes,
    /// How long the kernel may remember the name, in whole seconds.
    pub timeout: Duration,
}

/// `fuse_dirent`.
pub struct DirEntry<'a> {
    pub inode: u64,
    /// Where the listing goes on after this entry.
    pub offset: u64,
    pub name: &'a [u8],
}

/// A reply's bytes.
#[derive(Default)]
pub(super) struct Fields(pub Vec<u8>);

impl Fields {
    pub fn u16s(mut self, values: &[u16]) -> Fields {
        self.0.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
        self
    }

    pub fn u32s(mut self, values: &[u32]) -> Fields {
        self.0.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
        self
    }

    pub fn u64s(mut self, values: &[u64]) -> Fields {
        self.0.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
        self
    }

    pub fn attributes(self, of: Attributes) -> Fields {
        let (blocks, time) = (of.size.div_ceil(512), of.modified as u64);
        let (links, root, device, block_size, flags) = (1, 0, 0, 4096, 0);
        let with_times = self.u64s(&[of.inode, of.size, blocks, time, time, time]).u32s(&[0; 3]);
        with_times.u32s(&[of.mode, links, root, root, device, block_size, flags])
    }

    pub fn answer(self, answer: Answer) -> Fields {
        let (generation, for_name, for_attributes) = (0, answer.timeout, FOREVER);
        let head =
            [answer.attributes.inode, generation, for_name.as_secs(), for_attributes.as_secs()];
        self.u64s(&head).u32s(&[0; 2]).attributes(answer.attributes)
    }
}

/// A run of `fuse_direntplus`, no longer than the kernel asked for.
pub struct Listing {
    pub(super) fields: Fields,
    pub(super) room: usize,
}

impl Listing {
    /// Adds an entry, or returns false if it does not fit.
    pub fn add(&mut self, entry: DirEntry, answer: Answer) -> bool {
        let before = self.fields.0.len();
        let head =
            std::mem::take(&mut self.fields).answer(answer).u64s(&[entry.inode, entry.offset]);
        // The type is left for `stat` to tell, since a mount may stand on the entry.
        self.fields = head.u32s(&[entry.name.len() as u32, libc::DT_UNKNOWN.into()]);
        let bytes = &mut self.fields.0;
        bytes.extend_from_slice(entry.name);
        let end = bytes.len().next_multiple_of(8);
        bytes.resize(if end <= self.room { end } else { before }, 0);
        end <= self.room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_pads_each_entry_and_takes_none_in_part() {
        // `fuse_direntplus` is 152 bytes without its name.
        let mut listing = Listing { fields: Fields::default(), room: 160 + 168 + 159 };
        for (name, fits, length) in
            [("12345678", true, 160), ("123456789", true, 328), ("1", false, 328)]
        {
            let entry = DirEntry { inode: 2, offset: 1, name: name.as_bytes() };
            assert_eq!(listing.add(entry, Answer::default()), fits);
            assert_eq!(listing.fields.0.len(), length);
        }
        assert!(listing.fields.0.ends_with(b"123456789\0\0\0\0\0\0\0"));
    }
}
