"""One run of the gateway: start it on a tree, call its tools, stop it, check its audit log."""

import json
import os
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from mcp import Client
from mcp.types import TextContent

from tree import SECRET, Tree, open_tree

BINARY = Path(
    os.environ.get("GATEWAY_BINARY") or Path(__file__).parents[3] / "target/release/fsgate"
).resolve()

# This client would wait for a lost reply forever. The TypeScript ones give up after as long.
PATIENCE_SECONDS = 60

Connection = Callable[[list[str]], AbstractAsyncContextManager[Client]]
"""Starts BINARY with the given arguments and connects to it.

Leaving the context must also stop the gateway and wait for it, as that seals the log.
"""

Json = dict[str, Any]


class Gateway:
    def __init__(self, client: Client) -> None:
        self.called: set[str] = set()
        self._client = client

    async def tool_names(self) -> list[str]:
        return [tool.name for tool in (await self._client.list_tools()).tools]

    async def call(self, tool: str, args: Json) -> Json:
        """The `info` of a call that must succeed."""
        return await self._expect(tool, args, success=True)

    async def refusal(self, tool: str, args: Json) -> Json:
        """The `info` of a call that must fail."""
        return await self._expect(tool, args, success=False)

    async def collect(self, tool: str, args: Json, field: str) -> list[Any]:
        """The list `field` of a result, gathered from all of its pages."""
        page = await self.call(tool, args)
        items = list(page[field])
        while page.get("truncated"):
            cursor = page["next_cursor"]
            page = await self.call(tool, args | {"cursor": cursor})
            assert page.get("next_cursor") != cursor, "the cursor did not move on"
            items += page[field]
        return items

    async def _expect(self, tool: str, args: Json, *, success: bool) -> Json:
        self.called.add(tool)
        result = await self._client.call_tool(tool, args)
        assert SECRET not in result.model_dump_json(), f"{tool} disclosed the secret"

        [content] = result.content
        assert isinstance(content, TextContent)
        assert result.is_error != success, f"{tool} answered {content.text[:1000]}"
        body = json.loads(content.text)
        assert body["res"]["success"] == success
        # Hosts show the model one copy or the other; a failure is text only.
        assert result.structured_content == (body if success else None)
        info: Json = body["res"]["info"]
        return info


Step = Callable[[Gateway, Tree], Awaitable[None]]


async def run_step(step: Step, connect: Connection, revision: str, temporary: Path) -> None:
    state = temporary / "state"
    with open_tree(temporary) as tree:
        async with connect(["--lock-root", str(tree.root), "--state-dir", str(state)]) as client:
            # The client falls back silently, which would leave the newer revision untested.
            assert client.protocol_version == revision
            gateway = Gateway(client)
            await step(gateway, tree)
    _check_audit_log(state, gateway.called)


def _check_audit_log(state: Path, called: set[str]) -> None:
    subprocess.run(
        [BINARY, "audit", "verify", "--strict", "--state-dir", state], check=True, env={}
    )

    # A log that left the calls out would verify too.
    log = "".join(stream.read_text("utf-8") for stream in state.glob("audit/**/*.jsonl"))
    for tool in called:
        assert f'"{tool}"' in log, f"{tool} is not in the audit log"
    assert SECRET not in log, "the audit log holds the secret"
