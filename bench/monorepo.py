"""Times commands with --exec-git in one folder of a large repository. See docs/speed.md."""

import argparse
import random
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from client import server
from figures import in_turns, seconds
from history import GIT

FILES_IN_A_FOLDER = 500
CHANGED_BY_A_COMMIT = 200


def history(files: int, blobs: int) -> Iterator[bytes]:
    """For `git fast-import`. Each later commit changes files of one folder."""
    rng = random.Random(1)
    paths = [f"apps/{n // FILES_IN_A_FOLDER}/{n % 10}/{n}.txt" for n in range(files)]
    for number in range(1 + (blobs - files) // CHANGED_BY_A_COMMIT):
        start = rng.randrange(files - CHANGED_BY_A_COMMIT)
        header = f"committer Bench <bench@example.com> {1_700_000_000 + number} +0000"
        yield f"commit refs/heads/main\n{header}\ndata 1\nc\n".encode()
        for path in paths[start : start + CHANGED_BY_A_COMMIT] if number else paths:
            yield f"M 100644 inline {path}\ndata 400\n{rng.randbytes(200).hex()}\n".encode()


def measure(binary: Path, root: Path, state: Path) -> None:
    numbers = count()
    git = " ".join(GIT)
    flags = ["--dir", str(root), "--state-dir", str(state), "--exec-git", "--call-timeout", "600"]
    with server(binary, flags) as call:

        def run(line: str) -> None:
            line = line.replace("NEXT", str(next(numbers)))
            result = call("execute_command", {"command": line, "timeout": 600})
            if result["structuredContent"]["returncode"] != 0:
                raise RuntimeError(result["content"][0]["text"])

        times = [seconds(partial(run, "true"))]
        for line in ["true", "git status", f"echo NEXT >> 0/0.txt && {git} commit -qam more"]:
            times.append(in_turns({line: partial(run, line)}, 5)[line])
        run("git cat-file -p HEAD:apps/1/0/500.txt | grep -q 'closed by the policy'")
        figures = "".join(f"{1000 * time:12.0f}" for time in times)
        in_state = sum(1 for _ in (state / "git").rglob("*"))
        print(f"{figures}{call.megabytes('VmHWM'):12.0f}{in_state:12}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of fsgate")
    parser.add_argument("--files", type=int, default=100_000, help="in the work tree")
    parser.add_argument("--blobs", type=int, default=300_000, help="in the history")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder) / "top"
        subprocess.run([*GIT, "init", "-qb", "main", top], check=True)
        stream = b"".join(history(arguments.files, arguments.blobs))
        subprocess.run([*GIT, "fast-import", "--quiet"], cwd=top, input=stream, check=True)
        subprocess.run([*GIT, "reset", "-q", "--hard"], cwd=top, check=True)
        columns = ["first, ms", "true, ms", "status, ms", "commit, ms", "peak MB", "state files"]
        print(" " * 16 + "".join(f"{column:>12}" for column in columns))
        for start in ["first server", "after a restart"]:
            print(f"{start:16}", end="")
            measure(arguments.binary.resolve(), top / "apps/0", Path(folder) / "state")


if __name__ == "__main__":
    main()
