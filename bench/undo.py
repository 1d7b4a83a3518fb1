"""Times a command that deletes 20,000 files, and its undo."""

import subprocess
import sys
import tempfile
from pathlib import Path

from client import server
from figures import report, seconds, source_text

FOLDERS, FILES = 200, 100


def main(binary: Path, work: Path) -> None:
    root, text = work / "root", source_text(1 << 10)
    for folder in range(FOLDERS):
        (root / "tree" / str(folder)).mkdir(parents=True)
        for file in range(FILES):
            (root / "tree" / str(folder) / f"{file}.c").write_text(f"{folder} {file} {text}")
    subprocess.run(["cp", "-a", root / "tree", work / "twin"], check=True)
    subprocess.run(["sync", "--file-system", work], check=True)

    state = ["--state-dir", str(work / "state")]
    with server(binary, ["--dir", str(root), *state]) as call:
        call("execute_command", {"command": "true"})
        deleting = seconds(lambda: call("execute_command", {"command": "rm -r tree"}))
    assert not (root / "tree").exists()
    undo = [str(binary), "undo", "--since", "1h", "--yes", *state]
    undoing = seconds(lambda: subprocess.run(undo, check=True, stdout=subprocess.DEVNULL))
    subprocess.run(["diff", "--recursive", root / "tree", work / "twin"], check=True)

    copy = ["sh", "-c", 'cp -a "$0/twin" "$0/copy" && sync --file-system "$0"', str(work)]
    copying = seconds(lambda: subprocess.run(copy, check=True))
    removing = seconds(lambda: subprocess.run(["rm", "-r", work / "twin"], check=True))
    report("Deleting 20,000 files", {"fsgate": deleting, "rm -r": removing}, "ms")
    report("Undoing that", {"fsgate": undoing, "cp -a and sync": copying}, "ms")


if __name__ == "__main__":
    # Not the temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent) as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder).resolve())
