//! Keeps people apart in the log when their ids are masked.
//!
//! A sender's id is often a phone number or an address. Masked, it becomes `[PHONE]#3fa9c01b7e21`:
//! the tag is a keyed hash, so one who has the key and the id can find its records.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use hmac::{Hmac, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use sha2::Sha256;

const FILE: &str = "tags.key";

pub(super) struct Tags(Hmac<Sha256>);

impl Tags {
    pub fn read(folder: &Path) -> io::Result<Tags> {
        Ok(Tags(Hmac::new_from_slice(&fs::read(folder.join(FILE))?).expect("any key length")))
    }

    pub fn read_or_make(folder: &Path) -> io::Result<Tags> {
        if !folder.join(FILE).try_exists()? {
            let mut key = [0; 32];
            getrandom(&mut key, GetRandomFlags::empty())?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&key)?;
            file.as_file().sync_data()?;
            match file.persist_noclobber(folder.join(FILE)) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(lost.error);
                }
                _ => {}
            }
        }
        Tags::read(folder)
    }

    /// What follows the masked form of `id`.
    pub fn of(&self, id: &str) -> String {
        format!("#{}", hex::encode(&self.0.clone().chain_update(id).finalize().into_bytes()[..6]))
    }
}
