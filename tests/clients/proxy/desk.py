"""A person's machine: a project, a home, and gateways that the official client talks to."""

import base64
import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestFormParams, ElicitResult, TextContent

from world import World

PROJECT = Path(__file__).parents[3]
BINARY = Path(os.environ.get("GATEWAY_BINARY") or PROJECT / "target/release/fsgate").resolve()
PATIENCE_SECONDS = 120
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE CURL_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO"
)

Json = dict[str, Any]


def wait_until(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Agent:
    def __init__(self, desk: "Desk", flags: list[str], dialog: Json | None, mode: str) -> None:
        self.questions: list[ElicitRequestFormParams] = []
        self.dialog = dialog
        """What the person answers in the client. Without it, the client has no dialogs."""
        self._desk = desk

        async def answer(context: Any, params: Any) -> ElicitResult:
            self.questions.append(params)
            return ElicitResult(action="accept", content=self.dialog)

        words = desk.as_user([str(BINARY), "--log-level", "error", *flags])
        client = Client(
            StdioServerParameters(command=words[0], args=words[1:], env=desk.variables),
            mode=mode,
            elicitation_callback=answer if dialog else None,
            read_timeout_seconds=PATIENCE_SECONDS,
        )
        self._stack = desk.servers.enter_context(ExitStack())
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._client = self._stack.enter_context(self._portal.wrap_async_context_manager(client))

    def close(self) -> None:
        self._stack.close()

    def call(self, tool: str, **arguments: Any) -> Json:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        [content] = result.content
        assert isinstance(content, TextContent)
        self._desk.check_for_token(content.text.encode(), tool)
        body: Json = json.loads(content.text)
        return body

    def attempt(self, line: str, **arguments: Any) -> Json:
        timeout = {} if arguments.get("background") else {"timeout": PATIENCE_SECONDS - 10}
        return self.call("execute_command", command=line, **timeout, **arguments)

    def run(self, line: str, **arguments: Any) -> Json:
        """The command must succeed."""
        result = self.attempt(line, **arguments)
        assert (result["success"], result.get("returncode", 0)) == (True, 0), json.dumps(result)
        return result

    def fail(self, line: str, **arguments: Any) -> Json:
        """The command must run, and fail."""
        result = self.attempt(line, **arguments)
        assert result["success"], json.dumps(result)
        assert result["returncode"] != 0, json.dumps(result)
        return result

    def held(self, line: str, **arguments: Any) -> str:
        """The id of the request that the call must make."""
        result = self.attempt(line, **arguments)
        assert result.get("code") == "APPROVAL_REQUIRED", json.dumps(result)
        return str(result["approval_id"])

    def until_end(self, job: Json) -> Json:
        while job["running"]:
            job = self.call("command_output", job_id=job["job_id"], wait=10)
        return job


class Desk:
    def __init__(self, world: World, folder: Path, servers: ExitStack) -> None:
        self.world, self.folder, self.servers = world, folder, servers
        self.root, self.home, self.state = folder / "root", folder / "home", folder / "state"
        self.shares_one_user = False
        """Otherwise each gateway has a user namespace of its own, and cannot look at the others."""
        self.root.mkdir()
        (self.home / ".cargo").mkdir(parents=True)
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "TOKEN": world.token,
        } | dict.fromkeys(CERTIFICATE_VARIABLES.split(), str(world.authority))
        self.write(self.home / ".gitconfig", "[user]\n\tname = Tester\n\temail = tester@a.test\n")

    def as_user(self, words: list[str]) -> list[str]:
        """The tests are root in their namespace. A gateway is an ordinary user."""
        as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        return words if self.shares_one_user else as_user + words

    def write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def policy(self, rules: str) -> list[str]:
        """The flags for the default policy with these rules."""
        (self.folder / "own.cedar").write_text(rules)
        return ["--policy", "builtin:default", "--policy", str(self.folder / "own.cedar")]

    def agent(
        self, *flags: str, dialog: Json | None = None, mode: str = "auto", root: Path | None = None
    ) -> Agent:
        served = ["--lock-root", str(root or self.root), "--tools", "fs,exec"]
        return Agent(self, [*served, "--state-dir", str(self.state), *flags], dialog, mode)

    def cli(self, *words: str, code: int = 0) -> str:
        done = subprocess.run(
            [BINARY, *words, "--state-dir", self.state],
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def approve(self, request: str, *flags: str) -> str:
        return self.cli("approvals", "approve", request, *flags)

    def records(self, kind: str) -> list[Json]:
        streams = sorted(self.state.glob("audit/*.jsonl"))
        lines = [line for stream in streams for line in stream.read_text().splitlines()]
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def make_repository(self) -> Path:
        """One that git.test serves, with a login that the person's helper knows."""
        bare = self.world.folder / "git" / f"{self.folder.name}.git"
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", bare], check=True)
        password = self.world.token.replace("/", "%2F").replace("+", "%2B")
        self.write(self.home / ".git-credentials", f"https://tester:{password}@git.test\n")
        self.write(self.home / ".gitconfig", "[credential]\n\thelper = store\n")
        return bare

    def check_for_token(self, data: bytes, place: object) -> None:
        token = self.world.token.encode()
        in_base64 = [base64.b64encode(b" " * start + token)[4:-4] for start in range(3)]
        for form in [token[:14], token[-14:], *in_base64]:
            assert form not in data, f"the credential is in {place}"

    def check_traces(self) -> None:
        """After every test: the log is sound, and no file that an agent had holds the token."""
        for file in [*self.state.rglob("*"), *self.root.rglob("*")]:
            if file.is_file() and not file.is_symlink():
                self.check_for_token(file.read_bytes(), file)
        if self.records("start"):
            self.cli("audit", "verify")
        schema = json.loads((PROJECT / "audit/record.schema.json").read_text())
        validator = jsonschema.Draft202012Validator(schema)
        for kind in ["intent", "call", "operator"]:
            for record in self.records(kind):
                validator.validate(record)
