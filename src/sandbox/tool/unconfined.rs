//! A tool process in mode `off`. It starts as root, and becomes the calling user.

use std::collections::BTreeMap;
use std::env::set_current_dir;
use std::path::PathBuf;

use super::start::{CANNOT_RUN, detach, fail, receive, run};
use crate::absence::account;
use crate::process::{Channel, privileges};
use crate::sandbox::message::HostConfig;
use crate::sys::fork;

pub(crate) fn unconfined(commands: &Channel, config: &HostConfig, builtin: fn() -> i32) -> i32 {
    let exec = match detach(config.file_size).and_then(|()| receive(commands)) {
        Ok(exec) => exec,
        // There is no stream of the call's to say it on, and mostly the call is gone.
        Err(_) => return CANNOT_RUN,
    };
    let (uid, gid) = (config.user.uid, config.user.gid);
    let user = match account(uid) {
        Ok(user) => user,
        Err(error) => return fail(&format!("cannot look up user {uid}: {error}")),
    };
    let home = user.as_ref().map(|user| user.dir.clone()).filter(|home| home.is_dir());
    let home = home.unwrap_or(PathBuf::from("/"));
    let cwd = home.join(exec.cwd.to_path());
    let entered = config.own_folder.then(|| set_current_dir(&cwd));
    // Looking the user up may have left descriptors open.
    let became =
        fork::close_on_exec().and_then(|()| privileges::become_user(uid, gid, &config.groups));
    if let Err(error) = became.and_then(|()| fork::reset_signals()) {
        return fail(&format!("cannot become user {uid}: {error}"));
    }
    if let Err(error) = entered.unwrap_or_else(|| set_current_dir(&cwd)) {
        return fail(&format!("cannot enter {}: {error}", cwd.display()));
    }
    let mut env = BTreeMap::from([("HOME".into(), home.into()), ("TMPDIR".into(), "/tmp".into())]);
    env.extend(user.map(|user| ("USER".into(), user.name.into())));
    env.extend(exec.env.into_iter().map(|(name, value)| (name, value.into())));
    run(&exec.work, &env, builtin, |program, error| format!("{program}: {error}"))
}
