"""`paddock run` around somebody else's MCP server: the MCP project's reference server for git."""

import subprocess
import sys

import anyio
import pytest
from conftest import BIN, OWNER
from mcp import MCPError

pytestmark = pytest.mark.anyio

TIGHT = {"maxExecutionTime": "2s", "maxOutputSize": "256KB"}
LIFTED = {"maxExecutionTime": "unlimited", "maxOutputSize": "unlimited"}


def repository(path):
    """One commit, whose diff is 100 KB."""
    path.mkdir(exist_ok=True)
    (path / "lines").write_text("a line of text to show\n" * 4500)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
    for args in [["init", "-q"], ["add", "."], ["commit", "-qm", "First"]]:
        subprocess.run(["git", "-c", "safe.directory=*", *identity, *args], cwd=path, check=True)
    subprocess.run(["chown", "-R", f"{OWNER}:{OWNER}", path], check=True)
    return str(path)


def confined(site, resources):
    """The agent `git` may read the server's files, and has its own limits in place of the tight ones."""
    sandbox = {"filesystem": {"readOnlyPaths": [sys.prefix]}, "resources": resources}
    site.serve({"resources": TIGHT}, agents={"list": [{"id": "git", "sandbox": sandbox}]})
    server = [sys.executable, "-m", "mcp_server_git"]
    return site.client("paddock", "run", "--agent", "git", "--no-ask", "--", *server, mode="legacy")


async def show(client, path):
    return await client.call_tool("git_show", {"repo_path": path, "revision": "HEAD"})


async def test_with_the_limits_lifted_it_serves_on_and_stays_confined(site):
    inside, outside = repository(site.workspace), repository(site.root / "outside")
    async with confined(site, LIFTED) as client:
        await anyio.sleep(3)
        for _ in range(5):
            assert (await show(client, inside)).content[0].text.count("a line of text") == 4500
        assert (await show(client, outside)).is_error
        [call] = site.paddock("ps")["calls"]
        assert call["elapsedMs"] > 3000
    await site.until(lambda: not site.paddock("ps")["calls"])
    audit = await anyio.run_process(
        [BIN / "paddockd", "audit", "show", "--json", "--state-dir", site.root / "state"]
    )
    assert "filesystem.outside" in audit.stdout.decode() and outside in audit.stdout.decode()


async def test_with_the_output_limit_in_place_it_is_stopped(site):
    inside = repository(site.workspace)
    async with confined(site, {"maxExecutionTime": "unlimited"}) as client:
        assert not (await show(client, inside)).is_error
        with pytest.raises(MCPError, match="closed"):
            for _ in range(5):
                await show(client, inside)
