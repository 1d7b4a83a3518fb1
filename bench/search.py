"""Times finding the files that hold a word in a large tree, against ripgrep."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from client import from_node
from figures import report, seconds

WORD = "spin_lock_bh"


def rules(count: int) -> str:
    """Of the kinds that teams write. None hides a file of the tree, so the work stays the same."""
    tests = [
        'resource.path like "/teams/team-{0}/*"',
        'resource.folded like "*/private-{0}/*"',
        'resource.name == "secret-{0}.txt"',
        'resource.extension == "x{0}"',
        'resource.path like "/drivers/*/vendor-{0}/*.c"',
    ]
    rule = "forbid (principal, action, resource is Entry) when {{ {0} }};\n"
    return "".join(rule.format(tests[n % len(tests)].format(n)) for n in range(count))


def first_call(binary: Path, flags: list[str], tree: Path, found: list[str]) -> float:
    """The time of a fresh server's first call. Its result goes into `found`."""
    arguments = {"dir_path": str(tree), "search_term": WORD, "recursive": True, "ignore_case": True}
    words = [str(binary), "--lock-root", str(tree), *flags]
    said = from_node("search", {"fsgate": (words, "fs_search_files_by_content", arguments)}, 1)
    found[:] = said["found"]["fsgate"]
    return float(said["medians"]["fsgate"])


def main(binary: Path, tree: Path, work: Path) -> None:
    (work / "rules.cedar").write_text(rules(200))
    flags = ["--state-dir", str(work / "state")]
    more = [*flags, "--policy", "builtin:default", "--policy", str(work / "rules.cedar")]
    words = ["rg", "-uu", "-l", "-i", "-F", WORD, str(tree)]
    expected = sorted(subprocess.check_output(words, text=True).splitlines())
    times: list[tuple[float, float, float]] = []
    for _ in range(15):
        plain: list[str] = []
        ruled: list[str] = []
        ripgrep = seconds(lambda: subprocess.check_output(words))
        ours = first_call(binary, flags, tree, plain), first_call(binary, more, tree, ruled)
        assert sorted(plain) == sorted(ruled) == expected
        times.append((ripgrep, *ours))
    ripgrep, default, under_rules = map(statistics.median, zip(*times, strict=True))
    figures = {"fsgate": default, "ripgrep": ripgrep}
    report(f"The {len(expected)} files that hold {WORD}", figures, "ms", most=0.9)
    figures = {"200 more rules": under_rules, "the default policy": default}
    report("The same under 200 rules", figures, "ms", most=1.2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), Path(folder))
