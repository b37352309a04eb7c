//! A serving policy's warnings, for the log and for `status`.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::policy::Policy;

/// How long a start or a reload waits for the review.
const PATIENCE: Duration = Duration::from_secs(2);
/// How many warnings are logged and shown.
const MAX_SHOWN: usize = 100;

impl Policy {
    /// Finds the warnings, logs them and keeps them. That looks into workspaces, where a file system may hang, so it
    /// has a thread of its own and may end after this returns.
    pub(crate) fn log_warnings(self: &Arc<Self>) {
        let (policy, (running, ended)) = (self.clone(), mpsc::channel::<()>());
        let review = move || {
            let warnings = policy.logged_warnings.get_or_init(|| policy.warnings());
            shown(warnings).iter().for_each(|warning| tracing::warn!("{warning}"));
            drop(running);
        };
        match std::thread::Builder::new().name("policy-review".into()).spawn(review) {
            Ok(_) => drop(ended.recv_timeout(PATIENCE)),
            Err(error) => tracing::warn!("cannot look for slips in the policy: {error}"),
        }
    }

    /// The warnings as the user `uid` may see them. They quote the policy and say which rules protect nothing, so
    /// anybody but root learns only that there are some.
    pub(crate) fn warnings_for(&self, uid: u32) -> Vec<String> {
        match self.logged_warnings.get().map(Vec::as_slice) {
            None => vec!["the policy has not been reviewed yet; run `paddockd check`".into()],
            Some([]) => Vec::new(),
            Some(warnings) if uid == 0 => shown(warnings),
            Some(_) => vec!["the policy has warnings; `sudo paddock status` shows them".into()],
        }
    }
}

fn shown(warnings: &[impl ToString]) -> Vec<String> {
    let more = warnings.len().saturating_sub(MAX_SHOWN);
    let more = (more > 0).then(|| format!("and {more} more, which `paddockd check` shows"));
    warnings.iter().take(MAX_SHOWN).map(ToString::to_string).chain(more).collect()
}
