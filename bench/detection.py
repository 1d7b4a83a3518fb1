"""Measures how well secrets are found: recall beside Kingfisher, and masks in trees without any.

Usage: detection.py BINARY [TREE...]

No service is asked whether a secret is live: Kingfisher runs with --no-validate.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from client import Client, files_holding, server
from secret_corpus import Planted, corpus

SEED = 14
MASK = re.compile(r"\[secret:([a-z0-9-]+):[0-9a-f]{16}\]")
# A secret counts as found if no piece of this length is left of its end.
PIECE = 10
LABELS = Path(__file__).with_name("secret_labels.txt")
# Kingfisher's names for services that a rule of fsgate's covers under another.
SYNONYMS = {
    "1password": "onepassword",
    "artifactory": "jfrog",
    "curl": "password",
    "datastax": "astra",
    "deepseek": "openai",
    "dockerhub": "docker",
    "flyio": "fly",
    "generic": "url",
    "hashicorp": "terraform",
    "langchain": "langsmith",
    "microsoft": "teams",
    "sendinblue": "brevo",
    "togetherai": "together",
    "weights": "wandb",
}


def kingfisher(*words: str) -> str:
    done = subprocess.run(
        ["kingfisher", *words, "--no-update-check"], capture_output=True, text=True, check=False
    )
    # It exits with 200 if it finds something.
    if done.returncode not in (0, 200):
        sys.exit(done.stderr)
    return done.stdout


def found_by_kingfisher(root: Path, files: dict[Path, Planted]) -> set[Path]:
    flags = ["--no-validate", "--no-dedup", "--no-rule-cache", "--format", "jsonl"]
    found = set()
    for line in kingfisher("scan", str(root), *flags).splitlines():
        finding = json.loads(line).get("finding")
        if finding:
            path = Path(finding["path"])
            # Another finding in the file, such as the id of an AWS key, does not count.
            if files[path].secret[-2 * PIECE : -PIECE] in re.sub(r"\s|\\n", "", finding["snippet"]):
                found.add(path)
    return found


def read(call: Client, path: Path) -> str:
    result = call("fs_read_full_text", {"file_path": str(path)})
    return str(result["structuredContent"]["res"]["info"]["content"])


def is_masked(text: str, secret: str) -> bool:
    end = secret[-3 * PIECE :]
    pieces = (end[at : at + PIECE] for at in range(len(end) - PIECE + 1))
    return bool(MASK.search(text)) and not any(piece in text for piece in pieces)


def report_recall(title: str, files: set[Path], ours: set[Path], theirs: set[Path]) -> float:
    both = len(files & ours & theirs)
    share = both / len(files & theirs)
    print(f"{title}: {len(files)} secrets")
    print(f"    fsgate {len(files & ours)}, Kingfisher {len(files & theirs)}, both {both}")
    print(f"    fsgate masks {share:.1%} of what Kingfisher finds")
    return share


def recall(binary: Path, work: Path) -> None:
    root = work / "corpus"
    files = {root / str(n) / each.file_name: each for n, each in enumerate(corpus(SEED))}
    for path, planted in files.items():
        path.parent.mkdir(parents=True)
        path.write_text(planted.text)
    theirs = found_by_kingfisher(root, files)
    with server(binary, ["--lock-root", str(root), "--state-dir", str(work / "state")]) as call:
        ours = {path for path, each in files.items() if is_masked(read(call, path), each.secret)}
    covered = {path for path, planted in files.items() if planted.is_covered}
    share = report_recall("Kinds that fsgate has a rule for", covered, ours, theirs)
    print(f"    at least 95%: {'met' if share >= 0.95 else 'MISSED'}")
    missed = Counter(files[path].kind for path in covered & theirs - ours)
    print(f"    only Kingfisher finds: {dict(sorted(missed.items()))}")
    report_recall("Kinds that it knows only by a name", set(files) - covered, ours, theirs)


def list_lacking_services(binary: Path, work: Path) -> None:
    # The refusal of an unknown id lists the ids.
    words = [str(binary), "--lock-root", str(work), "--without-secret-rule", "none"]
    refusal = subprocess.run(words, input="", capture_output=True, text=True, check=False).stderr
    ours = set(re.findall(r"[a-z0-9]+", refusal.split("takes:")[1]))
    rules = json.loads(kingfisher("rules", "list", "--format", "json"))
    # The rules of its other set repeat these services under other names.
    ids = [rule["id"].split(".")[1] for rule in rules if rule["id"].startswith("betterleaks.")]
    services = {rule_id.split("-")[0] for rule_id in ids}
    lacking = sorted(name for name in services if SYNONYMS.get(name, name) not in ours)
    print(f"Of Kingfisher's {len(services)} services, fsgate has no rule for {len(lacking)}")
    print("    " + ", ".join(lacking))


def false_masks(binary: Path, tree: Path, work: Path) -> None:
    lines = LABELS.read_text().splitlines()
    credentials = tuple(f"/{line}" for line in lines if line and not line.startswith("#"))
    count = sum(path.is_file() and not path.is_symlink() for path in tree.rglob("*"))
    arguments = {"dir_path": str(tree), "search_term": "[secret:", "recursive": True}
    with server(binary, ["--lock-root", str(tree), "--state-dir", str(work / "state")]) as call:
        paths = sorted(files_holding(call, arguments))
        masks = {path: MASK.findall(read(call, Path(path))) for path in paths}
    false = {path: kinds for path, kinds in masks.items() if not path.endswith(credentials)}
    rate = sum(map(len, false.values())) / count * 10_000
    print(f"{tree.name}: {count:,} files")
    print(f"    {sum(map(len, masks.values()))} masks in {len(masks)} files")
    print(f"    {len(masks) - len(false)} of those files hold a key or a sample credential")
    print(
        f"    false masks per 10,000 files: {rate:.2f} (under 1: {'met' if rate < 1 else 'MISSED'})"
    )
    for path, kinds in false.items():
        print(f"    false, or not yet labelled: {Path(path).relative_to(tree)} {kinds}")


if __name__ == "__main__":
    gateway, *trees = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        recall(gateway, Path(folder).resolve())
        list_lacking_services(gateway, Path(folder) / "corpus")
        for each_tree in trees:
            false_masks(gateway, each_tree, Path(folder))
