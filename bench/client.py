"""A bare MCP client on stdio, which adds next to nothing to the time that it measures."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

Json = dict[str, Any]


class Client:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests = requests
        self._replies = replies

    def request(self, method: str, params: Json) -> bytes:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self._requests.write(json.dumps(message).encode() + b"\n")
        self._requests.flush()
        return self._replies.readline()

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
def server(binary: Path, flags: list[str]) -> Iterator[Client]:
    words = [str(binary), "--log-level", "warn", *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, bufsize=1 << 20) as process:
        assert process.stdin
        assert process.stdout
        client = Client(process.stdin, process.stdout)
        info = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        client.request("initialize", hello)
        yield client
