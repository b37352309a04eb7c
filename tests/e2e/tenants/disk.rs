//! A session that fills the state directory's disk.

use super::*;

/// `make` mounts a file system of `megabytes` at `$S`, and may use the file `$I`.
fn fill_and_clean_up(make: &str, megabytes: u32) {
    let scratch = Scratch::new();
    let (state, image) = (scratch.at("state"), scratch.at("image"));
    let mount = format!(
        "S={state} I={image}; mkdir $S; truncate -s {megabytes}M $I; {make}; rm -rf $S/lost+found; exec \"$@\""
    );
    let limits = "sandbox: { resources: { maxFileSize: '1GB', maxSessionDisk: '1GB' } }";
    let wrapper = ["unshare", "-m", "sh", "-ec", &mount, "sh"];
    let supervisor = Supervisor::start_in(scratch, &two_agents(limits, ""), &wrapper);
    let mut gateway = supervisor.connect();
    let session = json!({"sessionKey": "s"});
    // The small files take what the large one leaves.
    let fill = format!(
        "cd /tmp; fallocate -l {}M most; head -c {megabytes}M /dev/zero >big; sync; head -c {megabytes}M /dev/zero >>big; \
         for n in $(seq 5000); do head -c 4096 /dev/zero >small$n || exit; done",
        megabytes / 2
    );
    let filled = gateway.call(as_one(&fill, session.clone()));
    assert!(filled.assert_error("command_failed").stderr().contains("No space"), "{}", filled.0);
    for n in 0..10 {
        assert_other_is_served(&mut gateway);
        let fresh = json!({"agentId": "other", "sessionKey": format!("new-{n}")});
        gateway.call(with(shell("true"), fresh)).assert_clean();
    }
    gateway.call(as_one("rm /tmp/*", session.clone())).assert_clean();
    gateway.call(as_one("sync; echo text >/tmp/file", session)).assert_clean();
}

#[test]
fn a_full_tmpfs_stops_no_call() {
    fill_and_clean_up("mount -t tmpfs -o size=32m,mode=700 none $S", 32);
}

#[test]
fn a_full_ext4_with_nothing_reserved_for_root_stops_no_call() {
    fill_and_clean_up("mkfs.ext4 -q -m 0 -b 4096 $I; mount -o loop $I $S", 64);
}

#[test]
fn a_full_xfs_stops_no_call() {
    fill_and_clean_up("mkfs.xfs -q $I; mount -o loop $I $S", 320);
}
