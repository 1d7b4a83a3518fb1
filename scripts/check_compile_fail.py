#!/usr/bin/env python3
"""Shows that a tool or an executor cannot open a file without a permit.

Each file in tests/compile_fail is compiled as a module of src/tools and of src/ops, in a copy of
the crate. A line that ends in `//~ TEXT` must cause an error that contains TEXT, and nothing else
in the crate may cause one.

Each file takes one run of clippy. There are two, because the lints run only on a crate that has
no other error.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
ROOMS = ["src/tools", "src/ops"]

# A file of the crate, and a line in it.
Place = tuple[str, int]


def copy_crate(copy: Path) -> None:
    manifest = (PROJECT / "Cargo.toml").read_text(encoding="utf-8")
    for name in [*tomllib.loads(manifest)["package"]["include"], "Cargo.lock", "clippy.toml"]:
        source = PROJECT / name.lstrip("/")
        target = copy / name.lstrip("/")
        if source.is_dir():
            shutil.copytree(source, target)
        else:
            shutil.copy(source, target)
    # With a version of its own, the copy shares the built dependencies but not the crate's cache.
    manifest = re.sub(r'(?m)^version = ".*"$', 'version = "0.0.0-rogue"', manifest, count=1)
    (copy / "Cargo.toml").write_text(manifest, encoding="utf-8")
    for room in ROOMS:
        with (copy / room / "mod.rs").open("a", encoding="utf-8") as module:
            module.write("mod rogue;\n")


def errors_in(copy: Path) -> dict[Place, list[str]]:
    target = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()
    # The copy has no examples. Asking for them turns on the features of the dev-dependencies, so
    # that what `cargo clippy --all-targets` has built is used.
    command = ["cargo", "clippy", "--lib", "--examples", "--message-format=json"]
    command += ["--manifest-path", str(copy / "Cargo.toml"), "--target-dir", str(target)]
    environment = {**os.environ, "CARGO_INCREMENTAL": "0"}
    run = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    errors = defaultdict(list)
    for line in run.stdout.splitlines():
        message = json.loads(line).get("message")
        if message and message["level"] == "error":
            for span in message["spans"]:
                if span["is_primary"]:
                    errors[span["file_name"], span["line_start"]].append(message["message"])
    if run.returncode != 0 and not errors:
        sys.exit(f"cargo failed before it reached the rogue code:\n{run.stderr}")
    return errors


def expectations(rogue: Path) -> dict[Place, str]:
    lines = enumerate(rogue.read_text(encoding="utf-8").splitlines(), 1)
    marked = {number: line.split("//~ ")[1] for number, line in lines if "//~ " in line}
    return {(f"{room}/rogue.rs", n): text for room in ROOMS for n, text in marked.items()}


def faults(expected: dict[Place, str], errors: dict[Place, list[str]]) -> Iterator[str]:
    for place in sorted(expected.keys() | errors.keys()):
        file, line = place
        found = errors.get(place, [])
        if place not in expected:
            yield f"{file}:{line}: unexpected: {'; '.join(found)}"
        elif not any(expected[place] in error for error in found):
            got = "; ".join(found) or "no error"
            yield f"{file}:{line}: expected '{expected[place]}', got: {got}"


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory(prefix="fsgate-compile-fail-") as folder:
        copy = Path(folder)
        copy_crate(copy)
        for name in ["privacy.rs", "lints.rs"]:
            rogue = PROJECT / "tests/compile_fail" / name
            for room in ROOMS:
                shutil.copy(rogue, copy / room / "rogue.rs")
            expected = expectations(rogue)
            found = list(faults(expected, errors_in(copy)))
            failed |= bool(found)
            print(f"{name}: {len(expected)} errors expected, {len(found)} faults", *found, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
