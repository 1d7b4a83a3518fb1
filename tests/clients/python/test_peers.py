"""The same calls to fsgate and to the published servers that it replaces, on the same tree.

Each file in peers/calls starts one pair of servers. In it, $ROOT is the tree, $ROOT2 a folder
beside it, $TESSERACT the path of that program, and "$NULL" null.
"""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from comparison import Session, answer, mismatches, start
from gateway import BINARY, Json
from specimen import plant, snapshot

PROJECT = Path(__file__).parents[3]
PEERS = PROJECT / "tests/clients/peers"
SUITES = {
    file.stem: tomllib.loads(file.read_text("utf-8")) for file in sorted(PEERS.glob("calls/*.toml"))
}
DIFFERENCES = tomllib.loads((PEERS / "differences.toml").read_text("utf-8"))["difference"]
CALLS = [
    (suite, tool, name)
    for suite, content in SUITES.items()
    for tool, calls in content["calls"].items()
    for name in calls
]


@dataclass
class Pair:
    suite: str
    root: Path
    theirs: Session
    ours: Session


def _fill(value: Any, root: Path) -> Any:
    text = json.dumps(value).replace("$ROOT", str(root)).replace('"$NULL"', "null")
    return json.loads(text.replace("$TESSERACT", shutil.which("tesseract") or "tesseract"))


@contextmanager
def _start_pair(name: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Pair]:
    suite = SUITES[name]
    home = tmp_path_factory.mktemp("home")
    root = tmp_path_factory.mktemp("site").resolve() / "root"
    plant(root)
    flags = _fill(suite["flags"], root)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        # Otherwise FastMCP asks PyPI for its newest version.
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    with (
        start([str(PROJECT / "target/tools" / suite["program"]), *flags], root, env) as theirs,
        start([str(BINARY), *flags], root, env) as ours,
    ):
        yield Pair(name, root, theirs, ours)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Pair]]:
    """Starts each pair once, when it is first needed."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(_start_pair(name, tmp_path_factory)))


@pytest.fixture
def pair(request: pytest.FixtureRequest, pairs: Callable[[str], Pair]) -> Pair:
    return pairs(request.param)


def _expect_only_listed(case: str, found: list[tuple[str, Any, Any]]) -> None:
    listed = {place for entry in DIFFERENCES for place in entry["cases"].get(case, [])}
    unlisted = [
        f"{case} differs at {place}\n  theirs: {theirs!r}\n  ours:   {ours!r}"
        for place, theirs, ours in found
        if place not in listed
    ]
    gone = listed - {place for place, _, _ in found}
    stale = [f"{case} is listed as differing at {place}, and does not" for place in sorted(gone)]
    if unlisted or stale:
        pytest.fail("\n".join(unlisted + stale), pytrace=False)


@pytest.mark.parametrize(("pair", "tool", "name"), CALLS, indirect=["pair"])
def test_a_call_has_the_same_result_and_effect(pair: Pair, tool: str, name: str) -> None:
    suite = SUITES[pair.suite]
    call = {"name": tool, "arguments": _fill(suite["calls"][tool][name], pair.root)}

    def run(server: Session) -> tuple[Json, Json | None, Json, Json]:
        plant(pair.root)
        reply = server.request("tools/call", call)
        return reply, answer(reply, text_is_json=suite["text_is_json"]), *snapshot(pair.root)

    their_reply, theirs, their_tree, their_modes = run(pair.theirs)
    our_reply, ours, our_tree, our_modes = run(pair.ours)

    if (theirs is None) != (ours is None):
        found = [("they fail" if theirs is None else "we fail", their_reply, our_reply)]
    else:
        # The tree is planted anew for each server. In JSON, a line's start follows a written "\n".
        clock = re.compile(r"(?<=\\n)(created|accessed): [^\\]+")
        theirs, ours = (json.loads(clock.sub(r"\1", json.dumps(one))) for one in (theirs, ours))
        found = list(mismatches(theirs, ours, "result"))
    if their_tree != our_tree:
        both = (their_tree.items(), our_tree.items())
        found.append(("tree", dict(both[0] - both[1]), dict(both[1] - both[0])))
    shared = their_modes.keys() & our_modes.keys()
    found += [
        (f"mode of {entry}", their_modes[entry], our_modes[entry])
        for entry in sorted(shared)
        if their_modes[entry] != our_modes[entry]
    ]
    _expect_only_listed(f"{pair.suite}/{tool}/{name}", found)


@pytest.mark.parametrize("pair", SUITES, indirect=True)
def test_every_tool_is_there_with_its_arguments_and_is_called(pair: Pair) -> None:
    theirs, ours = (
        {t["name"]: t["inputSchema"] for t in server.request("tools/list", {})["result"]["tools"]}
        for server in (pair.theirs, pair.ours)
    )
    program = SUITES[pair.suite]["program"]
    assert set(theirs) <= {tool for suite, tool, _ in CALLS if SUITES[suite]["program"] == program}

    found: list[tuple[str, Any, Any]] = []
    for tool, schema in theirs.items():
        our = ours.get(tool)
        if (
            our is None
            or set(schema.get("properties", [])) - set(our.get("properties", []))
            or set(our.get("required", [])) - set(schema.get("required", []))
        ):
            found.append((tool, schema, our))
    _expect_only_listed(f"{pair.suite}/tools", found)


def test_each_listed_difference_names_a_call_and_is_in_the_manual() -> None:
    cases = {"/".join(call) for call in CALLS} | {f"{suite}/tools" for suite in SUITES}
    manual = " ".join((PROJECT / "docs/moving.md").read_text("utf-8").split())
    for entry in DIFFERENCES:
        assert entry["cases"]
        assert set(entry["cases"]) <= cases
        assert " ".join(entry["reason"].split()) in manual
