"""Approval through elicitation, as the official client carries it in each protocol style."""

import asyncio
import json
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult

from gateway import BINARY, PATIENCE_SECONDS


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_user_is_asked(mode: str, revision: str, tmp_path: Path) -> None:
    root, state = tmp_path / "root", tmp_path / "state"
    root.mkdir()
    answers = [
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={"approve": True}),
    ]

    async def answer(context: Any, params: ElicitRequestParams) -> ElicitResult:
        assert "alias a=b" in params.message
        return answers.pop(0)

    async def run() -> None:
        args = ["--lock-root", str(root), "--state-dir", str(state)]
        server = StdioServerParameters(command=str(BINARY), args=args)
        async with Client(
            server, mode=mode, elicitation_callback=answer, read_timeout_seconds=PATIENCE_SECONDS
        ) as client:
            assert client.protocol_version == revision
            arguments = {"file_path": ".bashrc", "text": "alias a=b"}
            declined = await client.call_tool("fs_write_text", arguments)
            assert "APPROVAL_REQUIRED" in declined.model_dump_json()
            assert not (root / ".bashrc").exists()
            assert not (await client.call_tool("fs_write_text", arguments)).is_error

    asyncio.run(run())
    assert (root / ".bashrc").read_text() == "alias a=b"
    [stream] = state.glob("audit/*.jsonl")
    records = [json.loads(line) for line in stream.read_text().splitlines()]
    [written] = [record for record in records if record.get("outcome") == "ok"]
    assert written["approval"]["via"] == "elicitation"
