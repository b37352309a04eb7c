//! The relay beside a direct loopback connection, and an opened connection beside direct TLS. Run it as root:
//! `cargo bench --bench network`.
//!
//! It makes a network namespace and serves ports 80 and 443 there. The same client, which is this program, runs in turn
//! outside and inside a sandbox. `--baseline=FOLDER` compares the relay with that of the programs in that folder instead.

mod measure;
mod opened;
mod plain;

use std::path::Path;
use std::process::Command;

use measure::{Outcome, output};
use nix::sched::{CloneFlags, unshare};

fn main() -> Outcome<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, host] if mode == "plain" => plain::client(host, 1),
        [mode, host] if mode == "brief" => plain::client(host, measure::PARTS),
        [mode, host] if mode == "opened" => opened::client(host),
        arguments => {
            unshare(CloneFlags::CLONE_NEWNET)
                .map_err(|errno| format!("cannot make a namespace ({errno}); run as root"))?;
            output(Command::new("ip").args(["link", "set", "lo", "up"]))?;
            let baseline = arguments.iter().find_map(|it| it.strip_prefix("--baseline="));
            plain::compare(baseline.map(Path::new))?;
            if baseline.is_some() {
                return Ok(());
            }
            println!();
            opened::compare()
        }
    }
}
