"""Times reads and start-up on stdio against rust-mcp-filesystem and the official server."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from client import Json, any_server, from_node
from figures import in_turns, report, source_text

RUST, OFFICIAL, OTHER_SET = "rust-mcp-filesystem", "official server", "fsgate's reference set"
TEXT = "fsgate --replies text"


def read_call(name: str, file: Path) -> tuple[str, Json]:
    if name in ("fsgate", TEXT):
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


def in_node(mode: str, servers: dict[str, list[str]], file: Path, count: int) -> dict[str, float]:
    plan = {name: (words, *read_call(name, file)) for name, words in servers.items()}
    medians: dict[str, float] = from_node(mode, plan, count)["medians"]
    return medians


def only(figures: dict[str, float], *names: str) -> dict[str, float]:
    return {name: figures[name] for name in names}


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


def through_the_official_client(servers: dict[str, list[str]], files: dict[str, Path]) -> None:
    times = in_node("calls", servers, files["4 KiB"], 300)
    report("Read 4 KiB", only(times, "fsgate", RUST, OFFICIAL, TEXT, OTHER_SET), "µs", most=0.6)
    for size, count in [("64 KiB", 100), ("1 MiB", 10)]:
        times = in_node("calls", servers, files[size], count)
        report(f"Read {size} as text", only(times, TEXT, RUST), "µs", most=0.9)
        report(f"Read {size}", only(times, "fsgate", OFFICIAL, RUST, OTHER_SET), "µs", most=1)
    times = in_node("starts", servers, files["4 KiB"], 21)
    report("Start to first tool list", only(times, "fsgate", RUST, OFFICIAL), "ms", most=2.5)
    report("The same, as text", only(times, TEXT, RUST), "ms", most=2.5)


def through_bare_clients(servers: dict[str, list[str]], files: dict[str, Path]) -> None:
    small = files["4 KiB"]
    report("Bare: read 4 KiB over pipes", over_pipes(servers, small, 300), "µs", most=0.5)
    times = in_node("bare-calls", servers, small, 300)
    report("Bare: read 4 KiB over Node's sockets", times, "µs", most=0.5)
    report("Bare: read 1 MiB", over_pipes(servers, files["1 MiB"], 10), "ms", most=1)

    servers = {name: servers[name] for name in ["fsgate", OFFICIAL, RUST]}
    starts = [[to_first_list(words) for words in servers.values()] for _ in range(15)]
    times = dict(zip(servers, map(statistics.median, zip(*starts, strict=True)), strict=True))
    report("Bare: start to first tool list", times, "ms", most=0.1)
    used = {name: memory(name, words, small) for name, words in servers.items()}
    report("Memory after 700 reads", used, "MB", most=0.3)


def main(binary: Path, work: Path) -> None:
    root = work / "root"
    root.mkdir()
    sizes = {"4 KiB": 4 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20}
    files = {name: root / f"{size}.c" for name, size in sizes.items()}
    for name, file in files.items():
        file.write_text(source_text(sizes[name]))
    fsgate = [str(binary), "--state-dir", str(work / "state")]
    servers = {
        "fsgate": [*fsgate, "--lock-root", str(root)],
        RUST: ["rust-mcp-filesystem", str(root)],
        OFFICIAL: ["mcp-server-filesystem", str(root)],
    }
    others = {TEXT: [*servers["fsgate"], "--replies", "text"], OTHER_SET: [*fsgate, str(root)]}
    through_the_official_client(servers | others, files)
    through_bare_clients(servers, files)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder).resolve())
