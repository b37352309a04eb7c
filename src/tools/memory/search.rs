//! Reading every shelf and keeping the best matches.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags};
use serde_json::{Value, json};

use super::entry::{ENTRIES, Entry, FORMAT, Holds, Memory, Metadata, Shelf, timestamp};
use super::query::Query;
use crate::tools::error::{Doing, Error};
use crate::tools::page::{json_len, prefix};
use crate::tools::view::{LIST, NO_WAIT, kind, regular};
use crate::tools::walk::{Step, Walk};

const MAX_QUERY: usize = 4096;
const MAX_RESULTS: usize = 1000;
/// A larger file is skipped.
const MAX_FILE: u64 = 16 << 20;
/// A paragraph is cut at the first line end past this.
const PASSAGE: usize = 2000;

/// Best first, then newest first, then as found.
type Rank = (Reverse<u32>, Reverse<String>, u64);

struct Search {
    query: Query,
    /// With each one's size as JSON.
    best: BTreeMap<Rank, (Value, usize)>,
    bytes: usize,
    budget: usize,
    matches: u64,
    skipped: u64,
}

pub(in crate::tools) fn search(
    query: &str,
    memory: &Memory,
    budget: usize,
) -> Result<Value, Error> {
    if query.len() > MAX_QUERY {
        return Err(Error::Invalid(format!("query: over {MAX_QUERY} bytes")));
    }
    let query = Query::new(query);
    let mut search =
        Search { query, best: BTreeMap::new(), bytes: 0, budget, matches: 0, skipped: 0 };
    for shelf in &memory.shelves {
        search.shelf(shelf).doing("search", &shelf.path.to_string_lossy())?;
    }
    let truncated = search.matches > search.best.len() as u64;
    let mut output = json!({"entries": null, "truncated": truncated});
    output["entries"] = search.best.into_values().map(|(entry, _)| entry).collect();
    if search.skipped > 0 {
        output["skipped"] = search.skipped.into();
    }
    Ok(output)
}

impl Search {
    fn shelf(&mut self, shelf: &Shelf) -> io::Result<()> {
        let mut walk = Walk::new(fs::open(&shelf.path, LIST, Mode::empty())?)?;
        while let Some(step) = walk.step() {
            let Step::Entry(name, stat) = step else { continue };
            let hidden = name.to_bytes().starts_with(b".");
            let other_shelf =
                shelf.holds == Holds::Notes && walk.path_of(&name) == Path::new(ENTRIES);
            let read = match kind(&stat) {
                _ if hidden || other_shelf => Ok(()),
                FileType::Directory => walk.enter(&name),
                FileType::RegularFile => self.file(shelf, &walk, &name),
                _ => Ok(()),
            };
            self.skipped += u64::from(read.is_err());
        }
        self.skipped += walk.missed();
        Ok(())
    }

    fn file(&mut self, shelf: &Shelf, walk: &Walk, name: &CStr) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | NO_WAIT;
        let file = File::from(fs::openat(walk.dir(), name, flags, Mode::empty())?);
        if regular(&file)?.st_size as u64 > MAX_FILE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::new();
        (&file).take(MAX_FILE).read_to_end(&mut bytes)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if shelf.holds == Holds::Entries
            && let Ok(entry) = serde_json::from_str::<Entry>(&text)
        {
            if entry.format > FORMAT {
                return Err(io::ErrorKind::Unsupported.into());
            }
            let metadata = Metadata { scope: shelf.scope, ..entry.metadata };
            self.offer(&entry.content, &metadata, Some(&entry.id));
        } else if !text.contains('\0') {
            let metadata = Metadata {
                scope: shelf.scope,
                team_id: None,
                timestamp: timestamp(file.metadata()?.modified()?),
                source: shelf.path.join(walk.path_of(name)).display().to_string(),
                agent_id: None,
            };
            self.passages(&text, &metadata);
        }
        Ok(())
    }

    /// Offers each paragraph. A Markdown heading stays with the paragraph below it.
    fn passages(&mut self, text: &str, metadata: &Metadata) {
        let mut passage = String::new();
        let mut has_body = false;
        for line in text.lines() {
            let (blank, heading) = (line.trim().is_empty(), line.starts_with('#'));
            if (has_body && (blank || heading)) || passage.len() > PASSAGE {
                self.offer(passage.trim_end(), metadata, None);
                passage.clear();
                has_body = false;
            }
            if !blank {
                passage.extend([line, "\n"]);
                has_body |= !heading;
            }
        }
        if !passage.is_empty() {
            self.offer(passage.trim_end(), metadata, None);
        }
    }

    fn offer(&mut self, content: &str, metadata: &Metadata, id: Option<&str>) {
        let Some(score) = self.query.score(content) else { return };
        self.matches += 1;
        let mut found = json!({"content": content, "metadata": metadata});
        if let Some(id) = id {
            found["id"] = id.into();
        }
        let mut shown = content;
        while json_len(&found) >= self.budget && !shown.is_empty() {
            shown = prefix(shown, shown.len() * 3 / 4);
            found["content"] = shown.into();
            found["truncated"] = true.into();
        }
        let size = json_len(&found) + 1;
        self.bytes += size;
        let rank = (Reverse(score), Reverse(metadata.timestamp.clone()), self.matches);
        self.best.insert(rank, (found, size));
        while self.bytes > self.budget || self.best.len() > MAX_RESULTS {
            self.bytes -= self.best.pop_last().map_or(0, |(_, (_, size))| size);
        }
    }
}
