//! Whether any of the host's mounts waits for a server, and so can hang.

/// Those that need no device of their own. An overlay's layers are in the table themselves.
const LOCAL: [&str; 6] = ["tmpfs", "ramfs", "overlay", "btrfs", "zfs", "nsfs"];
/// Those on a device that still wait for a program or for other machines.
const SERVED: [&str; 3] = ["fuse", "gfs2", "ocfs2"];
/// The kernel's own file systems are mounted here.
const KERNEL: [&str; 3] = ["/proc", "/sys", "/dev"];

/// `table` is the text of `/proc/self/mountinfo`. Whatever is not known to be local can hang.
pub(super) fn is_all_local(table: &str) -> bool {
    table.lines().all(|line| is_local(line) == Some(true))
}

fn is_local(line: &str) -> Option<bool> {
    let (mount, file_system) = line.split_once(" - ")?;
    let (mut fields, kind) = (mount.split(' '), file_system.split(' ').next()?);
    let (device, point) = (fields.nth(2)?, std::path::Path::new(fields.nth(1)?));
    let is_kernels = KERNEL.iter().any(|folder| point.starts_with(folder));
    let is_served = SERVED.iter().any(|name| kind.starts_with(name)) && kind != "fusectl";
    Some(!is_served && (!device.starts_with("0:") || LOCAL.contains(&kind) || is_kernels))
}

#[cfg(test)]
mod tests {
    use super::is_all_local;

    #[test]
    fn only_disks_memory_and_the_kernels_own_are_local() {
        for (device, point, kind, local) in [
            ("254:0", "/", "ext4", true),
            ("0:31", "/home", "btrfs", true),
            ("0:40", "/proc/sys/fs/binfmt_misc", "autofs", true),
            ("0:41", "/sys/fs/fuse/connections", "fusectl", true),
            ("0:42", "/proc/meminfo", "fuse.lxcfs", false),
            ("7:0", "/media/card", "fuseblk", false),
            ("0:43", "/net", "autofs", false),
            ("0:44", "/system", "nfs4", false),
            ("0:45", "/mnt", "unheard-of", false),
        ] {
            let line = format!("30 1 {device} / {point} rw shared:1 - {kind} source rw\n");
            assert_eq!(is_all_local(&line), local, "{line}");
        }
        assert!(!is_all_local("no table"));
    }
}
