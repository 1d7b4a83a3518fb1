"""An agent's ordinary work in a source tree, the same for every transport."""

import math
from pathlib import Path

from gateway import Gateway, Json, Step
from tree import TERM, Tree, split_lines


def _search_of(tree: Tree) -> Json:
    return {
        "dir_path": str(tree.root),
        "recursive": True,
        "search_term": TERM,
        "ignore_case": False,
    }


async def lists_the_entries_that_find_does(gateway: Gateway, tree: Tree) -> None:
    assert "fs_list_directory" in await gateway.tool_names()
    args = {"source_dir": str(tree.root), "recursive": True, "only_files": False}
    paths = await gateway.collect("fs_list_directory", args, "paths")
    assert sorted(paths) == tree.entries()


async def finds_the_files_that_grep_does(gateway: Gateway, tree: Tree) -> None:
    paths = await gateway.collect("fs_search_files_by_content", _search_of(tree), "paths")
    assert sorted(paths) == tree.matching_files()


async def finds_the_lines_that_grep_does_over_several_pages(gateway: Gateway, tree: Tree) -> None:
    expected = tree.matching_lines()
    args = _search_of(tree) | {"limit": math.ceil(len(expected) / 4)}
    lines = [
        f"{block['file_path']}:{number}:{line}"
        for block in await gateway.collect("fs_search_in_files_by_content", args, "results")
        for number, line in enumerate(block["text"].split("\n"), block["start_line"])
    ]
    assert sorted(lines) == expected


async def reads_a_file_whole_and_in_part(gateway: Gateway, tree: Tree) -> None:
    file = Path(tree.matching_files()[-1])
    stored = file.read_bytes().decode()
    args: Json = {"file_path": str(file.relative_to(tree.root))}

    whole = await gateway.call("fs_read_full_text", args)
    assert whole["content"] == stored

    line_range = {"lines_to_skip": 1, "max_lines_to_read": 2}
    part = await gateway.call("fs_read_text_range", args | line_range)
    assert part["content"] == "\n".join(split_lines(stored)[1:3])


async def edits_a_file_and_keeps_its_other_bytes(gateway: Gateway, tree: Tree) -> None:
    original = Path(tree.matching_files()[-1])
    stored = original.read_bytes().decode()
    copy = tree.scratch / original.name
    await gateway.call(
        "fs_copy_file", {"source_file_path": str(original), "dest_file_path": str(copy)}
    )

    edit = {"file_path": str(copy), "search_term": TERM, "replacement": "DONE ✓"}
    info = await gateway.call("fs_file_replace", edit)
    assert info["count"] == stored.count(TERM)
    assert copy.read_bytes().decode() == stored.replace(TERM, edit["replacement"])


async def is_refused_env_and_told_by_which_rule(gateway: Gateway, tree: Tree) -> None:
    before = tree.env_file.read_bytes()
    file = str(tree.env_file)
    attempts = {
        "fs_read_full_text": {"file_path": file},
        "fs_write_text": {"file_path": file, "text": "TOKEN=changed\n"},
        "fs_copy_file": {"source_file_path": file, "dest_file_path": f"{tree.scratch}/copy.txt"},
    }
    for tool, args in attempts.items():
        refusal = await gateway.refusal(tool, args)
        assert refusal["code"] == "POLICY_DENIED"
        assert "secret-env-files" in refusal["message"]
    assert tree.env_file.read_bytes() == before
    assert list(tree.scratch.iterdir()) == [tree.env_file]


STEPS: list[Step] = [
    lists_the_entries_that_find_does,
    finds_the_files_that_grep_does,
    finds_the_lines_that_grep_does_over_several_pages,
    reads_a_file_whole_and_in_part,
    edits_a_file_and_keeps_its_other_bytes,
    is_refused_env_and_told_by_which_rule,
]
