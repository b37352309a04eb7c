# shellcheck shell=bash
# Sourced by the test, CI and packaging scripts. It leaves the shell at the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/paddock
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$CACHE" "$TARGET"

die() {
    echo "$0: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || die "running $1 needs root; install sudo or run this as root"
        sudo -- "$@"
    fi
}

# Prints the entries of list files, without comments and blank lines.
entries() {
    sed -E 's/\s*(#.*)?$//; /^$/d' "$@"
}

# Runs apt-get as root, one at a time, with current package lists.
apt_get() (
    exec 8>"$CACHE/apt.lock"
    flock 8
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
    # One broken third-party source fails the update, yet the other lists are usable.
    as_root "${apt[@]}" update || echo "apt-get update failed; using the lists at hand" >&2
    as_root "${apt[@]}" "$@" </dev/null
)

# Installs those of the named Debian packages that are missing. It removes nothing.
install_packages() {
    command -v dpkg-query >/dev/null || die "this script needs Debian or Ubuntu; elsewhere, see docs/testing.md"
    local missing
    # Provides counts: another vendor's nodejs also stands for npm, and conflicts with Debian's.
    # shellcheck disable=SC2016
    mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxFf <(
        dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' | tr -s ', ' '\n'
    ))
    [ ${#missing[@]} != 0 ] || return 0
    echo "Installing ${missing[*]}"
    apt_get install --yes --no-remove --no-install-recommends "${missing[@]}" >/dev/null
}

# cached DIR COMMAND...: unless DIR exists, has COMMAND fill the folder that it gets as its last argument.
# DIR appears only once it is complete.
cached() (
    local dir=$1
    shift
    exec 7>"$dir.lock"
    flock 7
    [ ! -d "$dir" ] || exit 0
    [ ! -e "$dir.part" ] || as_root rm -rf --one-file-system "$dir.part"
    mkdir "$dir.part"
    "$@" "$dir.part"
    mv "$dir.part" "$dir"
)

# Builds the programs and the tests as the user, and prints the path of each test program.
build_tests() {
    cargo test --locked --no-run --message-format=json-render-diagnostics |
        sed -n '/"profile":{[^}]*"test":true/s/.*"executable":"\([^"]*\)".*/\1/p'
}
