#![allow(unused_imports)]

use paddock::client::cli as _;
use paddock::egress::{dns as _, inspect as _, limits as _};
use paddock::monitor::sockets as _;
use paddock::policy::{document as _, file as _, network as _, paths as _, plan as _, values as _};
use paddock::sandbox::{nscd as _, quota as _};
use paddock::sys::{
    entry as _, fork as _, inherited as _, landlock as _, mount as _, notify as _, peer as _,
    readiness as _, status as _,
};
use paddock::tools::{memory as _, walk as _};
use paddock::{
    audit as _, client as _, egress as _, mask as _, metrics as _, monitor as _, operator as _,
    policy as _, protocol as _, sandbox as _, state as _, supervisor as _, sync as _, sys as _,
    tools as _, view as _,
};
