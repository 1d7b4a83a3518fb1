"""Times listing 10,000 notes with their frontmatter against `cat` of the same files."""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path

from client import server
from figures import in_turns

LIST = "list_bench_markdown_files"
TEXT = "the plan for our release needs a review of design notes and budget before the café meeting"


def note(number: int, dice: random.Random) -> str:
    """Seven keys, in TOML for one note in ten, and a body of 1 to 8 kB."""

    def words(count: int) -> list[str]:
        return dice.choices(TEXT.split(), k=count)

    title, summary, tags = " ".join(words(5)), " ".join(words(16)), words(3)
    day = f"20{dice.randint(15, 25)}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}"
    if number % 10 == 0:
        head = (
            f'+++\ntitle = "{title}"\ndate = {day}\nauthor = "Ada Example"\ndraft = false\n'
            f'weight = {number}\nsummary = "{summary}"\ntags = {json.dumps(tags)}\n+++\n'
        )
    else:
        items = "".join(f"  - {tag}\n" for tag in tags)
        head = (
            f'---\ntitle: "{title}"\ndate: {day}\nauthor: Ada Example\ndraft: false\n'
            f"weight: {number}\nsummary: {summary}\ntags:\n{items}---\n"
        )
    paragraphs = (" ".join(words(90)) for _ in range(dice.randint(2, 16)))
    return f"{head}\n# {title}\n\n" + "\n\n".join(paragraphs) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        root, dice = Path(work, "notes"), random.Random(1)
        names = [f"topic-{number % 100}/note-{number}.md" for number in range(args.notes)]
        for number, name in enumerate(names):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(note(number, dice), encoding="utf-8")
        names.sort()

        # It is handed the names and its output is dropped, so it only opens and reads.
        def cat() -> None:
            subprocess.run(["cat", *names], cwd=root, check=True, stdout=subprocess.DEVNULL)

        flags = ["--path", str(root), "--name", "bench", "--state-dir", str(Path(work, "state"))]
        with server(args.binary.resolve(), flags) as call:
            files = json.loads(call(LIST, {})["content"][0]["text"])["files"]
            assert [file["path"] for file in files] == names
            assert all(len(file["frontmatter"]) == 7 for file in files)
            cat()
            medians = in_turns({"list": lambda: call.raw(LIST, {}), "cat": cat}, args.runs)
    ours, theirs = (taken * 1000 for taken in medians.values())
    print(f"{args.notes} notes, median of {args.runs} runs, default policy, audit log on")
    print(f"list {ours:.1f} ms, cat {theirs:.1f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
