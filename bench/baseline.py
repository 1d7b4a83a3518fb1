"""Times a read, a search and the start against another build of fsgate.

Usage: baseline.py BINARY OTHER_BINARY TREE
"""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from client import any_server
from figures import in_turns, report, source_text
from search import first_call
from stdio import read_call, to_first_list


def main(binaries: dict[str, Path], tree: Path, work: Path) -> None:
    file = work / "root/small.c"
    file.parent.mkdir()
    file.write_text(source_text(4 << 10))
    flags = {name: ["--state-dir", str(work / name)] for name in binaries}
    servers = {
        name: [str(binary), "--lock-root", str(file.parent), *flags[name]]
        for name, binary in binaries.items()
    }
    call = read_call("fsgate", file)
    with ExitStack() as stack:
        clients = {name: stack.enter_context(any_server(words)) for name, words in servers.items()}
        for client in clients.values():
            assert client(*call)["structuredContent"]["res"]["info"]["content"] == file.read_text()
        reads = {name: partial(client.raw, *call) for name, client in clients.items()}
        report("Read 4 KiB over pipes", in_turns(reads, turns=50, each=200), "µs", most=1.1)

    found: dict[str, list[str]] = {name: [] for name in binaries}
    searches = [
        [first_call(binary, flags[name], tree, found[name]) for name, binary in binaries.items()]
        for _ in range(15)
    ]
    ours, theirs = found.values()
    assert ours == theirs
    starts = [[to_first_list(words) for words in servers.values()] for _ in range(15)]
    for title, rounds, most in [("Search", searches, 1.1), ("Start", starts, None)]:
        medians = map(statistics.median, zip(*rounds, strict=True))
        report(title, dict(zip(binaries, medians, strict=True)), "ms", most=most)


if __name__ == "__main__":
    this, other, searched = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        main({"this build": this, "the other": other}, searched, Path(folder).resolve())
