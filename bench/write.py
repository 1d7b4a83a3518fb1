"""Times a durable 4 KiB write against the bare system calls that it needs."""

import os
import sys
import tempfile
from pathlib import Path

from client import server
from figures import in_turns, report, source_text


def main(binary: Path, work: Path) -> None:
    root, text = work / "root", source_text(4 << 10)
    root.mkdir()
    folder = os.open(root, os.O_RDONLY)
    log = os.open(work / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def bare(with_log: bool) -> None:
        draft = os.open("draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder)
        os.write(draft, text.encode())
        os.fsync(draft)
        os.close(draft)
        # A change's intent is on disk before it lands.
        if with_log:
            os.write(log, b"x" * 1024)
            os.fdatasync(log)
        os.rename("draft", "bare.c", src_dir_fd=folder, dst_dir_fd=folder)
        os.fsync(folder)

    with server(binary, ["--lock-root", str(root), "--state-dir", str(work / "state")]) as call:
        rivals = {
            "fsgate": lambda: call("fs_write_text", {"file_path": "ours.c", "text": text}),
            "bare calls": lambda: bare(with_log=True),
            "those without the log's sync": lambda: bare(with_log=False),
        }
        report("A durable 4 KiB write", in_turns(rivals, turns=20, each=50), "µs", most=1.5)
    assert (root / "ours.c").read_text() == text


if __name__ == "__main__":
    # Not the temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent) as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder).resolve())
