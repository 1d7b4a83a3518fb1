"""Times commands through the gateway against the same commands unconfined. See docs/speed.md."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from client import server
from figures import in_turns, seconds

Runner = Callable[[str], None]

# Seconds that a model leaves between calls, at the least.
PAUSE = 0.3

MAKE_FILES = """python3 -S -c "
import os
for number in range(20000):
    os.makedirs(f'{top}/{{number % {folders}}}', exist_ok=True)
    with open(f'{top}/{{number % {folders}}}/{{number}}', 'w') as file:
        file.write(f'{{number:1024}}')
" """


@contextmanager
def gateway(binary: Path, root: Path, work: Path) -> Iterator[Runner]:
    """A server with the default policy and the audit log on, as a function that runs a line."""
    with server(binary, ["--dir", str(root), "--state-dir", str(work / "state")]) as call:

        def run(line: str) -> None:
            result = call("execute_command", {"command": line, "timeout": 3600})
            if result["structuredContent"]["returncode"] != 0:
                raise RuntimeError(result["content"][0]["text"])

        yield run


def unconfined(root: Path, *, shell: bool = False) -> Runner:
    def run(line: str) -> None:
        words = ["sh", "-c", line] if shell else line.split()
        subprocess.run(words, cwd=root, check=True, capture_output=True)

    return run


def report(name: str, pairs: list[tuple[float, float]]) -> None:
    bare, confined = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"{name:44} {bare:10.1f} {confined:10.1f} {confined - bare:+10.1f} {confined / bare:7.2f}",
        flush=True,
    )


def time_true(name: str, binary: Path, root: Path, work: Path) -> None:
    with gateway(binary, root, work) as run:
        rivals = {"bare": partial(unconfined(root), "true"), "confined": partial(run, "true")}
        for calls, turns, each in [("first call", 1, 1), ("later calls", 4, 10)]:
            medians = in_turns(rivals, turns, each, PAUSE)
            report(f"true, {name}, {calls}", [(medians["bare"], medians["confined"])])


def time_cargo(binary: Path, project: Path, work: Path) -> None:
    """Each side builds a copy of its own, after the same edit to the library."""
    copies = [work / "bare", work / "confined"]
    for copy in copies:
        shutil.copytree(
            project, copy, ignore=shutil.ignore_patterns("target", ".git"), symlinks=True
        )
    unconfined(copies[0])("cargo build")
    shutil.copytree(copies[0] / "target", copies[1] / "target", symlinks=True)
    unconfined(copies[1])("cargo build")

    with gateway(binary, copies[1], work) as run:

        def build(copy: Path, runner: Runner, number: int) -> float:
            with (copy / "src/lib.rs").open("a") as library:
                library.write(f"/// A change.\npub fn edit_{number}() -> u32 {{ {number} }}\n")
            # Otherwise one side would pay for writing out what the other left in memory.
            subprocess.run(["sync"], check=True)
            return seconds(partial(runner, "cargo build"))

        runners = list(zip(copies, [unconfined(copies[0]), run], strict=True))
        rounds = [[build(copy, runner, number) for copy, runner in runners] for number in range(7)]
        report(f"cargo build, {project.name}, one edit", [(a, b) for a, b in rounds[2:]])
    for copy in copies:
        shutil.rmtree(copy)


def time_landing(binary: Path, root: Path, work: Path) -> None:
    with gateway(binary, root, work) as run:
        for name, folders in [("new folders", 200), ("one old folder", 1)]:
            pairs = []
            for number in range(3):
                tops = [f"{side}-{folders}-{number}" for side in ["bare", "confined"]]
                for top in tops if folders == 1 else []:
                    (root / top / "0").mkdir(parents=True)
                bare, confined = (MAKE_FILES.format(top=top, folders=folders) for top in tops)
                in_shell = partial(unconfined(root, shell=True), bare)
                pairs.append((seconds(in_shell), seconds(partial(run, confined))))
            report(f"20,000 new files in {name}", pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of fsgate")
    parser.add_argument("--tree", type=Path, help="a large source tree; it is not changed")
    parser.add_argument(
        "--crate", type=Path, action="append", default=[], help="a crate with a src/lib.rs to copy"
    )
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()

    print(f"{'Medians, in ms':44} {'unconfined':>10} {'gateway':>10} {'more':>10} {'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        small = work / "small"
        small.mkdir()
        (small / ".env").write_text("TOKEN=1\n")
        time_true("small root", binary, small, work)
        if arguments.tree:
            time_true(arguments.tree.name, binary, arguments.tree.resolve(), work)
        time_landing(binary, small, work)
        for crate in arguments.crate:
            time_cargo(binary, crate.resolve(), work)


if __name__ == "__main__":
    main()
