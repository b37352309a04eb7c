"""Runs CPython's own tests outside and inside a sandbox, as one ordinary user, and compares them test by test.

`check` starts it as root, in network and mount namespaces of its own.
"""

import argparse
import contextlib
import fnmatch
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
QUICK = ["os", "posix", "shutil", "tempfile", "pathlib", "pty", "select", "mmap", "fcntl", "sqlite3"]
FULL = [
    *QUICK,
    *["subprocess", "signal", "tarfile", "asyncio"],
    *[f"multiprocessing_{part}" for part in ["fork", "forkserver", "spawn", "main_handling"]],
]
USER, UID = "suite", 61000
MODULE_SECONDS = 1200
# A few tests depend on timing. One that differs is run again on both sides, this many times.
RETRIES = 2


@dataclass(frozen=True)
class Outcome:
    """`passed`, `skipped`, `failed` or `absent`, and what the test said."""

    kind: str
    detail: str = ""


Outcomes = dict[str, Outcome]
ABSENT = Outcome("absent")


@dataclass(frozen=True)
class Site:
    """The scratch folder, and the supervisor that serves it."""

    root: Path
    programs: Path

    @property
    def socket(self) -> Path:
        return self.root / "paddock.sock"

    def folder(self) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.root))
        path.chmod(0o755)
        os.chown(path, UID, UID)
        return path


def isolate(root: Path, extra: Path | None) -> None:
    """Brings up loopback, and adds the user and the `extra` tests, all in this process's namespaces alone."""
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        sys.exit("start this through integration/cpython/check")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for name, line in [
        ("passwd", f"{USER}:x:{UID}:{UID}::{root}/home:/bin/sh"),
        ("group", f"{USER}:x:{UID}:"),
        ("hosts", f"127.0.0.1 {socket.gethostname()}"),
    ]:
        (root / name).write_text(f"{Path('/etc', name).read_text()}{line}\n")
        subprocess.run(["mount", "--bind", root / name, f"/etc/{name}"], check=True)
    if extra:
        installed = Path(sysconfig.get_path("stdlib"), "test")
        for source in [installed, extra]:
            shutil.copytree(source, root / "test", dirs_exist_ok=True)
        subprocess.run(["mount", "--bind", root / "test", installed], check=True)
    (root / "home").mkdir()
    os.chown(root / "home", UID, UID)


@contextlib.contextmanager
def serving(extra: Path | None) -> Iterator[Site]:
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="paddock-cpython-", dir="/var/tmp") as name:
        site = Site(Path(name), Path(os.environ["PADDOCK_BIN_DIR"]))
        site.root.chmod(0o755)
        isolate(site.root, extra)
        # The user may have no way into the checkout.
        shutil.copy(site.programs / "paddock", site.root)
        config = shutil.copyfile(HERE / "policy.json5", site.root / "policy.json5")
        options: list[str | Path] = ["--config", config, "--socket", site.socket]
        options += ["--state-dir", site.root / "state"]
        log = site.root / "log"
        command = [site.programs / "paddockd", "serve", *options]
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as supervisor:
            try:
                while not site.socket.exists():
                    if supervisor.poll() is not None:
                        sys.exit(f"the supervisor did not start:\n{log.read_text()}")
                    time.sleep(0.02)
                os.chown(site.socket, UID, UID)
                yield site
            finally:
                supervisor.terminate()


def run(site: Site, module: str, inside: bool, only: list[str]) -> Outcomes:
    folder = site.folder()
    command = [
        "/usr/bin/python3",
        "-m",
        "test",
        "--tempdir",
        str(folder),
        "--junit-xml",
        f"{folder}/results.xml",
    ]
    command += ["--timeout", str(MODULE_SECONDS), f"test_{module}", *[f"--match={name}" for name in only]]
    if inside:
        command = [str(site.root / "paddock"), "run", "--socket", str(site.socket), "--", *command]
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "TERM": "dumb"}
    ran = subprocess.run(
        # As after a login, whatever this script inherited.
        ["prlimit", "--nofile=1024:", "env", "--default-signal", *command],
        cwd=folder,
        env={**environment, "HOME": str(site.root / "home"), "USER": USER, "TMPDIR": "/tmp"},
        user=UID,
        group=UID,
        extra_groups=[],
        start_new_session=True,
        input=b"",
        capture_output=True,
        check=False,
        timeout=MODULE_SECONDS + 60,
    )
    outcomes = read_results(folder / "results.xml")
    if not outcomes and not only:
        said = (ran.stdout + ran.stderr).decode(errors="replace")[-4000:]
        sys.exit(f"test_{module} ran no test {'inside' if inside else 'outside'}:\n{said}")
    return outcomes


def read_results(path: Path) -> Outcomes:
    outcomes: Outcomes = {}
    if not path.exists():
        return outcomes
    for case in ElementTree.parse(path).iter("testcase"):
        # A test with failing subtests has an entry for each, and its name is on none of them alone.
        name = case.get("name", "").split(" ")[0].removeprefix("test.")
        outcome = Outcome("passed")
        for child in case:
            if child.tag == "skipped":
                outcome = Outcome("skipped", child.text or "")
            elif child.tag in ("error", "failure"):
                outcome = Outcome("failed", child.get("message", "").strip())
        if name and outcomes.get(name, ABSENT).kind != "failed":
            outcomes[name] = outcome
    return outcomes


def both_sides(site: Site, module: str, only: list[str]) -> tuple[Outcomes, Outcomes]:
    with ThreadPoolExecutor() as pool:
        outside, inside = pool.map(lambda inside: run(site, module, inside, only), [False, True])
    return outside, inside


def differing(outside: Outcomes, inside: Outcomes) -> list[str]:
    names = sorted(outside.keys() | inside.keys())
    return [name for name in names if outside.get(name, ABSENT).kind != inside.get(name, ABSENT).kind]


def rule_for(name: str) -> str | None:
    lines = (HERE / "differences.txt").read_text().splitlines()
    entries = [line.split()[:2] for line in lines if line and not line.startswith("#")]
    return next((rule for pattern, rule in entries if fnmatch.fnmatchcase(name, pattern)), None)


def compare(site: Site, module: str) -> Counter[str]:
    """Prints one module's comparison, and counts its tests by what came of them."""
    outside, inside = both_sides(site, module, [])
    different = differing(outside, inside)
    rules = Counter(rule for rule in map(rule_for, different) if rule)
    suspects = unexplained = [name for name in different if not rule_for(name)]
    for _ in range(RETRIES):
        if unexplained:
            again = both_sides(site, module, [f"test.{name}" for name in unexplained])
            agreed = (again[0].keys() & again[1].keys()) - set(differing(*again))
            unexplained = [name for name in unexplained if name not in agreed]
    counts = Counter(
        {
            "the same": len(outside.keys() | inside.keys()) - len(different),
            "the same on a rerun": len(suspects) - len(unexplained),
            **rules,
            "UNEXPLAINED": len(unexplained),
        }
    )
    print(f"{module}: {summary(counts)}", flush=True)
    for name in suspects:
        before, after = outside.get(name, ABSENT), inside.get(name, ABSENT)
        once = "" if name in unexplained else " (once)"
        print(f"  {name}{once}: {before.kind} -> {after.kind}: {(after.detail or before.detail)[:300]!r}")
    return counts


def summary(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts.items() if count)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="run every module, not only the quick ones")
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="such as os or asyncio")
    parser.add_argument("--extra", type=Path, help="a folder of tests to add to the installed ones")
    options = parser.parse_args()
    total: Counter[str] = Counter()
    with serving(options.extra) as site:
        for module in options.modules or (FULL if options.full else QUICK):
            total += compare(site, module)
    print(f"total: {summary(total)}")
    return 1 if total["UNEXPLAINED"] else 0


if __name__ == "__main__":
    sys.exit(main())
