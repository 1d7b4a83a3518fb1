"""The official client lists and reads the markdown set's resources."""

import asyncio
import json
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import TextResourceContents

from gateway import BINARY, PATIENCE_SECONDS

NOTE = "---\ntitle: Café\ntags: [a, b]\n---\n# Menu\n"


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_a_listed_note_is_read_by_its_uri(mode: str, revision: str, tmp_path: Path) -> None:
    notes = tmp_path / "notes"
    (notes / "Food").mkdir(parents=True)
    (notes / "Food/café menu.md").write_text(NOTE, "utf-8")
    (notes / "other.txt").write_text("not a note", "utf-8")
    args = ["--path", str(notes), "--state-dir", str(tmp_path / "state")]

    async def work() -> None:
        server = StdioServerParameters(command=str(BINARY), args=args)
        async with Client(server, mode=mode, read_timeout_seconds=PATIENCE_SECONDS) as client:
            assert client.protocol_version == revision
            [note] = (await client.list_resources()).resources
            assert (note.name, note.mime_type) == ("café menu.md", "text/markdown")
            assert note.size == len(NOTE.encode())
            assert json.loads(note.description or "") == {"title": "Café", "tags": ["a", "b"]}

            [content] = (await client.read_resource(note.uri)).contents
            assert isinstance(content, TextResourceContents)
            assert content.text == NOTE

    asyncio.run(work())
