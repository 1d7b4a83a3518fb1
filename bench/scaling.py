"""Takes the time and peak memory of a job at one size, and at ten times that size."""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from client import Json, server
from figures import seconds, source_text
from search import rules

Job = tuple[list[str], str, Json]
SEARCH = {"dir_path": ".", "search_term": "absent", "recursive": True}


def plant(root: Path, files: int) -> None:
    text = source_text(2048)
    for number in range(files):
        folder = root / str(number // 100)
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.c").write_text(text)


def many_files(root: Path, scale: int) -> Job:
    plant(root, 20_000 * scale)
    return [], "fs_search_files_by_content", SEARCH


def large_file(root: Path, scale: int) -> Job:
    (root / "large.c").write_bytes(source_text(1 << 20).encode() * 50 * scale)
    return [], "fs_search_in_file_by_content", {"file_path": "large.c", "search_term": "absent"}


def many_rules(root: Path, scale: int) -> Job:
    plant(root, 20_000)
    policy = root.with_name("rules.cedar")
    policy.write_text(rules(200 * scale))
    flags = ["--policy", "builtin:default", "--policy", str(policy)]
    return flags, "fs_search_files_by_content", SEARCH


def measure(binary: Path, prepare: Callable[[Path, int], Job], scale: int) -> tuple[float, float]:
    """From the server's start to the reply, so that loading the rules counts."""
    with tempfile.TemporaryDirectory() as work:
        root, peaks = Path(work, "root"), []
        root.mkdir()
        flags, tool, arguments = prepare(root, scale)
        flags += ["--lock-root", str(root), "--state-dir", str(Path(work, "state"))]

        def run() -> None:
            with server(binary, flags) as call:
                call(tool, arguments)
                peaks.append(call.megabytes("VmHWM"))

        return statistics.median([seconds(run) for _ in range(5)]), max(peaks)


def main(binary: Path) -> None:
    jobs = {
        "Search 20,000 files": many_files,
        "Search a file of 50 MiB": large_file,
        "Search 20,000 files under 200 rules": many_rules,
    }
    for name, prepare in jobs.items():
        (time, memory), (more_time, more_memory) = (measure(binary, prepare, n) for n in (1, 10))
        print(f"{name}, then with ten times the last figure")
        print(f"    {time * 1e3:.0f} ms, {more_time * 1e3:.0f} ms: ratio {more_time / time:.1f}")
        print(f"    {memory:.0f} MB, {more_memory:.0f} MB: ratio {more_memory / memory:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
