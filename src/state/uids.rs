//! Each agent's host uid. Files on disk carry it, so it is kept for good, even when the agent or the range changes.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use super::directory::store;
use super::{At, Error};

const FILE: &str = "uids.json";

pub(super) fn load(root: &Path) -> Result<BTreeMap<String, u32>, Error> {
    let path = root.join(FILE);
    let bytes = match std::fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        bytes => bytes.at("read", &path)?,
    };
    let damaged = |cause: String| Error::Damaged { path: path.clone(), cause };
    let uids: BTreeMap<String, u32> =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    let distinct: HashSet<_> = uids.values().filter(|uid| **uid != 0).collect();
    if distinct.len() < uids.len() {
        return Err(damaged("it gives a uid twice, or gives root's".into()));
    }
    Ok(uids)
}

/// Adds those of `agents` that are not `known`, on disk first.
pub(super) fn assign(
    root: &Path,
    known: &mut BTreeMap<String, u32>,
    agents: &[&str],
    range: RangeInclusive<u32>,
) -> Result<(), Error> {
    if agents.iter().all(|&agent| known.contains_key(agent)) {
        return Ok(());
    }
    let taken: HashSet<u32> = known.values().copied().chain([0]).collect();
    let mut free = range.filter(|uid| !taken.contains(uid));
    let mut all = known.clone();
    for &agent in agents.iter().filter(|&&agent| !known.contains_key(agent)) {
        all.insert(agent.into(), free.next().ok_or_else(|| Error::NoUid(agent.into()))?);
    }
    let path = root.join(FILE);
    store(&path, &serde_json::to_vec_pretty(&all).at("write", &path)?).at("write", &path)?;
    *known = all;
    Ok(())
}
