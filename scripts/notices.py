#!/usr/bin/env python3
"""Writes THIRD-PARTY-NOTICES from Cargo.lock and the licence files that the crates ship."""

import argparse
import json
import re
import subprocess
import sys
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Package = dict[str, Any]

PROJECT = Path(__file__).resolve().parents[1]
NOTICES = PROJECT / "THIRD-PARTY-NOTICES"
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
NOT_BUILT = {".github", "assets", "benches", "examples", "tests"}
RULE = "=" * 80

HEAD = """\
Third-party notices

The fsgate program is built from the crates below, on one platform or another. After the list
come their licence texts, each once, under the crates that ship it. Where a crate ships none,
the standard text of its licence stands in.

Written by scripts/notices.py. Do not edit.
"""

MIT = """\
MIT License

Copyright (c) the authors of each crate named above

Permission is hereby granted, free of charge, to any person obtaining a copy of this software and
associated documentation files (the "Software"), to deal in the Software without restriction,
including without limitation the rights to use, copy, modify, merge, publish, distribute,
sublicense, and/or sell copies of the Software, and to permit persons to whom the Software is
furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or
substantial portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT
NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND
NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM,
DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM, OUT
OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""


def cargo(*words: str) -> str:
    command = ["cargo", *words, "--locked", "--all-features"]
    return subprocess.check_output(command, cwd=PROJECT, encoding="utf-8")


def label(package: Package) -> str:
    return f"{package['name']} v{package['version']}"


def shipped() -> list[Package]:
    # `cargo metadata` alone would add the optional crates that no feature turns on.
    targets = tomllib.loads((PROJECT / "deny.toml").read_text("utf-8"))["graph"]["targets"]
    flags = [f"--target={target}" for target in targets]
    tree = cargo("tree", "--edges=normal", "--prefix=none", "--color=never", *flags)
    built = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return sorted((each for each in packages if each["source"] and label(each) in built), key=label)


def licence_texts(package: Package) -> list[str]:
    folder = Path(package["manifest_path"]).parent
    texts = [
        file.read_text("utf-8-sig", errors="replace")
        for file in sorted(folder.rglob("*"))
        if LICENCE_FILE.match(file.name)
        and file.is_file()
        and file.suffix != ".rs"
        and NOT_BUILT.isdisjoint(file.relative_to(folder).parts)
    ]
    if texts:
        return texts
    choices = re.split(r" OR |/", package["license"] or "")
    if "Apache-2.0" in choices:
        return [(PROJECT / "LICENSE").read_text("utf-8").partition("APPENDIX")[0]]
    if "MIT" in choices:
        return [MIT]
    sys.exit(f"{label(package)} ships no licence file. Add its licence's text to {__file__}.")


def sections(packages: list[Package]) -> Iterator[str]:
    yield HEAD
    yield "".join(
        f"{label(each)}: {each['license']}\n    {each['repository'] or ''}".rstrip() + "\n"
        for each in packages
    )
    # Copies of one licence often differ only in their spacing.
    found: dict[str, tuple[str, dict[str, None]]] = {}
    for package in packages:
        for text in licence_texts(package):
            _, crates = found.setdefault("".join(text.split()), (text, {}))
            crates[package["name"]] = None
    for text, crates in found.values():
        names = textwrap.fill(", ".join(crates), len(RULE), break_on_hyphens=False)
        yield f"{RULE}\n{names}\n{RULE}\n"
        yield "\n".join(line.rstrip() for line in text.splitlines()).strip("\n") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the file is out of date")
    check = parser.parse_args().check
    text = "\n".join(sections(shipped()))
    if not check:
        NOTICES.write_text(text, "utf-8")
    elif not NOTICES.exists() or NOTICES.read_text("utf-8") != text:
        sys.exit("THIRD-PARTY-NOTICES is out of date. Run scripts/notices.py.")


if __name__ == "__main__":
    main()
