#!/usr/bin/env python3
"""Writes docs/reference.md from schemas/tools."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PROJECT = Path(__file__).resolve().parents[1]
PAGE = PROJECT / "docs/reference.md"

# Each set, and how the names of its schema files begin.
SETS = {
    "fs": ("fs_",),
    "exec": ("execute_command", "command_output", "stop_command"),
    "vs": ("vs.",),
    "markdown": ("markdown.",),
    "reference": ("reference.",),
}
HINTS = {
    "readOnlyHint": "read-only",
    "destructiveHint": "destructive",
    "idempotentHint": "idempotent",
    "openWorldHint": "open-world",
}
BOUNDS = {
    "minimum": "≥ {}",
    "maximum": "≤ {}",
    "minLength": "length ≥ {}",
    "maxLength": "length ≤ {}",
    "minItems": "items ≥ {}",
    "maxItems": "items ≤ {}",
}
HEAD = """# Tool reference

Every tool, in the words that a model is given. **Bold** arguments are required, and an unknown
one is an error. [Tools](tools.md) covers what they share, such as [paths](tools.md#paths) and
[charsets](tools.md#reading). An argument whose name says enough has no description, which saves
the model room.

This page is generated. To change it, edit [schemas/tools/](../schemas/tools) and run
`scripts/tool_reference.py`.
"""


def prose(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\*|<" else c for c in " ".join(text.split()))


def kind(schema: Json) -> str:
    if "enum" in schema:
        return " or ".join(f"`{json.dumps(value)}`" for value in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(kind, schema["anyOf"]))
    name = schema.get("type", "any")
    if name == "array":
        return f"array of {kind(schema['items'])}"
    return " or ".join(name) if isinstance(name, list) else str(name)


def argument_rows(schema: Json, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        label = f"`{prefix}{name}`"
        if name in schema.get("required", []):
            label = f"**{label}**"
        bounds = [text.format(field[key]) for key, text in BOUNDS.items() if key in field]
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        meaning = prose(field.get("description", ""))
        yield f"| {label} | {', '.join([kind(field), *bounds])} | {default} | {meaning} |"
        yield from argument_rows(field.get("items", {}), f"{prefix}{name}[].")


def result_fields(schema: Json) -> Json:
    fields: Json = schema.get("properties", {})
    return result_fields(fields["res"]["properties"]["info"]) if "res" in fields else fields


def section(tool: Json) -> Iterator[str]:
    yield f"### `{tool['name']}`\n\n{prose(tool['description'])}\n"
    if rows := list(argument_rows(tool["inputSchema"])):
        yield "\n".join(["| Argument | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""])
    if fields := result_fields(tool.get("outputSchema", {})):
        yield f"Returns {', '.join(f'`{name}`' for name in fields)}.\n"
    if hints := [word for key, word in HINTS.items() if tool["annotations"].get(key)]:
        yield f"Hints: {', '.join(hints)}.\n"


def page() -> str:
    files = sorted(PROJECT.glob("schemas/tools/*.json"))
    if strays := [file.name for file in files if not any(map(file.name.startswith, SETS.values()))]:
        sys.exit(f"No tool set claims {', '.join(strays)}. Add it to SETS in {__file__}.")
    parts = [HEAD, " · ".join(f"[`{name}`](#the-{name}-set)" for name in SETS) + "\n"]
    for name, prefixes in SETS.items():
        parts.append(f"## The `{name}` set\n")
        for file in (file for prefix in prefixes for file in files if file.name.startswith(prefix)):
            parts += section(json.loads(file.read_text("utf-8")))
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page(), "utf-8")
    elif not PAGE.exists() or PAGE.read_text("utf-8") != page():
        sys.exit("docs/reference.md is out of date. Run scripts/tool_reference.py.")


if __name__ == "__main__":
    main()
