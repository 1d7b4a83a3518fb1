"""The scenario over stdio, where the client starts and stops the gateway itself."""

import asyncio
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from gateway import BINARY, PATIENCE_SECONDS, Step, run_step
from scenario import STEPS


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_over_stdio(mode: str, revision: str, step: Step, tmp_path: Path) -> None:
    def connect(args: list[str]) -> Client:
        server = StdioServerParameters(command=str(BINARY), args=args)
        return Client(server, mode=mode, read_timeout_seconds=PATIENCE_SECONDS)

    asyncio.run(run_step(step, connect, revision, tmp_path))
