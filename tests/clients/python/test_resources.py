"""The official clients list and read resources."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import TextResourceContents

from gateway import BINARY, PATIENCE_SECONDS

PROJECT = Path(__file__).parents[3]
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


@pytest.mark.parametrize(
    ("work", "flags"),
    [("resources", ["--path"]), ("vs", ["--allowed-extensions", ".md", "--allowed-dirs"])],
)
def test_every_name_survives_the_sdk_1_which_parses_uris_as_urls(
    work: str, flags: list[str], tmp_path: Path
) -> None:
    names = ["My Note.md", "README.md", "readme.md", "C#.md", "why?.md", "100%.md", "a%20b.md"]
    names += ["a b.md", "Café.md", "日本語/メモ 🙂.md", "Work Log/2024/Q1.MD", "a@b:80.md"]
    names += ["C:/a.md", "c|/a.md", "localhost/a.md", "%2e%2e/a.md", "[x] +&=;.md", " a\tb.md"]
    notes = tmp_path.resolve() / "notes"
    # As a URI, this one looks like the absolute path of another.
    names.append(str(notes.relative_to("/") / "README.md"))
    for name in names:
        (notes / name).parent.mkdir(parents=True, exist_ok=True)
        (notes / name).write_text(name, "utf-8")

    client = [
        PROJECT / "target/tools/peers/bin/python",
        PROJECT / "tests/clients/peers/sdk1_client.py",
    ]
    server = [str(BINARY), "--state-dir", str(tmp_path / "state"), *flags, str(notes)]
    printed = subprocess.check_output([*map(str, client), work, *server], cwd=tmp_path)
    assert sorted(json.loads(printed)) == sorted(names)
