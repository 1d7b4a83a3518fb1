"""The Windows build under Wine. scripts/check-wine builds it, and runs these tests."""

import base64
import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import TextContent
from PIL import Image

PROGRAM = ["wine", os.environ["GATEWAY_BINARY"]]
Call = Callable[..., Any]


class Refused(Exception):
    pass


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def contents(root: Path) -> dict[str, bytes | None]:
    return {
        str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
    }


class Desk:
    def __init__(self, base: Path) -> None:
        self.root, self.state = base / "My Project é", base / "state"
        self.secret, self.token = secrets.token_urlsafe(), f"ghp_{secrets.token_hex(18)}"
        (self.root / "src/deep").mkdir(parents=True)
        (self.root / "empty").mkdir()
        (self.root / "src/a.cs").write_bytes(b"\xef\xbb\xbfclass A {\r\n  int x; // TODO\r\n}\r\n")
        (self.root / "src/deep/b.cs").write_text(f'// todo\nvar token = "{self.token}";\n')
        (self.root / ".env").write_text(f"API_TOKEN={self.secret}\n")
        (base / "outside.cs").write_text("outside")
        self.variables = dict(os.environ) | {"FSGATE_STATE_DIR": windows_path(self.state)}

    def path(self, name: str = "") -> str:
        return windows_path(self.root / name)

    def run(self, *words: str, code: int = 0) -> str:
        ran = subprocess.run(
            [*PROGRAM, *words], env=self.variables, stdin=subprocess.DEVNULL, capture_output=True
        )
        said = (ran.stdout + ran.stderr).decode()
        assert ran.returncode == code, said
        return said

    @contextmanager
    def serve(self, *flags: str) -> Iterator[Call]:
        """Gives a function that returns a tool's result, and raises `Refused` for an error."""
        args = [*PROGRAM[1:], *(flags or ["--lock-root", self.path()])]
        server = StdioServerParameters(command=PROGRAM[0], args=args, env=self.variables)
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            connection = portal.wrap_async_context_manager(Client(server, read_timeout_seconds=120))
            client = stack.enter_context(connection)

            def call(tool: str, **arguments: Any) -> Any:
                result = portal.call(client.call_tool, tool, arguments)
                content = result.content[0]
                assert isinstance(content, TextContent)
                assert self.secret not in content.text
                assert self.token not in content.text
                if result.is_error:
                    raise Refused(content.text)
                is_json = content.text.startswith(("{", "["))
                body: Any = json.loads(content.text) if is_json else content.text
                return body["res"]["info"] if tool.startswith("fs_") else body

            yield call


@pytest.fixture
def desk(tmp_path: Path) -> Desk:
    return Desk(tmp_path)


def test_files_are_listed_read_and_searched(desk: Desk) -> None:
    files = [desk.path("src/a.cs"), desk.path("src/deep/b.cs")]
    with desk.serve() as call:
        listed = call("fs_list_directory", source_dir="src", recursive=True, only_files=True)
        assert listed["paths"] == files
        whole = "class A {\r\n  int x; // TODO\r\n}\r\n"
        forms = ["src/a.cs", "src\\deep\\..\\a.cs", files[0], "\\\\?\\" + files[0]]
        for path in [*forms, files[0].upper(), files[0].lower().replace("\\", "/")]:
            assert call("fs_read_full_text", file_path=path)["content"] == whole, path
        lines = call("fs_read_text_range", file_path=files[0], lines_to_skip=2, max_lines_to_read=1)
        assert lines["content"] == "}"
        part = call(
            "fs_read_binary_chunk", file_path=files[0], bytes_to_skip=3, max_bytes_to_read=5
        )
        assert base64.b64decode(part["data_base64"]) == b"class"
        assert call("fs_get_file_info", file_path="src/a.cs")["size"] == len(whole) + 3
        search = {"dir_path": ".", "search_term": "todo", "recursive": True, "ignore_case": True}
        assert call("fs_search_files_by_content", **search)["paths"] == files
        blocks = call("fs_search_in_files_by_content", **search, limit=9)["results"]
        assert [block["start_line"] for block in blocks] == [2, 1]


def test_no_spelling_opens_a_closed_file_or_leaves_the_root(desk: Desk) -> None:
    spellings = [".env", ".ENV", ".env.", ".env ", ".env::$DATA", "ENV~1", "src\\..\\.Env"]
    outside = ["..\\outside.cs", windows_path(desk.root.parent / "outside.cs"), "Z:outside.cs"]
    before = contents(desk.root.parent)
    with desk.serve() as call:
        for path in [
            *spellings,
            *outside,
            "NUL",
            "con.txt",
            windows_path(desk.state / "audit.key"),
        ]:
            with pytest.raises(Refused, match=r"POLICY_DENIED|bad_path|outside_roots"):
                call("fs_read_full_text", file_path=path)
            with pytest.raises(Refused, match=r"POLICY_DENIED|bad_path|outside_roots"):
                call("fs_write_text", file_path=path, text="changed")
    assert before.items() <= contents(desk.root.parent).items()


def test_a_masked_secret_is_written_back_as_it_was(desk: Desk) -> None:
    with desk.serve() as call:
        shown = call("fs_read_full_text", file_path="src/deep/b.cs")["content"]
        call("fs_write_text", file_path="src/deep/b.cs", text=shown.replace("todo", "done"))
    assert (desk.root / "src/deep/b.cs").read_text() == f'// done\nvar token = "{desk.token}";\n'


A, EDIT = "src\\a.cs", [{"old_text": "int x", "new_text": "int y"}]
# Each call, with a path that it changes and the end of what that then holds. None: it is gone.
CHANGES: list[tuple[str, dict[str, Any], str, bytes | None]] = [
    ("fs_create_file", {"file_path": "n\\é.md", "content": "new"}, "n/é.md", b"new"),
    ("fs_write_text", {"file_path": A, "text": "over"}, "src/a.cs", b"over"),
    ("fs_write_text", {"file_path": "SRC\\A.CS", "text": "case"}, "src/a.cs", b"case"),
    ("fs_write_text", {"file_path": A, "text": "more", "append": True}, "src/a.cs", b"}\r\nmore"),
    ("fs_write_binary", {"file_path": "b.bin", "base64_data": "AAE="}, "b.bin", b"\0\1"),
    ("fs_edit_file", {"file_path": A, "edits": EDIT}, "src/a.cs", b"y; // TODO\r\n}\r\n"),
    ("fs_file_replace", {"file_path": A, "search_term": "}", "replacement": "]"}, A, b"]\r\n"),
    ("fs_copy_file", {"source_file_path": A, "dest_file_path": "c.cs"}, "c.cs", b"}\r\n"),
    ("fs_move_file", {"source_file_path": A, "dest_file_path": "m\\c.cs"}, "m/c.cs", b"}\r\n"),
    ("fs_delete_file", {"file_path": A}, "src/a.cs", None),
    ("fs_create_directory", {"dir_path": "x\\y"}, "x/y", b""),
    ("fs_copy_directory", {"source_dir": "src", "copy_dest_dir": "two"}, "two/a.cs", b"}\r\n"),
    ("fs_move_directory", {"source_dir": "src", "dest_dir": "lib"}, "lib/a.cs", b"}\r\n"),
    ("fs_delete_directory", {"dir_path": "empty"}, "empty", None),
]


@pytest.mark.parametrize(("tool", "arguments", "path", "ending"), CHANGES)
def test_each_change_is_made_and_undone(
    desk: Desk, tool: str, arguments: dict[str, Any], path: str, ending: bytes | None
) -> None:
    before, path = contents(desk.root), path.replace("\\", "/")
    with desk.serve() as call:
        call_id = call(tool, **arguments)["call_id"]
        after = contents(desk.root)
        assert path not in after if ending is None else (after[path] or b"").endswith(ending)
        undo_id = call("fs_undo", call_id=call_id)["call_id"]
        assert contents(desk.root) == before
    desk.run("undo", undo_id, "--yes")
    assert contents(desk.root) == after
    desk.run("audit", "verify", "--strict")


def test_an_image_is_resized(desk: Desk) -> None:
    Image.new("RGB", (40, 20), "red").save(desk.root / "a.png")
    with desk.serve() as call:
        call("fs_image_resize", source_path="a.png", dest_path="b.jpg", width=20, height=10)
    with Image.open(desk.root / "b.jpg") as image:
        assert (image.format, image.size) == ("JPEG", (20, 10))


def test_the_vs_set(desk: Desk) -> None:
    flags = ["--allowed-dirs", desk.path(), "--allowed-extensions", ".cs", ".env", "--allow-write"]
    before = contents(desk.root)
    with desk.serve(*flags) as call:
        assert call("init")["isError"] is False
        assert call("list_directory", directory=desk.path("src"))["contents"] == ["a.cs", "deep"]
        assert call("read_file", file_path=desk.path("src/a.cs")).startswith("class A {\r\n")
        assert "b.cs" in json.dumps(call("list_resources", directory=desk.path()))
        assert "a.cs" in json.dumps(call("get_resource", path=desk.path("src/a.cs")))
        call("write_file", file_path=desk.path("src/a.cs"), content="é\r\n")
        call("write_file_binary", file_path="src/n.cs", content_base64="AAE=")
        assert call("read_file_binary", file_path="src\\n.cs")["content_base64"] == "AAE="
        assert (desk.root / "src/a.cs").read_bytes() == "é\r\n".encode()
        for path in [".env", "a.exe", "..\\outside.cs"]:
            with pytest.raises(Refused):
                call("write_file", file_path=path, content="changed")
    desk.run("undo", "--since", "1h", "--yes")
    assert contents(desk.root) == before


def test_an_undo_keeps_what_a_person_saved_since(desk: Desk) -> None:
    with desk.serve() as call:
        call_id = call("fs_write_text", file_path="src/a.cs", text="agent")["call_id"]
    (desk.root / "src/a.cs").write_text("person")
    assert "a.cs" in desk.run("undo", call_id, "--yes", code=1)
    assert (desk.root / "src/a.cs").read_text() == "person"


def test_an_approval_lets_a_guarded_change_through(desk: Desk) -> None:
    change = {"file_path": ".vscode\\tasks.json", "text": '{"tasks": [{"command": "make"}]}'}
    with desk.serve() as call:
        with pytest.raises(Refused, match="APPROVAL_REQUIRED") as refusal:
            call("fs_write_text", **change)
        desk.run(
            "approvals", "approve", json.loads(str(refusal.value))["res"]["info"]["approval_id"]
        )
        call("fs_write_text", **change)
    assert (desk.root / ".vscode/tasks.json").read_text() == change["text"]


def test_two_servers_keep_a_log_that_is_shown_and_that_shows_an_edit(desk: Desk) -> None:
    with desk.serve() as one, desk.serve() as other:
        one("fs_write_text", file_path="one.txt", text="1")
        other("fs_write_text", file_path="one.txt", text="2")
        desk.run("audit", "verify")
    desk.run("audit", "verify", "--strict")
    assert desk.run("audit", "show").count("fs_write_text") == 2
    segment = next(desk.state.glob("audit/**/*.jsonl"))
    segment.write_bytes(segment.read_bytes().replace(b"one.txt", b"two.txt"))
    desk.run("audit", "verify", code=1)


def test_the_log_is_cut_into_files_archived_and_signed_with_a_new_key(desk: Desk) -> None:
    with desk.serve("--lock-root", desk.path(), "--audit-segment-bytes", "1024") as call:
        for number in range(3):
            call("fs_write_text", file_path="n.txt", text=str(number))
        desk.run("audit", "rotate-key")
    assert len(list(desk.state.glob("audit/**/*.jsonl"))) > 3
    desk.run("audit", "verify", "--strict")
    desk.run("audit", "report", "--out", windows_path(desk.state.parent / "report.html"))
    desk.run("audit", "archive", "--to", windows_path(desk.state.parent / "archive"))
    desk.run(
        "audit", "verify", "--strict", "--archive", windows_path(desk.state.parent / "archive")
    )


def test_a_running_server_takes_a_new_policy_and_a_freeze(desk: Desk) -> None:
    policy = desk.state.parent / "policy.cedar"
    policy.write_text("permit (principal, action, resource);")
    with desk.serve("--lock-root", desk.path(), "--policy", windows_path(policy)) as call:
        call("fs_write_text", file_path="a.txt", text="a")
        assert "local" in desk.run("ps")
        for _ in range(2):
            desk.run("freeze", "local")
            with pytest.raises(Refused, match="frozen"):
                call("fs_read_full_text", file_path="a.txt")
            desk.run("thaw", "local")
        policy.write_text(
            'permit (principal, action in [Action::"call", Action::"list"], resource);'
        )
        with pytest.raises(Refused, match="POLICY_DENIED"):  # noqa: PT012
            for _ in range(600):
                call("fs_read_full_text", file_path="a.txt")
                time.sleep(0.1)


def test_an_agents_own_env_file_and_a_git_repository_are_worked_in(desk: Desk) -> None:
    git = ["git", "-C", str(desk.root), "-c", "user.name=a", "-c", "user.email=a@example.test"]
    for words in [["init"], ["add", "."], ["commit", "-m", "first"]]:
        subprocess.run([*git, *words], check=True, capture_output=True)
    blob = subprocess.check_output([*git, "rev-parse", "HEAD:.env"], text=True).strip()
    with desk.serve() as call:
        for port in range(3):
            call("fs_write_text", file_path="src/.env", text=f"PORT={port}\n")
        assert call("fs_read_full_text", file_path="src/.env")["content"] == "PORT=2\n"
        everything = {"bytes_to_skip": 0, "max_bytes_to_read": 0}
        with pytest.raises(Refused, match="POLICY_DENIED"):
            call(
                "fs_read_binary_chunk",
                file_path=f".git/objects/{blob[:2]}/{blob[2:]}",
                **everything,
            )
        call(
            "fs_undo",
            call_id=call("fs_move_directory", source_dir="src", dest_dir="lib")["call_id"],
        )
    assert (desk.root / "src/a.cs").exists()


def test_commands_run_only_without_a_sandbox(desk: Desk) -> None:
    with desk.serve("--dir", desk.path()) as call, pytest.raises(Refused, match="sandbox_unavail"):
        call("execute_command", command="echo hello")
    with desk.serve("--dir", desk.path(), "--sandbox", "off") as call:
        assert call("execute_command", command="echo hello")["stdout"] == "hello\r\n"


def test_setup_writes_an_entry_that_serves(desk: Desk) -> None:
    config = desk.state.parent / "mcp.json"
    config.write_bytes(b'{\r\n  "inputs": []\r\n}\r\n')
    said = desk.run("setup", "vscode", desk.path(), "--file", windows_path(config), "--yes")
    assert "files but no commands" in said
    entry = json.loads(config.read_text())["servers"]["fsgate"]
    assert entry["command"].endswith("\\fsgate\\bin\\fsgate.exe")
    assert entry["args"] == ["--lock-root", desk.path()]
    with desk.serve(*entry["args"]) as call:
        assert call("fs_is_file_exists", file_path="src/a.cs")["exists"]
