# shellcheck shell=bash
# Sourced by the checks that run inside a guest.

[ -e /guest/entry ] || { echo "$0 changes the whole machine, and runs only in a guest" >&2; exit 1; }
passed=0 failed=0

# check FUNCTION [ARG...]: runs it with `set -e`, and shows its trace if it fails.
check() {
    local started=$SECONDS status
    (set -ex; "$@") >/tmp/check.log 2>&1
    status=$?
    if [ "$status" = 0 ]; then
        passed=$((passed + 1))
        echo "ok      $* ($((SECONDS - started)) s)"
    else
        failed=$((failed + 1))
        echo "FAILED  $*"
        tail -n 80 /tmp/check.log | sed 's/^/        /'
    fi
}

# fails_with TEXT COMMAND...: the command must fail and say TEXT.
fails_with() {
    local output
    if output=$("${@:2}" 2>&1); then return 1; fi
    grep -F -- "$1" <<<"$output"
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 180))
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || return 1
        sleep 0.5
    done
}

none() {
    ! "$@"
}

finish() {
    echo "guest: $passed passed, $failed failed"
    [ "$failed" = 0 ]
}
