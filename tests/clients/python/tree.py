"""The source tree that the gateway is locked to, and what find and grep see in it."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

# A word that nearly every source tree has, in a small share of its files.
TERM = "TODO"
SECRET = "do-not-disclose-7f3a9c"


@dataclass(frozen=True)
class Tree:
    root: Path
    scratch: Path
    """The only place that tests change, so that a real tree is left as it was."""

    @property
    def env_file(self) -> Path:
        return self.scratch / ".env"

    def entries(self) -> list[str]:
        return _output_lines("find", self.root, "-mindepth", "1")

    def matching_files(self) -> list[str]:
        return self._grep("-l")

    def matching_lines(self) -> list[str]:
        """Each as `path:number:text`."""
        return self._grep("-n")

    def _grep(self, output_format: str) -> list[str]:
        return _output_lines("grep", "-rIF", output_format, "--exclude=.env", TERM, self.root)


@contextmanager
def open_tree(temporary: Path) -> Iterator[Tree]:
    """SOURCE_TREE if it is set, else the sample tree, written under `temporary`."""
    root = Path(os.environ.get("SOURCE_TREE") or _write_sample(temporary)).resolve()
    with TemporaryDirectory(prefix="scratch-", dir=root) as scratch:
        tree = Tree(root, Path(scratch))
        # It holds the term, so a search that ignored the policy would return it.
        tree.env_file.write_text(f"TOKEN={SECRET} # {TERM}: rotate\n")
        yield tree


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this leaves form feeds and the like inside their line."""
    return re.split(r"\r?\n", text)


def _write_sample(temporary: Path) -> Path:
    root = temporary / "tree"
    sample = Path(__file__).parents[1] / "sample-tree.json"
    for name, content in json.loads(sample.read_bytes()).items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode())
    return root


def _output_lines(*command: str | Path) -> list[str]:
    """Sorted. grep fails if nothing matches, so no comparison passes by being empty."""
    output = subprocess.check_output(command, env=os.environ | {"LC_ALL": "C"})
    return sorted(split_lines(output.decode(errors="replace"))[:-1])
