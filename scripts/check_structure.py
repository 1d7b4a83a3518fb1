#!/usr/bin/env python3
"""Checks the structure of src, without building it.

It fails on:
- a cycle of files;
- a use of a room that is not below its user;
- a lift of the ban on ambient access (clippy.toml) that covers more than one function;
- a tool or executor that names an item of the trusted rooms other than those in TOOL_API.

Each path is followed through imports and re-exports to the file that defines the item. The code
of every system is read, and test code is not. A call of a method is not seen, because finding
its `impl` takes type inference.
"""

import argparse
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]

# A room is a folder or file at the top of src. Each may use only those that follow it.
ROOMS = [
    "lib",
    "cli",
    "console",
    "admin",
    "transport",
    "gateway",
    "tools",
    "ops",
    "sandbox",
    "workspace",
    "authz",
    "approval",
    "audit",
    "policy",
    "secrets",
    "host",
    "platform",
    "base",
]

# These act on an agent's arguments.
TOOL_ROOMS = {"tools", "ops"}
# All that the tool rooms may name in the other rooms, besides `base`. Add nothing that opens a path
# without a permit: the log, the policy and the stores read the operator's files for any caller.
TOOL_API = {
    "audit": {"Change"},
    "policy": {"Action", "ToolNames", "fold"},
    "sandbox": {
        "CALL_TIME",
        "Job",
        "Lifetime",
        "NetworkArguments",
        "OcrSettings",
        "Page",
        "Run",
        "Sandbox",
        "Tesseract",
        "Tier",
        "UNPLANNED_JOB_TIME",
        "listed",
    },
    "secrets": {"MAX_MASK_BYTES", "mask_around", "mask_shaped"},
    "workspace": {
        "Access",
        "EntryInfo",
        "Filter",
        "Found",
        "ReadPermit",
        "Reason",
        "Selection",
        "Subject",
        "Transfer",
        "WalkPermit",
        "WritePermit",
        "normalise",
    },
}

TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | ( [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
      | "(?:\\.|[^"\\])*"
      | '(?:\\.[^']*|[^'\\])'
      | '?\w+ | :: | \.\. | \S )
    """,
    re.DOTALL | re.VERBOSE,
)
CLOSER = {"(": ")", "[": "]", "{": "}"}
DEFINING = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
TEST_ONLY = re.compile(r"cfg\((test\)|all\((.*,)?(test[,)]|any\(test,fuzzing\)))")
LIFTS_BAN = re.compile(
    r"\b(allow|expect|warn)\([^\"]*\b(clippy::(disallowed_\w+|style|all)|warnings)\b"
)

RustPath = tuple[str, ...]
# For each file, the items that it uses of each other file.
Uses = dict[Path, dict[Path, set[str]]]


@dataclass(eq=False)
class Module:
    """A module. A name may have several meanings in it, one for each system."""

    file: Path
    folder: Path
    parent: "Module | None" = None
    children: dict[str, list["Module"]] = field(default_factory=lambda: defaultdict(list))
    items: set[str] = field(default_factory=set)
    imports: dict[str, list[RustPath]] = field(default_factory=lambda: defaultdict(list))
    mentions: set[RustPath] = field(default_factory=set)
    wide_lifts: list[str] = field(default_factory=list)

    def tree(self) -> Iterator["Module"]:
        yield self
        for alternatives in self.children.values():
            for child in alternatives:
                yield from child.tree()


@dataclass(frozen=True)
class Item:
    file: Path
    name: str


def after_group(tokens: list[str], at: int) -> int:
    """The position after the token at `at`, or after the whole group if that opens one."""
    closer = CLOSER.get(tokens[at])
    at += 1
    if closer is None:
        return at
    while tokens[at] != closer:
        at = after_group(tokens, at)
    return at + 1


def after_item(tokens: list[str], at: int) -> int:
    """The position after the item, statement or field that starts at `at`."""
    ends = {";", "{", ","}
    while at < len(tokens) and tokens[at] not in CLOSER.values():
        token = tokens[at]
        at = after_group(tokens, at)
        if token in ("fn", "impl"):
            ends.discard(",")
        if token in ends:
            break
    return at


def use_tree(tokens: list[str], prefix: RustPath = ()) -> Iterator[tuple[str, RustPath]]:
    """Each name that a `use` binds, with its path. A glob binds `*`."""
    path = prefix
    alias = None
    at = 0
    while at < len(tokens):
        token = tokens[at]
        end = after_group(tokens, at)
        if token == "{":
            yield from use_tree([*tokens[at + 1 : end - 1], ","], path)
        elif token in (",", ";"):
            if alias:
                yield alias, path
            path = prefix
            alias = None
        elif token == "as":
            alias = tokens[end]
            end += 1
        elif token == "*":
            alias = "*"
        elif token == "::":
            alias = None
        elif token == "self" and path:
            alias = path[-1]
        else:
            path += (token,)
            alias = token
        at = end


def read_module(module: Module) -> Module:
    text = module.file.read_text(encoding="utf-8")
    parse(module, [match[1] for match in TOKEN.finditer(text) if match[1]])
    return module


def child_module(parent: Module, name: str, body: list[str] | None, path: str | None) -> Module:
    """The module `name`. It is inline if it has a body, and `path` is its `#[path]`."""
    if body is not None:
        inline = Module(parent.file, parent.folder / (name if path is None else path), parent)
        parse(inline, body)
        return inline
    if path is not None:
        file = parent.file.parent / path
        return read_module(Module(file, file.parent, parent))
    folder = parent.folder / name
    for file in (folder.with_suffix(".rs"), folder / "mod.rs"):
        if file.is_file():
            return read_module(Module(file, folder, parent))
    sys.exit(f"{parent.file}: module {name} has no file")


def parse(module: Module, tokens: list[str]) -> None:
    """Fills in what the module declares, imports and mentions."""
    attributes: list[str] = []
    public = False
    depth = 0
    at = 0
    while at < len(tokens):
        token = tokens[at]
        following = tokens[at + 1] if at + 1 < len(tokens) else ""
        end = at + 1
        if token == "#" and following in ("[", "!"):
            start = tokens.index("[", at)
            end = after_group(tokens, start)
            attribute = "".join(tokens[start + 1 : end - 1])
            if following == "!":
                if depth == 0 and LIFTS_BAN.search(attribute):
                    module.wide_lifts.append("module")
            elif TEST_ONLY.match(attribute):
                end = after_item(tokens, end)
                attributes = []
            else:
                attributes.append(attribute)
                # serde and clap name functions in attributes.
                paths = re.findall(r"\w+(?:::\w+)+", attribute)
                module.mentions.update(tuple(path.split("::")) for path in paths)
            at = end
            continue
        if token in ("pub", "unsafe"):
            public = token == "pub"
            at = after_group(tokens, end) if following == "(" else end
            continue

        if token in ("mod", "impl", "trait") and any(map(LIFTS_BAN.search, attributes)):
            module.wide_lifts.append(f"`{token}`")
        if token == "mod":
            end = after_item(tokens, at)
            body = tokens[at + 3 : end - 1] if tokens[at + 2] == "{" else None
            paths = re.findall(r'\bpath="(.*?)"', " ".join(attributes))
            for path in paths or [None]:
                module.children[following].append(child_module(module, following, body, path))
        elif token == "use" and following != "<":
            end = tokens.index(";", at) + 1
            for name, imported in use_tree(tokens[at + 1 : end]):
                module.imports[name].append(imported)
                if not public:
                    module.mentions.add(imported)
        elif token in DEFINING and depth == 0:
            module.items.add(following)
        elif token == "macro_rules":
            module.items.add(tokens[at + 2])
        elif token in ("{", "}"):
            depth += 1 if token == "{" else -1
        elif token.isidentifier() and tokens[at - 1] not in (".", "::", "fn") and following != ":":
            while tokens[end : end + 1] == ["::"] and tokens[end + 1].isidentifier():
                end += 2
            module.mentions.add(tuple(tokens[at:end:2]))
        attributes = []
        public = False
        at = end


Lookups = frozenset[tuple[Module, str]]


def look_up(module: Module, name: str, pending: Lookups) -> set[Module | Item]:
    """What `name` means in `module`. `pending` keeps imports from being followed in a circle."""
    if name == "self":
        return {module}
    if name in ("super", "crate"):
        if module.parent is None:
            return {module}
        return {module.parent} if name == "super" else look_up(module.parent, name, pending)
    found: set[Module | Item] = set(module.children.get(name, []))
    if name in module.items:
        found.add(Item(module.file, name))
    if (found and name not in module.children) or (module, name) in pending:
        return found
    pending |= {(module, name)}
    for path in module.imports.get(name, []):
        found |= resolve(module, path, pending)
    if not found and name not in module.imports and (module, "*") not in pending:
        for path in module.imports.get("*", []):
            for source in resolve(module, path, pending | {(module, "*")}):
                if isinstance(source, Module):
                    found |= look_up(source, name, pending)
    return found


def resolve(module: Module, path: RustPath, pending: Lookups = frozenset()) -> set[Module | Item]:
    """What `path` leads to. It ends at the first item, and is empty for another crate's."""
    found: set[Module | Item] = {module}
    for name in path:
        modules = [each for each in found if isinstance(each, Module)]
        if not modules:
            break
        found = {each for inner in modules for each in look_up(inner, name, pending)}
    return found


def uses_of(crate: Module) -> Uses:
    uses: Uses = {module.file: defaultdict(set) for module in crate.tree()}
    for module in crate.tree():
        for path in module.mentions:
            for item in resolve(module, path):
                if isinstance(item, Item) and item.file != module.file:
                    uses[module.file][item.file].add(item.name)
    return uses


def room(file: Path) -> str:
    return file.relative_to(PROJECT / "src").parts[0].removesuffix(".rs")


def shown(file: Path) -> str:
    return file.relative_to(PROJECT).as_posix()


def shown_use(uses: Uses, user: Path, used: Path) -> str:
    return f"{shown(user)} -> {shown(used)}: {', '.join(sorted(uses[user][used]))}"


def distances(uses: Uses, start: Path) -> dict[Path, int]:
    """The files of its own room that `start` leads to, and in how many steps."""
    steps = {start: 0}
    queue = deque([start])
    while queue:
        user = queue.popleft()
        for used in uses[user]:
            if used not in steps and room(used) == room(start):
                steps[used] = steps[user] + 1
                queue.append(used)
    return steps


def cycles(uses: Uses, folder: Path) -> Iterator[str]:
    """Each group of files that all lead to each other, with the tightest cycles first."""
    steps = {file: distances(uses, file) for file in uses}
    groups = {tuple(sorted(b for b in steps[a] if a in steps[b])) for a in uses}
    for group in sorted(groups):
        if len(group) > 1 and any(file.is_relative_to(folder) for file in group):
            edges = sorted((steps[b][a] + 1, a, b) for a in group for b in uses[a] if b in group)
            lines = [f"  [cycle of {size}] {shown_use(uses, a, b)}" for size, a, b in edges]
            yield "\n".join([f"{len(group)} files depend on each other:", *lines])


def upward_uses(uses: Uses, folder: Path) -> Iterator[str]:
    for unknown in sorted({room(file) for file in uses} - set(ROOMS)):
        yield f"src/{unknown} has no place in ROOMS, in {shown(Path(__file__).resolve())}"
    for user in sorted(uses):
        if user.is_relative_to(folder) and room(user) in ROOMS:
            above = ROOMS[: ROOMS.index(room(user))]
            for used in sorted(uses[user]):
                if room(used) in above:
                    yield f"{room(used)} is not below {room(user)}: {shown_use(uses, user, used)}"


def side_doors(uses: Uses, folder: Path) -> Iterator[str]:
    for user in sorted(uses):
        if user.is_relative_to(folder) and room(user) in TOOL_ROOMS:
            for used, names in sorted(uses[user].items()):
                if room(used) not in {*TOOL_ROOMS, "base"}:
                    for name in sorted(names - TOOL_API.get(room(used), set())):
                        yield f"{shown(user)} uses {name} of {shown(used)}, outside TOOL_API"


def wide_lifts(crate: Module, folder: Path) -> Iterator[str]:
    for module in crate.tree():
        if module.file.is_relative_to(folder):
            for scope in module.wide_lifts:
                yield f"{shown(module.file)} lifts the ban on ambient access for a whole {scope}"


def main() -> int:
    source = PROJECT / "src"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, default=source, help="report only on this")
    folder = parser.parse_args().folder.resolve()
    if not folder.exists() or not folder.is_relative_to(source):
        parser.error(f"{folder} is not in {source}")

    crate = read_module(Module(source / "lib.rs", source))
    uses = uses_of(crate)
    faults = [*cycles(uses, folder), *upward_uses(uses, folder)]
    faults += [*wide_lifts(crate, folder), *side_doors(uses, folder)]
    print("\n".join(faults) or f"The structure of {shown(folder)} holds.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
