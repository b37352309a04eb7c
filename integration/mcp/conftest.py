"""A supervisor of the test's own, and MCP clients for it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

BIN = Path(os.environ["PADDOCK_BIN_DIR"])
OWNER = 61000
PATIENCE = 60


class Site:
    """A scratch folder with a workspace, and the supervisor that serves it."""

    def __init__(self, root):
        self.root = root
        self.workspace = root / "workspace"
        self.config = root / "policy.json5"
        self.socket = root / "paddock.sock"
        self.supervisor = None
        root.chmod(0o755)
        self.workspace.mkdir()
        os.chown(self.workspace, OWNER, OWNER)

    def serve(self, sandbox=None, **policy):
        self.config.write_text(json.dumps({"security": {"sandbox": sandbox or {}}, **policy}))
        options = ["--config", self.config, "--socket", self.socket, "--state-dir", self.root / "state"]
        self.supervisor = subprocess.Popen([BIN / "paddockd", "serve", *options])
        deadline = time.monotonic() + PATIENCE
        while not self.socket.exists():
            assert self.supervisor.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)

    def stop(self):
        if self.supervisor:
            self.supervisor.terminate()
            self.supervisor.wait(PATIENCE)

    def write(self, name, text=""):
        path = self.workspace / name
        path.write_text(text)
        os.chown(path, OWNER, OWNER)
        return path

    def paddock(self, *args):
        """The payload of a management command's answer."""
        command = [BIN / "paddock", *args, "--json", "--socket", self.socket]
        return json.loads(subprocess.check_output(command, timeout=PATIENCE))["payload"]

    def client(self, program, *args, **options):
        server = StdioServerParameters(
            command=str(BIN / program),
            args=[str(arg) for arg in args],
            cwd=self.workspace,
            env={"PADDOCK_SOCKET": str(self.socket), "PADDOCK_PRIVATE_DIR": str(self.root / "private")},
        )
        return Client(server, read_timeout_seconds=PATIENCE, **options)

    @staticmethod
    async def until(condition):
        with anyio.fail_after(PATIENCE):
            while not condition():
                await anyio.sleep(0.02)

    @staticmethod
    def processes_with(marker):
        listed = subprocess.check_output(["ps", "-eww", "-o", "args="], text=True, errors="replace")
        return [line for line in listed.splitlines() if marker in line]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def site():
    site = Site(Path(tempfile.mkdtemp(prefix="paddock-mcp-", dir="/var/tmp")))
    yield site
    site.stop()
    shutil.rmtree(site.root)


@pytest.fixture(params=["legacy", "2026-07-28"])
def connect(request, site):
    """Starts paddock-mcp, once with the handshake protocol and once with the stateless one."""
    return lambda *args, **options: site.client("paddock-mcp", *args, mode=request.param, **options)
