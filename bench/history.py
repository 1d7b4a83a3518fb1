"""Times commands in a repository whose history holds closed files. See docs/secrets.md."""

import argparse
import random
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from client import server
from commands import Runner
from figures import in_turns, seconds

FILES = 5000
GIT = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]


def history(commits: int, secret_name: str) -> Iterator[bytes]:
    """For `git fast-import`. Each commit adds to five files, and every 500th has a new secret."""
    rng = random.Random(1)

    def lines(number: int) -> str:
        return "".join(f"{rng.randbytes(30).hex()}\n" for _ in range(number))

    paths = [f"src/{number % 20}/{number % 17}/{number}.txt" for number in range(FILES)]
    texts = {path: lines(20) for path in paths}
    for number in range(commits):
        changed = paths if number == 0 else rng.sample(paths, 5)
        for path in changed:
            texts[path] += lines(25)
        files = {path: texts[path] for path in changed}
        if number % 500 == 0:
            files[secret_name] = f"API_TOKEN={rng.randbytes(20).hex()}\n"
        header = f"committer Bench <bench@example.com> {1_700_000_000 + number} +0000"
        yield f"commit refs/heads/main\n{header}\ndata 1\nc\n".encode()
        for path, text in files.items():
            yield f"M 100644 inline {path}\ndata {len(text)}\n{text}\n".encode()


def make_repository(root: Path, commits: int, secret_name: str) -> float:
    """Returns the size of its pack, in MB."""
    subprocess.run([*GIT, "init", "-qb", "main", root], check=True)
    importing = [*GIT, "-c", "core.compression=1", "fast-import", "--quiet"]
    with subprocess.Popen(importing, cwd=root, stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        importer.stdin.writelines(history(commits, secret_name))
    subprocess.run([*GIT, "reset", "-q", "--hard"], cwd=root, check=True)
    return sum(pack.stat().st_size for pack in root.glob(".git/objects/pack/*.pack")) / 1e6


def measure(binary: Path, root: Path, state: Path, expected: str) -> None:
    """`expected` is in what git shows of the secret's first version."""
    numbers = count()

    def commit(run: Runner) -> None:
        run(f"echo {next(numbers)} >> src/0/0/0.txt && {' '.join(GIT)} commit -qam more")

    for start in ["first server", "after a restart"]:
        with server(binary, ["--dir", str(root), "--state-dir", str(state)]) as call:

            def output(line: str) -> str:
                result = call("execute_command", {"command": line, "timeout": 600})
                if result["structuredContent"]["returncode"] != 0:
                    raise RuntimeError(result["content"][0]["text"])
                return str(result["structuredContent"]["stdout"])

            def run(line: str) -> None:
                output(line)

            first = seconds(partial(run, "true"))
            later = in_turns({"true": partial(run, "true")}, 30)["true"]
            committing = in_turns({"commit": partial(commit, run)}, 10)["commit"]
            if expected not in output("git show $(git rev-list --max-parents=0 @) -- '*env*'"):
                raise RuntimeError(f"git does not show {expected!r}")
            times = "".join(f"{1000 * time:12.1f}" for time in [first, later, committing])
            print(f"  {start:26}{times}{call.megabytes('VmHWM'):12.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of fsgate")
    parser.add_argument("--commits", type=int, default=4100, help="the default gives about 100 MB")
    arguments = parser.parse_args()

    columns = ["first, ms", "later, ms", "commit, ms", "peak MB"]
    print(" " * 28 + "".join(f"{column:>12}" for column in columns))
    for secret_name, expected in [(".env", "closed by the policy"), ("open-env.txt", "API_TOKEN")]:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder) / "root"
            megabytes = make_repository(root, arguments.commits, secret_name)
            print(
                f"{megabytes:.0f} MB, {arguments.commits} commits, with {secret_name}", flush=True
            )
            measure(arguments.binary.resolve(), root, Path(folder) / "state", expected)


if __name__ == "__main__":
    main()
