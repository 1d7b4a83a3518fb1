"""Real programs that load a `.env`: they fail without `use_files`, and work with it unseen."""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from gateway import BINARY, PATIENCE_SECONDS

NODE_MODULES = (Path(__file__).parents[1] / "node_modules").resolve()
MASK = r"\[secret:[a-z0-9-]+:[0-9a-f]+\]"

FLASK_APP = """
import os
from flask import Flask

app = Flask(__name__)

@app.get("/")
def index():
    password = os.environ["DB_PASSWORD"]
    return f"{len(password)} characters: {password}"
"""

# The command's loopback is its own, so the port is free.
SERVE_AND_FETCH = """
flask run --port 5000 & server=$!
until python -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:5000").read())' \\
    2>/dev/null
do kill -0 $server 2>/dev/null || exit 1; sleep 0.1; done
"""


class Session:
    def __init__(self, client: Client, state: Path) -> None:
        self._client = client
        self._state = state

    async def text(self, tool: str, **arguments: Any) -> str:
        [content] = (await self._client.call_tool(tool, arguments)).content
        assert isinstance(content, TextContent)
        return content.text

    async def run(self, command: str, **arguments: Any) -> Any:
        text = await self.text("execute_command", command=command, timeout=50, **arguments)
        return json.loads(text)

    async def fails_and_then_works(self, command: str) -> Any:
        """Follows the hint as an agent would, and returns the result of the approved run."""
        failed = await self.run(command)
        assert failed["returncode"] != 0, failed
        assert "use_files" in failed["hint"]
        assert '[".env"]' in failed["hint"]

        request = (await self.run(command, use_files=[".env"]))["approval_id"]
        approve = [str(BINARY), "approvals", "approve", request, "--state-dir", str(self._state)]
        await asyncio.to_thread(subprocess.run, approve, check=True, capture_output=True)
        ran = await self.run(command, use_files=[".env"])
        assert (ran["success"], ran["returncode"]) == (True, 0), ran
        return ran


def serve(root: Path, steps: Callable[[Session], Awaitable[None]], *flags: str) -> None:
    state = root.parent / "state"
    args = ["--lock-root", str(root), "--state-dir", str(state), "--tools", "fs,exec", *flags]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    server = StdioServerParameters(command=str(BINARY), args=args, env={"PATH": path})

    async def run() -> None:
        async with Client(server, read_timeout_seconds=PATIENCE_SECONDS) as client:
            await steps(Session(client, state))

    asyncio.run(run())


def project(temporary: Path, files: dict[str, str]) -> Path:
    root = temporary / "root"
    root.mkdir()
    for name, text in files.items():
        (root / name).write_text(text)
    return root


def short_password() -> str:
    """Too short to be masked for what it looks like."""
    return f"x{secrets.token_hex(3)}7"


def test_a_flask_app_loads_its_env_file(tmp_path: Path) -> None:
    password = short_password()
    root = project(tmp_path, {"app.py": FLASK_APP, ".env": f"DB_PASSWORD={password}\n"})

    async def steps(session: Session) -> None:
        ran = await session.fails_and_then_works(SERVE_AND_FETCH)
        assert re.search(f"8 characters: {MASK}", ran["stdout"]), ran
        assert password not in json.dumps(ran)

    serve(root, steps)


def test_a_vite_build_loads_its_env_file_and_the_bundle_is_masked(tmp_path: Path) -> None:
    password = short_password()
    files = {
        "index.html": '<script type="module" src="/main.js"></script>',
        "main.js": "console.log(import.meta.env.VITE_MAP_KEY);",
        ".env": f"VITE_MAP_KEY={password}\n",
    }
    root = project(tmp_path, files)

    async def build(session: Session) -> None:
        await session.fails_and_then_works(f"node {NODE_MODULES}/vite/bin/vite.js build")

    async def look(session: Session) -> None:
        for shown in [
            await session.text("fs_read_full_text", file_path=str(bundle)),
            (await session.run("cat dist/assets/*.js"))["stdout"],
        ]:
            assert re.search(rf"console\.log\(\W*{MASK}", shown), shown
            assert password not in shown

    serve(root, build, "--exec-read", str(NODE_MODULES))
    [bundle] = root.glob("dist/assets/*.js")
    assert password in bundle.read_text()
    (root / ".env").write_text(f"VITE_MAP_KEY={short_password()}\n")
    serve(root, look)
