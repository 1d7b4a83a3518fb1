"""A new user's first calls, and those that the README shows."""

import asyncio
import json
import re
import secrets
import shlex
import subprocess
from pathlib import Path

from mcp import Client, StdioServerParameters

from first_use import answer, check_first_use
from gateway import BINARY, PATIENCE_SECONDS

README = Path(__file__).parents[3] / "README.md"


def test_a_read_a_confined_command_and_an_undo(tmp_path: Path) -> None:
    check_first_use([str(BINARY)], tmp_path, {})


def test_the_readmes_transcript_is_what_fsgate_says(tmp_path: Path) -> None:
    root = tmp_path / "project"
    (root / "src").mkdir(parents=True)
    (root / "src/main.py").write_text("print(1)\n")
    (root / ".env").write_text(f"API_TOKEN={secrets.token_urlsafe()}\n")
    (root / "ci.py").write_text(f"TOKEN = 'ghp_{secrets.token_hex(18)}'")
    variables = {"FSGATE_STATE_DIR": str(tmp_path / "state")}
    transcript = README.read_text().split("```text\n")[1].split("```")[0]
    steps = re.findall(r"^(agent|you) *> (.*)\n((?: .*\n)+)", transcript, re.MULTILINE)
    assert len(steps) == 4

    async def follow() -> None:
        args = ["--lock-root", str(root), "--tools", "fs,exec"]
        server = StdioServerParameters(command=str(BINARY), args=args, env=variables)
        async with Client(server, read_timeout_seconds=PATIENCE_SECONDS) as client:
            for who, typed, shown in steps:
                if who == "agent":
                    tool, arguments = typed.split(" ", 1)
                    said = json.dumps(await answer(client, tool, json.loads(arguments)))
                else:
                    assert not (root / "src").exists()
                    words = [str(BINARY), *shlex.split(typed)[1:]]
                    said = subprocess.check_output(words, env=variables, cwd=root, text=True)
                parts = " ".join(shown.split()).split("…")
                pattern = ".*".join(re.escape(part.strip()) for part in parts)
                assert re.search(pattern, " ".join(said.split())), said

    asyncio.run(follow())
    assert (root / "src/main.py").read_text() == "print(1)\n"
