"""Has 64 agents read a 4 KiB file over HTTP, and compares that with the server's /healthz."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from client import Json
from figures import report, source_text

AGENTS = 64
CLIENT = {"name": "bench", "version": "1"}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
READ = {"name": "fs_read_full_text", "arguments": {"file_path": "small.c"}}

# wrk gives no hold on a connection, so the agents take turns on all of them.
SCRIPT = """
local heads, turn = {}, 0
function init()
  local body = string.format([[%s]], 1e9)
  for _, headers in ipairs({ %s }) do
    table.insert(heads, wrk.format("POST", nil, headers, body):sub(1, -#body - 1))
  end
end
function request()
  turn = turn + 1
  return heads[turn %% #heads + 1] .. string.format([[%s]], 1e9 + turn)
end
"""


def post(url: str, headers: dict[str, str], message: Json) -> dict[str, str]:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, body, headers)) as response:
        response.read()
        return {name.lower(): value for name, value in response.headers.items()}


def with_session(url: str, headers: dict[str, str]) -> tuple[dict[str, str], Json]:
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT}
    opened = post(url, headers, {"id": 0, "method": "initialize", "params": hello})
    headers |= {"Mcp-Session-Id": opened["mcp-session-id"], "Mcp-Protocol-Version": "2025-11-25"}
    post(url, headers, {"method": "notifications/initialized"})
    return headers, READ


def without_session(_: str, headers: dict[str, str]) -> tuple[dict[str, str], Json]:
    told = {"protocolVersion": "2026-07-28", "clientInfo": CLIENT, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in told.items()}
    headers |= {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
    return headers | {"Mcp-Name": "fs_read_full_text"}, READ | {"_meta": meta}


def script(agents: list[tuple[dict[str, str], Json]]) -> str:
    def table(headers: dict[str, str]) -> str:
        return "{" + ", ".join(f'["{name}"] = "{value}"' for name, value in headers.items()) + "}"

    message = {"jsonrpc": "2.0", "id": "ID", "method": "tools/call", "params": agents[0][1]}
    body = json.dumps(message).replace('"ID"', "%d")
    return SCRIPT % (body, ", ".join(table(headers) for headers, _ in agents), body)


def load(url: str, flags: list[str]) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    words = ["wrk", "-t1", f"-c{AGENTS}", "-d2s", "--latency", *flags, url]
    said = subprocess.check_output(words, text=True)
    rate = re.search(r"Requests/sec: +([\d.]+)", said)
    slow = re.search(r"99% +([\d.]+)(us|ms|s)", said)
    if not rate or not slow or "Non-2xx" in said or "Socket errors" in said:
        raise RuntimeError(said)
    return float(rate[1]), float(slow[1]) * {"us": 1e-3, "ms": 1, "s": 1e3}[slow[2]]


def main(binary: Path, work: Path) -> None:
    (work / "root").mkdir()
    (work / "root/small.c").write_text(source_text(4 << 10))
    fsgate = [str(binary), "--state-dir", str(work / "state"), "--log-level", "off"]
    create = [*fsgate, "token", "create", "--json"]
    tokens = [
        json.loads(subprocess.check_output([*create, f"a{n}"]))["token"] for n in range(AGENTS)
    ]
    # The limit is still checked, but must not be what is measured.
    flags = ["--transport", "http", "--port", "0", "--rate-limit", "1000000"]
    words = [*fsgate, *flags, "--lock-root", str(work / "root")]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = server.stderr.readline().split()[-1]
            for revision, meet in [("2025-11-25", with_session), ("2026-07-28", without_session)]:
                agents = [meet(url, HEADERS | {"Authorization": f"Bearer {t}"}) for t in tokens]
                (work / "read.lua").write_text(script(agents))
                health, flags = url.replace("/mcp", "/healthz"), ["-s", str(work / "read.lua")]
                runs = [(*load(url, flags), *load(health, [])) for _ in range(7)]
                reads, p99, checks, _ = map(statistics.median, zip(*runs, strict=True))
                title = f"{AGENTS} agents reading over HTTP, {revision}: p99 {p99:.1f} ms"
                report(title, {"reads": reads, "/healthz": checks}, "a second", least=0.25)
        finally:
            server.terminate()
    # A refused call is answered with 200 too.
    for segment in work.glob("state/audit/*.jsonl"):
        records = segment.read_bytes()
        assert records.count(b'"kind":"call"') == records.count(b'"outcome":"ok"') + records.count(
            b'"reason":"cancelled"'
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder).resolve())
