"""What every way of installing fsgate must give: a read, a confined command and an undo."""

import asyncio
import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

from gateway import PATIENCE_SECONDS, Json


async def answer(client: Client, tool: str, arguments: Json) -> Any:
    [content] = (await client.call_tool(tool, arguments)).content
    assert isinstance(content, TextContent)
    return json.loads(content.text)


def check_first_use(
    program: list[str], work: Path, variables: dict[str, str], args: list[str] | None = None
) -> None:
    """`args` must serve the files and commands of `work`/project."""
    root, secret = work / "project", secrets.token_urlsafe()
    root.mkdir(exist_ok=True)
    (root / "notes.txt").write_text("hello\n")
    (root / ".env").write_text(f"API_TOKEN={secret}\n")
    (work / "outside.txt").write_text("beyond the root\n")
    variables = variables | {"FSGATE_STATE_DIR": str(work / "state")}
    args = args or ["--lock-root", str(root), "--tools", "fs,exec"]

    async def use() -> None:
        server = StdioServerParameters(
            command=program[0], args=[*program[1:], *args], env=variables, cwd=work
        )
        async with Client(server, read_timeout_seconds=PATIENCE_SECONDS) as client:
            read = await answer(client, "fs_read_full_text", {"file_path": "notes.txt"})
            assert read["res"]["info"]["content"] == "hello\n"
            line = "cat notes.txt .env ../outside.txt; rm notes.txt"
            ran = await answer(client, "execute_command", {"command": line})
            assert ran["stdout"] == "hello\n"
            assert not (root / "notes.txt").exists()
            await answer(client, "fs_undo", {"call_id": ran["call_id"]})
            assert (root / "notes.txt").read_text() == "hello\n"

    asyncio.run(use())
    # This passes only if the server, behind any launcher, got to seal its log.
    subprocess.run([*program, "audit", "verify", "--strict"], env=variables, cwd=work, check=True)
