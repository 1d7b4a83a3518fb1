"""The official TypeScript client, and a bare one that adds next to nothing to what it times."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

Json = dict[str, Any]
# For each server's name: its command line, and the tool and the arguments of a call.
Plan = dict[str, tuple[list[str], str, Json]]

NODE_CLIENT = Path(__file__).parents[1] / "tests/clients/typescript/round-trips.ts"


def from_node(mode: str, plan: Plan, count: int) -> Json:
    words = ["node", str(NODE_CLIENT), mode, json.dumps(plan), str(count)]
    said: Json = json.loads(subprocess.check_output(words))
    return said


class Client:
    def __init__(self, requests: IO[bytes], replies: IO[bytes], pid: int) -> None:
        self._requests = requests
        self._replies = replies
        self._pid = pid
        self._last_id = 0

    def _send(self, message: Json) -> None:
        self._requests.write(json.dumps(message).encode() + b"\n")
        self._requests.flush()

    def notify(self, method: str) -> None:
        self._send({"jsonrpc": "2.0", "method": method})

    def request(self, method: str, params: Json) -> bytes:
        self._last_id += 1
        self._send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        return self._replies.readline()

    def megabytes(self, field: str) -> float:
        """The server's resident memory: now (VmRSS), or at its peak (VmHWM)."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6

    def raw(self, name: str, arguments: Json) -> bytes:
        """The reply to a tool call, unparsed."""
        return self.request("tools/call", {"name": name, "arguments": arguments})

    def __call__(self, name: str, arguments: Json) -> Json:
        """The result of a tool call that must succeed."""
        result: Json = json.loads(self.raw(name, arguments))["result"]
        if result.get("isError"):
            raise RuntimeError(result["content"][0]["text"])
        return result


@contextmanager
def any_server(words: list[str], quiet: bool = True) -> Iterator[Client]:
    pipe, errors = subprocess.PIPE, subprocess.DEVNULL if quiet else None
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=errors, bufsize=1 << 20) as child:
        assert child.stdin
        assert child.stdout
        client = Client(child.stdin, child.stdout, child.pid)
        info = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        client.request("initialize", hello)
        client.notify("notifications/initialized")
        yield client


def server(binary: Path, flags: list[str]) -> AbstractContextManager[Client]:
    return any_server([str(binary), "--log-level", "warn", *flags], quiet=False)


def files_holding(call: Client, arguments: dict[str, Any]) -> list[str]:
    """The paths on all pages of a search."""
    paths: list[str] = []
    while True:
        page = call("fs_search_files_by_content", arguments)["structuredContent"]["res"]["info"]
        paths += page["paths"]
        if "next_cursor" not in page:
            return paths
        arguments = arguments | {"cursor": page["next_cursor"]}
