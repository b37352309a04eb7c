//! Real work inside a sandbox, the call's own cost included, beside the same work outside.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::*;
use crate::support::*;

/// Each workload gets at least this many rounds, and this long.
const ROUNDS: usize = 9;
const SPELL: Duration = Duration::from_secs(8);

const PREPARE: &str = r#"
python3 -c "
import os
for folder in range(200):
    os.makedirs(f'tree/d{folder}')
    for file in range(100):
        open(f'tree/d{folder}/f{file}.txt', 'w').write(f'line {folder} {file}\n' * 40)
os.mkdir('c')
for unit in range(12):
    open(f'c/u{unit}.c', 'w').write('#include <stdio.h>\n#include <stdlib.h>\n' + (f'int f{unit}(void){{return puts(\"x\");}}' if unit else 'int main(void){return 0;}'))
"
tar cf tree.tar tree && cd tree && git init -q && git add . && git -c gc.auto=0 -c user.name=T -c user.email=t@example.test commit -qm all
cp .git/index .git/index-host && cp .git/index .git/index-paddock
"#;

pub const STATUS: &str = "git -C tree status --short";

pub const WORKLOADS: [(&str, &str); 8] = [
    ("`grep -r`, 20,000 files", "grep -rc --exclude-dir=.git absent tree >/dev/null; true"),
    ("`find`", "find tree -type f -size +1M"),
    // An index records each file's owner, which is another inside, so each side keeps its own.
    ("`git status`", "GIT_INDEX_FILE=.git/index-${USER:-host} git -C tree status --short"),
    (
        "20,000 opens",
        "python3 -c \"import os\nfor n in range(20000): os.close(os.open('tree/d1/f1.txt', 0))\"",
    ),
    (
        "Reading each certificate in `/etc`",
        "cat /etc/ssl/openssl.cnf /etc/ssl/certs/*.pem >/dev/null",
    ),
    ("Python start-up", "python3 -c pass"),
    ("C build, 12 files", "cd c && cc -c u*.c && cc u*.o -o program"),
    ("Untar and remove 20,000 files", "mkdir out && tar xf tree.tar -C out && rm -r out"),
];

/// Runs `line` outside any sandbox, as the workspace's owner.
pub fn native(workspace: &Path, line: &str) {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).uid(USER).gid(USER).current_dir(workspace).env_clear();
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
    execute(command.env("HOME", "/nonexistent"));
}

/// Fills `workspace` with what the workloads work on.
pub fn prepare(workspace: &Path) {
    native(workspace, PREPARE);
    rustix::fs::sync();
}

pub fn run() {
    let supervisor = Supervisor::start("{}");
    let native = |line: &str| native(&supervisor.workspace, line);
    prepare(&supervisor.workspace);
    let mut client = supervisor.connect();
    let mut compare = |name: &str, line: &str, before: &dyn Fn()| {
        let (payload, started) = (supervisor.in_workspace(shell(line)), Instant::now());
        let [mut outside, mut inside] = <[Samples; 2]>::default();
        for _ in (0..).take_while(|&round| round < ROUNDS || started.elapsed() < SPELL) {
            before();
            outside.time_after_gap(|| native(line));
            inside.time_after_gap(|| call(&mut client, &payload));
        }
        row(name, inside.median(), "ms", "native", outside.median());
    };
    WORKLOADS.iter().for_each(|(name, line)| compare(name, line, &|| {}));
    compare("`git status`, the first after the host's", STATUS, &|| native(STATUS));

    supervisor.reload("{ security: { sandbox: { mode: 'developer' } } }");
    let payload = supervisor.in_workspace(with(shell(STATUS), json!({"sessionKey": "s"})));
    let [mut outside, mut inside, mut after] = <[Samples; 3]>::default();
    native(STATUS);
    for _ in 0..3 * ROUNDS {
        outside.time_after_gap(|| native(STATUS));
        inside.time_after_gap(|| call(&mut client, &payload));
        after.time_after_gap(|| native(STATUS));
    }
    row("The same, `developer`", inside.median(), "ms", "native", outside.median());
    row("The host's first after that", after.median(), "ms", "native", outside.median());
}
