//! A file system's own ioctls get round no rule, and those of ordinary programs work.

use std::path::PathBuf;

use crate::support::*;

/// `ask(FILE, DIRECTION, FAMILY, NUMBER, ARGUMENT)` makes an ioctl, and gives `ok` or the name of its error.
const PRELUDE: &str = "
import errno, fcntl, os, struct
W, R = 1, 2
def ask(file, direction, family, number, argument):
    fd = os.open(file, os.O_RDONLY if os.path.isdir(file) else os.O_RDWR | os.O_CREAT, 0o644)
    family = ord(family) if isinstance(family, str) else family
    try: fcntl.ioctl(fd, direction << 30 | len(argument) << 16 | family << 8 | number, bytearray(argument))
    except OSError as error: return errno.errorcode[error.errno]
    return 'ok'
";

/// A supervisor whose workspace is the top of a new file system, which only it has mounted.
struct Disk(Supervisor);

impl Disk {
    fn new(kind: &str, sandbox: &str) -> Disk {
        let scratch = Scratch::new();
        let (image, top) = (scratch.at("image"), scratch.at("workspace"));
        let prepare = format!(
            "truncate -s 320M {image} && mkfs.{kind} -q {image} >&2 && mount -o loop {image} {top} && \
             (cd {top} && echo secret >.env && echo content >plain && chown -R {USER}:{USER} .) && exec \"$@\""
        );
        let policy = format!("{{ security: {{ sandbox: {{ {sandbox} }} }} }}");
        let wrapper = ["unshare", "-m", "sh", "-c", &prepare, "sh"];
        Disk(Supervisor::start_in(scratch, &policy, &wrapper))
    }

    fn python(&self, script: &str) -> Answer {
        self.0.sh(&format!("python3 - <<'END'\n{PRELUDE}{script}\nEND"))
    }

    /// Where the test finds a file of the workspace.
    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.0.pid(), self.0.workspace.display()).into()
    }

    /// What the script prints when the workspace's owner runs it with no sandbox.
    fn unconfined(&self, script: &str) -> String {
        let (pid, user) = (self.0.pid().to_string(), USER.to_string());
        let script = format!("{PRELUDE}os.chdir({:?})\n{script}", self.0.workspace);
        let mut command = std::process::Command::new("nsenter");
        command.args(["-m", "-t", &pid, "-S", &user, "-G", &user]);
        let ran = run(command.args(["/usr/bin/python3", "-c", &script]));
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stdout
    }
}

#[test]
fn a_btrfs_snapshot_does_not_uncover_a_denied_file() {
    let disk = Disk::new("btrfs", "filesystem: { deniedPaths: ['${workspace}/.env'] }");
    let snapshots = "
source = os.open('.', os.O_RDONLY)
for name, number, layout in ('one', 1, 'q4088s'), ('two', 23, 'q48x4040s'):
    print(ask('.', W, 0x94, number, struct.pack(layout, source, name.encode())))
    if os.path.exists(name): print(open(name + '/.env').read(), end='')";
    let answer = disk.python(snapshots);
    assert_eq!(answer.stdout(), "EPERM\nEPERM\n");
    assert_eq!(
        answer.violations(),
        [("syscall", "ioctl(0x50009401)"), ("syscall", "ioctl(0x50009417)")]
    );
    assert!(answer["violations"][0]["message"].as_str().unwrap().contains("Btrfs"));
    assert_eq!(disk.unconfined(snapshots), "ok\nsecret\nok\nsecret\n");
}

#[test]
fn a_btrfs_subvolume_is_not_made_or_deleted() {
    let disk = Disk::new("btrfs", "filesystem: { delete: 'deny' }");
    let mut remount = std::process::Command::new("nsenter");
    remount.args(["-m", "-t", &disk.0.pid().to_string(), "mount", "-o"]);
    assert_eq!(run(remount.arg("remount,user_subvol_rm_allowed").arg(&disk.0.workspace)).code, 0);
    let [make, delete] = [14, 15]
        .map(|number| format!("print(ask('.', W, 0x94, {number}, struct.pack('8x4088s', b'v')))"));
    for script in [make, delete] {
        let existed = disk.path("v").exists();
        let answer = disk.python(&script);
        assert_eq!((answer.stdout(), disk.path("v").exists()), ("EPERM\n", existed));
        answer.assert_rule("syscall");
        assert_eq!((&*disk.unconfined(&script), disk.path("v").exists()), ("ok\n", !existed));
    }
}

#[test]
fn no_ioctl_allocates_past_the_file_size_limit() {
    let script = "
span = struct.pack('hhqq24x', 0, 0, 0, 16 << 20)
print(*[ask(f'f{number}', W, 'X', number, span) for number in (40, 42)], end=' ')
print(ask('hinted', W, 'X', 32, struct.pack('II20x', 0x800, 16 << 20)))
os.posix_fallocate(os.open('hinted', os.O_RDWR), 0, 1)
print(*[os.stat(name).st_blocks * 512 > 1 << 20 for name in ('f40', 'f42', 'hinted')])
for name in 'f40', 'f42', 'hinted': os.unlink(name)";
    let disk = Disk::new("xfs", "resources: { maxFileSize: '1MB' }");
    let answer = disk.python(script);
    assert_eq!(answer.stdout(), "EPERM EPERM EPERM\nFalse False False\n");
    assert_eq!(answer.violations().len(), 3);
    assert!(answer["violations"][0]["hint"].as_str().unwrap().contains("fallocate"));
    assert_eq!(disk.unconfined(script), "ok ok ok\nTrue True True\n");
}

#[test]
fn a_clone_does_not_pass_the_file_size_limit() {
    for kind in ["btrfs", "xfs"] {
        let disk = Disk::new(kind, "resources: { maxFileSize: '1MB' }");
        disk.unconfined("open('large', 'wb').write(os.urandom(4 << 20))");
        disk.0.sh("cp --reflink=always large whole; cp large copied");
        disk.python(
            "span = struct.pack('qQQQ', os.open('large', os.O_RDONLY), 0, 4096, 2 << 20)
ask('range', W, 0x94, 13, span)",
        );
        for name in ["whole", "copied", "range"] {
            let size = disk.path(name).metadata().map_or(0, |status| status.len());
            assert!(size <= 1 << 20, "{kind}: {name} has {size} bytes");
        }
    }
}

#[test]
fn reflinks_extent_maps_and_attributes_work() {
    let script = "
open('a', 'wb').write(os.urandom(8192))
source = os.open('a', os.O_RDONLY)
print(ask('b', W, 0x94, 13, struct.pack('qQQQ', source, 0, 8192, 0)))
print(os.copy_file_range(source, os.open('c', os.O_WRONLY | os.O_CREAT), 8192))
print(ask('a', R | W, 'f', 11, struct.pack('QQ16x', 0, 8192)))
print(ask('a', R | W, 0x94, 54, struct.pack('QQ8x', 0, 8192)))
print(ask('a', R, 'X', 31, bytes(28)), ask('a', R, 0x94, 49, bytes(256)))
print(open('a', 'rb').read() == open('b', 'rb').read() == open('c', 'rb').read())";
    for kind in ["btrfs", "xfs"] {
        let disk = Disk::new(kind, "");
        assert_eq!(disk.python(script).assert_clean().stdout(), "ok\n8192\nok\nok\nok ok\nTrue\n");
        let line = "cp --reflink=always plain copy && chattr +d copy && lsattr -l copy && cat copy";
        let answer = disk.0.sh(line);
        assert!(answer.assert_clean().stdout().ends_with("No_Dump\ncontent\n"), "{answer:?}");
    }
}

#[test]
fn a_probe_for_a_device_or_another_file_system_is_blamed_on_nothing() {
    let disk = Disk::new("xfs", "");
    // A block device's size, a tape's state, a Btrfs subvolume, and nobody's ioctl.
    let probes = "
for file in 'plain', '.', '/dev/null':
    print(ask(file, R, 0x12, 114, bytes(8)), ask(file, R, 'm', 2, bytes(48)), end=' ')
    print(ask(file, W, 0x94, 14, bytes(4096)), ask(file, R, 0xee, 1, bytes(8)))
print(ask('/dev/null', R, 'f', 127, bytes(4)))
print([ask('plain', R, 'X', *it) for it in ((30, bytes(12)), (100, bytes(112)), (126, bytes(256)))])";
    assert_eq!(disk.python(probes).assert_clean().stdout(), disk.unconfined(probes));
    // The view's own folders are served by the thread that judges the ioctl.
    let answer = disk.python("print(ask('/', W, 0x94, 14, bytes(4096)))");
    assert_eq!(answer.assert_clean().stdout(), "ENOTTY\n");
    let sockets = "
import socket
own = socket.socket()
print(socket.if_nametoindex('lo'), fcntl.ioctl(own, 0x8913, struct.pack('40s', b'lo'))[16] & 1)";
    assert_eq!(disk.python(sockets).assert_clean().stdout(), "1 1\n");
}
