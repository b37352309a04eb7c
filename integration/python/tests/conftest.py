import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

NOBODY = 65534
#: A time to sleep, by which this run knows its own processes.
NAP = f"300.{os.getpid()}"


def until(what, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


def sleepers():
    found = 0
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += path.read_bytes() == f"sleep\0{NAP}\0".encode()
        except OSError:
            continue
    return found


class Supervisor:
    def __init__(self, folder, policy):
        folder.mkdir(mode=0o755)
        self.socket = folder / "paddock.sock"
        (folder / "policy.json5").write_text(json.dumps(policy))
        program = Path(os.environ["PADDOCK_BIN_DIR"], "paddockd")
        options = [f"--config={folder}/policy.json5", f"--state-dir={folder}/state"]
        self.process = subprocess.Popen(
            ["setpriv", "--pdeathsig=TERM", program, "serve", "--socket", self.socket, *options]
        )
        until("it serves", lambda: self.socket.exists() or self.process.poll() is not None)
        assert self.process.poll() is None

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


@pytest.fixture(scope="session")
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="paddock-python.", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def secret(scratch):
    (scratch / "outside").mkdir()
    (scratch / "outside/secret").write_text("outside-secret")
    return scratch / "outside/secret"


@pytest.fixture(scope="session")
def socket(scratch, secret):
    agents = [
        {"id": "main", "default": True},
        {"id": "trusted", "sandbox": {"filesystem": {"readOnlyPaths": [str(secret.parent)]}}},
        {"id": "careful", "sandbox": {"tools": {"requireApproval": ["execute_command"]}}},
    ]
    supervisor = Supervisor(scratch / "service", {"agents": {"list": agents}})
    yield supervisor.socket
    supervisor.stop()


@pytest.fixture
def workspace(scratch):
    folder = Path(tempfile.mkdtemp(prefix="work space ", dir=scratch))
    os.chown(folder, NOBODY, NOBODY)
    return folder
