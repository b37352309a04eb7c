//! Each agent's host uid. Files on disk carry it, so it is kept for good, even when the agent or the range changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::PoisonError;

use super::directory::store;
use super::{At, Error, State};

const FILE: &str = "uids.json";

pub(super) fn load(root: &Path) -> Result<HashMap<String, u32>, Error> {
    let path = root.join(FILE);
    let bytes = match std::fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(HashMap::new()),
        bytes => bytes.at("read", &path)?,
    };
    let damaged = |cause: String| Error::Damaged { path: path.clone(), cause };
    let uids: HashMap<String, u32> =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    let distinct: HashSet<_> = uids.values().filter(|uid| **uid != 0).collect();
    if distinct.len() < uids.len() {
        return Err(damaged("it gives a uid twice, or gives root's".into()));
    }
    Ok(uids)
}

impl State {
    /// The agent's uid, which is also its gid. A new agent's is on disk before it is used.
    pub fn uid(&self, agent: &str, range: RangeInclusive<u32>) -> Result<u32, Error> {
        let mut known = self.0.uids.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(uid) = known.get(agent) {
            return Ok(*uid);
        }
        let taken: HashSet<u32> = known.values().copied().chain([0]).collect();
        let free = range.into_iter().find(|uid| !taken.contains(uid));
        let uid = free.ok_or_else(|| Error::NoUid(agent.into()))?;
        let stored = known.iter().map(|(agent, uid)| (agent.as_str(), *uid)).chain([(agent, uid)]);
        let path = self.path().join(FILE);
        let json = serde_json::to_vec_pretty(&BTreeMap::from_iter(stored)).at("write", &path)?;
        store(&path, &json).at("write", &path)?;
        known.insert(agent.into(), uid);
        Ok(uid)
    }
}
