//! Other distributions' package databases, layouts and C libraries.

use super::{assert_hidden, assert_shown, on_system};
use crate::support::*;

#[test]
fn pacmans_digests_and_archs_certificates() {
    let script = r#"
        mkdir -p app ca-certificates/extracted; echo stock >app/stock; echo shipped >app/edited
        package=/var/lib/pacman/local/app-1-1; mkdir -p $package
        printf '%s\n' %FILES% etc/ etc/app/ etc/app/edited etc/app/stock usr/ >$package/files
        for file in app/edited app/stock; do
            echo "./etc/$file time=1.0 size=6 sha256digest=$(sha256sum <$file | cut -c-64)"
        done | gzip >$package/mtree
        echo mine >app/edited
        echo bundle >ca-certificates/extracted/tls-ca-bundle.pem
        ln -sf ../ca-certificates/extracted/tls-ca-bundle.pem ssl/cert.pem
    "#;
    let supervisor = on_system(script, "");
    assert_shown(&supervisor, &[("app/stock", "stock\n"), ("ssl/cert.pem", "bundle\n")]);
    assert_hidden(&supervisor, &["app/edited"]);
}

#[test]
fn fedoras_links_lead_to_its_certificates_and_ciphers() {
    let script = r#"
        mkdir -p pki/tls/certs pki/tls/private pki/ca-trust/extracted/pem crypto-policies/back-ends
        echo bundle >pki/ca-trust/extracted/pem/tls-ca-bundle.pem; echo mine >pki/tls/private/site.key
        ln -s /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem pki/tls/certs/ca-bundle.crt
        rm -r ssl/certs; ln -s ../pki/tls/certs ssl/certs
        echo ciphers >/usr/share/opensslcnf.txt
        ln -s /usr/share/opensslcnf.txt crypto-policies/back-ends/opensslcnf.config
    "#;
    let supervisor = on_system(script, "");
    let ciphers = ("crypto-policies/back-ends/opensslcnf.config", "ciphers\n");
    assert_shown(&supervisor, &[("ssl/certs/ca-bundle.crt", "bundle\n"), ciphers]);
    assert_hidden(&supervisor, &["pki/tls/private/site.key"]);
}

#[test]
#[ignore = "run by tests/heavy"]
fn heavy_rpms_digests() {
    let script = r#"
        top=/var/lib/rpm-build; mkdir -p $top app
        printf '%s\n' 'Name: app' 'Version: 1' 'Release: 1' 'Summary: -' 'License: -' 'BuildArch: noarch' \
            %description %install 'mkdir -p %buildroot/etc/app; cd %buildroot/etc/app' \
            'echo stock >stock; echo shipped >edited' %files '%config /etc/app/*' >$top/app.spec
        rpmbuild --quiet -bb --dbpath /var/lib/rpm --define "_topdir $top" $top/app.spec
        rpm --dbpath /var/lib/rpm --install --justdb --nodeps $top/RPMS/noarch/*.rpm
        echo stock >app/stock; echo mine >app/edited; echo mine >app/added
    "#;
    let supervisor = on_system(script, "");
    assert_shown(&supervisor, &[("app/stock", "stock\n")]);
    assert_hidden(&supervisor, &["app/edited", "app/added"]);
}

/// It prints its user, its group, root's name and its groups, and then tries to read `/etc/passwd` itself.
const LOOK_UP: &str = r#"
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>
void __nss_disable_nscd(void (*)(void)) __attribute__((weak));
static void nothing(void) {}
int main(int count, char **words) {
    gid_t groups[4];
    int size = 4;
    if (__nss_disable_nscd) __nss_disable_nscd(nothing);
    printf("%s ", getpwuid(getuid())->pw_dir);
    printf("%s ", getgrgid(getgid())->gr_name);
    printf("%s %d\n", getpwuid(0)->pw_name, getgrouplist("paddock", getgid(), groups, &size));
    return count > 1 && open("/etc/passwd", O_RDONLY | O_CLOEXEC) >= 0;
}
"#;

/// `program` is `./look-up` behind whatever loads it.
fn finds_users(supervisor: &Supervisor, program: &str) {
    supervisor.scratch.write("workspace/look-up.c", LOOK_UP);
    let answer = supervisor.sh(&format!("make -s look-up && {program}"));
    assert_eq!(answer.assert_clean().stdout(), "/run/paddock/home paddock root 1\n");
    let answer =
        supervisor.sh(&format!("{program} and-read && cat /etc/nsswitch.conf /etc/passwd"));
    answer.assert_violation("filesystem.outside", "/etc/passwd");
    assert!(
        answer.stdout().contains("hosts:") && !answer.stdout().contains("root:"),
        "{}",
        answer.0
    );
}

#[test]
fn users_are_found_without_nscd_and_passwd_stays_a_violation() {
    finds_users(&Supervisor::start("{}"), "./look-up");
}

/// Its `/proc/PID/maps` is over 100 MB when it looks its user up.
const MANY_MAPPINGS: &str = r#"
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
    char name[251] = {0};
    memset(name, 'a', 250);
    for (int depth = 0; depth < 15; depth++)
        if (mkdir(name, 0700) || chdir(name)) return 2;
    int file = open("file", O_RDWR | O_CREAT, 0600);
    for (int count = 0; count < 30000; count++)
        if (mmap(0, 4096, PROT_READ, MAP_PRIVATE, file, 0) == MAP_FAILED) return 3;
    return getpwuid(getuid()) == 0;
}
"#;

#[test]
fn a_users_lookup_costs_the_supervisor_little_whatever_the_tool_has_mapped() {
    let supervisor = Supervisor::start("{}");
    supervisor.scratch.write("workspace/many.c", MANY_MAPPINGS);
    supervisor.sh("musl-gcc -static many.c -o many").assert_clean();
    let before = supervisor.megabytes("VmHWM");
    // A static program lies below its mappings, so it is found among the first.
    supervisor.sh("./many").assert_clean();
    assert!(supervisor.megabytes("VmHWM") < before + 32);
}

#[test]
fn a_look_at_nsswitch_does_not_make_a_program_the_c_library() {
    let line = "python3 -c \"import os; os.stat('/etc/nsswitch.conf'); print(open('/etc/passwd').read())\"";
    let answer = Supervisor::start("{}").sh(line);
    answer.assert_violation("filesystem.outside", "/etc/passwd");
    assert_eq!(answer.stdout(), "");
}

#[test]
#[ignore = "run by tests/heavy"]
fn heavy_users_are_found_by_a_glibc_built_without_nscd() {
    let supervisor = Supervisor::start("{}");
    let mut create = std::process::Command::new("micromamba");
    create.args(["create", "-qy", "--no-deps", "--override-channels", "-c", "conda-forge", "-p"]);
    let ran = run(create.arg(supervisor.workspace.join("env")).arg("sysroot_linux-64=2.39"));
    assert_eq!(ran.code, 0, "{ran:?}");
    let libraries = "env/x86_64-conda-linux-gnu/sysroot/lib64";
    supervisor.sh(&format!("! grep -q nscd/socket {libraries}/libc.so.6")).assert_clean();
    let loader = format!("{libraries}/ld-linux-x86-64.so.2 --library-path {libraries}");
    finds_users(&supervisor, &format!("{loader} ./look-up"));
}
