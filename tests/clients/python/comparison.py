"""Talks to a server on stdio, and finds where two servers' answers part."""

import json
import queue
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gateway import PATIENCE_SECONDS, Json

# Readings of a clock: only that each is a number is compared.
_CLOCKS = {
    "creation_millis",
    "directory_processing_time",
    "elapsed_time",
    "items_per_second",
    "last_access_millis",
    "processing_time",
}
# The Python servers give these in the disk's order.
_UNORDERED = {"contents", "directory_contents", "items", "paths", "results"}


class Session:
    """Bare JSON-RPC, because two of the published servers also print banners on stdout."""

    def __init__(self, requests: IO[str], lines: "queue.Queue[str | None]") -> None:
        self._requests = requests
        self._lines = lines
        self._id = 0

    def send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self._requests, flush=True)

    def request(self, method: str, params: Json) -> Json:
        self._id += 1
        self.send({"id": self._id, "method": method, "params": params})
        while (line := self._lines.get(timeout=PATIENCE_SECONDS)) is not None:
            with suppress(json.JSONDecodeError):
                reply = json.loads(line)
                if isinstance(reply, dict) and reply.get("id") == self._id:
                    return reply
        raise AssertionError(f"the server ended during {method}")


@contextmanager
def start(command: list[str], folder: Path, env: dict[str, str]) -> Iterator[Session]:
    lines: queue.Queue[str | None] = queue.Queue()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=pipe, stdout=pipe, encoding="utf-8"
    ) as process:
        assert process.stdin

        def read() -> None:
            for line in process.stdout or []:
                lines.put(line)
            lines.put(None)

        reader = threading.Thread(target=read)
        reader.start()
        try:
            session = Session(process.stdin, lines)
            client = {"name": "fsgate-client-tests", "version": "1.0.0"}
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
            assert "result" in session.request("initialize", hello)
            session.send({"method": "notifications/initialized"})
            yield session
        finally:
            process.kill()
            reader.join()


def answer(reply: Json, *, text_is_json: bool) -> Json | None:
    """What a successful call told the model. None for a failure, in any server's form."""
    if "error" in reply or reply["result"].get("isError"):
        return None
    result = reply["result"]
    if not text_is_json:
        return {key: result.get(key) for key in ("content", "structuredContent")}

    values = [_parse(block["text"]) for block in result["content"]]
    # FastMCP sends a list as one block for each item.
    value = values[0] if len(values) == 1 else values
    if isinstance(value, list):
        return None if value[:1] == ["error"] else _settle({"items": value})
    if not isinstance(value, dict):
        return {"text": value}
    body = value.get("res", value)
    if body.get("success") is False or body.get("error") is True:
        return None
    return _settle(body.get("info", body))


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def _settle(fields: Json) -> Json:
    settled: Json = {}
    for key, value in fields.items():
        if key in _CLOCKS and isinstance(value, int | float):
            value = "a number"
        elif isinstance(value, dict):
            value = _settle(value)
        elif isinstance(value, list):
            value = [_settle(item) if isinstance(item, dict) else item for item in value]
            if key in _UNORDERED:
                value.sort(key=_place)
        settled[key] = value
    return settled


def _place(item: Any) -> str:
    return str(item.get("path") or item.get("file_path") if isinstance(item, dict) else item)


def mismatches(theirs: Any, ours: Any, at: str) -> Iterator[tuple[str, Any, Any]]:
    """Each place where the two differ, with both values. Ours may have more fields."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key, value in theirs.items():
            yield from mismatches(value, ours.get(key, "(absent)"), f"{at}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for pair in zip(theirs, ours, strict=True):
            yield from mismatches(*pair, at)
    elif isinstance(theirs, str) and isinstance(ours, str) and theirs != ours:
        yield f"{at}, at its end" if theirs.rstrip() == ours.rstrip() else at, theirs, ours
    elif theirs != ours or isinstance(theirs, bool) != isinstance(ours, bool):
        yield at, theirs, ours
