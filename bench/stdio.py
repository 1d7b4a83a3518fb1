"""Times reads and start-up on stdio against rust-mcp-filesystem and the official server."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from client import Json, any_server
from figures import in_turns, report, source_text

NODE_CLIENT = Path(__file__).parents[1] / "tests/clients/typescript/round-trips.ts"
RUST, OFFICIAL, OTHER_SET = "rust-mcp-filesystem", "official server", "fsgate's reference set"


def read_call(name: str, file: Path) -> tuple[str, Json]:
    if name == "fsgate":
        return "fs_read_full_text", {"file_path": str(file)}
    return "read_text_file", {"path": str(file)}


def over_pipes(servers: dict[str, list[str]], file: Path, each: int) -> dict[str, float]:
    with ExitStack() as stack:
        clients = {name: stack.enter_context(any_server(words)) for name, words in servers.items()}
        for name, client in clients.items():
            result = client(*read_call(name, file))
            text = result["content"][0]["text"]
            text = json.loads(text)["res"]["info"]["content"] if name == "fsgate" else text
            assert text == file.read_text(), name
        reads = {
            name: partial(client.raw, *read_call(name, file)) for name, client in clients.items()
        }
        return in_turns(reads, turns=10, each=each)


def from_node(servers: dict[str, list[str]], file: Path, client: str) -> dict[str, float]:
    plan = {name: [words, *read_call(name, file)] for name, words in servers.items()}
    said = subprocess.run(
        ["node", NODE_CLIENT, client, json.dumps(plan)], check=True, stdout=subprocess.PIPE
    )
    medians: dict[str, float] = json.loads(said.stdout)
    return medians


def to_first_list(words: list[str]) -> float:
    started = time.perf_counter()
    with any_server(words) as client:
        listed = client.request("tools/list", {})
        taken = time.perf_counter() - started
    assert json.loads(listed)["result"]["tools"]
    return taken


def memory(name: str, words: list[str], file: Path) -> float:
    with any_server(words) as client:
        for _ in range(700):
            client(*read_call(name, file))
        return client.megabytes("VmRSS")


def main(binary: Path, work: Path) -> None:
    root = work / "root"
    root.mkdir()
    small, large = root / "small.c", root / "large.c"
    small.write_text(source_text(4 << 10))
    large.write_text(source_text(1 << 20))
    fsgate = [str(binary), "--state-dir", str(work / "state")]
    servers = {
        "fsgate": [*fsgate, "--lock-root", str(root)],
        RUST: ["rust-mcp-filesystem", str(root)],
        OFFICIAL: ["mcp-server-filesystem", str(root)],
        OTHER_SET: [*fsgate, str(root)],
    }
    report("Read 4 KiB over pipes", over_pipes(servers, small, 300), "µs", most=0.5)
    report("Read 4 KiB over Node's sockets", from_node(servers, small, "bare"), "µs", most=0.5)
    official = from_node(servers, small, "official")
    report("Read 4 KiB through the official TypeScript client", official, "µs", most=0.7)
    report("Read 1 MiB", over_pipes(servers, large, 10), "ms", most=1)

    servers = {name: servers[name] for name in ["fsgate", OFFICIAL, RUST]}
    starts = [[to_first_list(words) for words in servers.values()] for _ in range(15)]
    medians = map(statistics.median, zip(*starts, strict=True))
    report("Start to first tool list", dict(zip(servers, medians, strict=True)), "ms", most=0.1)
    used = {name: memory(name, words, small) for name, words in servers.items()}
    report("Memory after 700 reads", used, "MB", most=0.3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder).resolve())
