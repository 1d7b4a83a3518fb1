"""The scenario over each network transport, logged in with one of the gateway's own tokens."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from gateway import BINARY, PATIENCE_SECONDS, Step, run_step
from scenario import STEPS


@contextmanager
def _serve(args: list[str], log: Path) -> Iterator[str]:
    """Yields the gateway's URL."""
    with log.open("wb") as stderr:
        process = subprocess.Popen([BINARY, "--port", "0", *args], stderr=stderr, env={})
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(r"serving at (\S+)\n", log.read_text("utf-8"))):
            assert process.poll() is None, "the gateway did not start"
            assert time.monotonic() < deadline, "the gateway printed no URL"
            time.sleep(0.02)
        yield found[1]
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0
    finally:
        process.kill()
        process.wait()
        print(log.read_text("utf-8"))


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("flags", "mode", "revision"),
    [
        ("--transport http", "legacy", "2025-11-25"),
        ("--transport http", "auto", "2026-07-28"),
        ("--transport http --stateless", "legacy", "2025-11-25"),
        ("--transport http --stateless", "auto", "2026-07-28"),
        ("--transport sse", "legacy", "2025-11-25"),
    ],
)
def test_over_network(flags: str, mode: str, revision: str, step: Step, tmp_path: Path) -> None:
    @asynccontextmanager
    async def connect(args: list[str]) -> AsyncIterator[Client]:
        made = subprocess.check_output([BINARY, "token", "create", "ada", "--json", *args], env={})
        headers = {"Authorization": f"Bearer {json.loads(made)['token']}"}
        with _serve([*args, *flags.split()], tmp_path / "stderr") as url:
            async with httpx2.AsyncClient(headers=headers, timeout=PATIENCE_SECONDS) as http:
                transport = (
                    sse_client(url, headers, timeout=PATIENCE_SECONDS)
                    if url.endswith("/sse")
                    else streamable_http_client(url, http_client=http)
                )
                client = Client(transport, mode=mode, read_timeout_seconds=PATIENCE_SECONDS)
                async with client:
                    yield client

    asyncio.run(run_step(step, connect, revision, tmp_path))
