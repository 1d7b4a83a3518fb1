"""Installs each package of scripts/package.py outside the checkout, offline, and uses it.

pytest runs this file only when it is named, since the packages must be built first.
"""

import json
import os
import re
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from first_use import check_first_use

CLIENTS = Path(__file__).parents[1]
PACKAGES = CLIENTS.parents[1] / "target/packages"
# What a client does with a bundle's manifest and its user's answers.
EXPAND_MANIFEST = """
import { readFileSync } from "node:fs";
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";
const [extensionPath, ...folders] = process.argv.slice(1);
const manifest = JSON.parse(readFileSync(`${extensionPath}/manifest.json`));
const host = { extensionPath, systemDirs: {}, pathSeparator: "/" };
const config = await getMcpConfigForManifest({ manifest, userConfig: { folders }, ...host });
console.log(JSON.stringify(config));
"""


def package(pattern: str) -> str:
    [found] = PACKAGES.glob(pattern)
    return str(found)


def npm_packages() -> list[str]:
    return [package("fsgate-[0-9]*.tgz"), package("fsgate-linux-*.tgz")]


@pytest.fixture
def variables(tmp_path: Path) -> dict[str, str]:
    (tmp_path / "home").mkdir()
    offline = {"UV_OFFLINE": "1", "npm_config_offline": "true"}
    return {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], **offline}


def test_uvx_runs_the_wheel(tmp_path: Path, variables: dict[str, str]) -> None:
    check_first_use(["uvx", "--from", package("*.whl"), "fsgate"], tmp_path, variables)


def test_pipx_installs_the_wheel(tmp_path: Path, variables: dict[str, str]) -> None:
    subprocess.run(["pipx", "install", package("*.whl")], env=variables, check=True)
    check_first_use([str(tmp_path / "home/.local/bin/fsgate")], tmp_path, variables)


def test_npx_runs_the_npm_packages(tmp_path: Path, variables: dict[str, str]) -> None:
    named = [f"--package={file}" for file in npm_packages()]
    check_first_use(["npx", "--yes", *named, "--", "fsgate"], tmp_path, variables)


def test_npm_installs_them_and_a_signal_reaches_the_server(
    tmp_path: Path, variables: dict[str, str]
) -> None:
    install = ["npm", "install", "--global", "--prefix", str(tmp_path), "--ignore-scripts"]
    subprocess.run([*install, *npm_packages()], env=variables, check=True)
    program = str(tmp_path / "bin/fsgate")
    check_first_use([program], tmp_path, variables)

    words, pipe = [program, "--lock-root", str(tmp_path / "project")], subprocess.PIPE
    with subprocess.Popen(words, env=variables, stdin=pipe, stderr=pipe) as server:
        assert server.stderr
        assert any(b"serving on stdio" in line for line in server.stderr)
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    subprocess.run([program, "audit", "verify", "--strict"], env=variables, check=True)
    assert subprocess.run([program, "--no-such-flag"], env=variables).returncode == 2


def test_setup_through_uvx_writes_an_entry_that_outlives_the_cache(
    tmp_path: Path, variables: dict[str, str]
) -> None:
    (tmp_path / "project").mkdir()
    setup = ["uvx", "--from", package("*.whl"), "fsgate", "setup", "cursor", "project", "--yes"]
    for words in [setup, ["uv", "cache", "clean"]]:
        subprocess.run(words, env=variables, cwd=tmp_path, check=True)
    entry = json.loads((tmp_path / "home/.cursor/mcp.json").read_text())["mcpServers"]["fsgate"]
    check_first_use([entry["command"]], tmp_path, variables, entry["args"])


def test_the_bundle_serves_the_folders_that_it_asks_for(
    tmp_path: Path, variables: dict[str, str]
) -> None:
    bundle = tmp_path / "bundle"
    subprocess.run(["mcpb", "unpack", package("*.mcpb"), bundle], check=True)
    subprocess.run(["mcpb", "validate", bundle / "manifest.json"], check=True)
    folders = [tmp_path / "project", tmp_path / "home"]
    expand = ["node", "--input-type=module", "--eval", EXPAND_MANIFEST]
    config = json.loads(subprocess.check_output([*expand, bundle, *folders], cwd=CLIENTS))
    check_first_use([config["command"]], tmp_path, variables, config["args"])


def test_the_archive_holds_a_binary_that_needs_only_glibc_2_17(
    tmp_path: Path, variables: dict[str, str]
) -> None:
    with tarfile.open(package("*.tar.gz")) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert {"LICENSE", "THIRD-PARTY-NOTICES", "fsgate.1", "_fsgate"} <= names
    subprocess.run(["tar", "-xf", package("*.tar.gz")], cwd=tmp_path, check=True)
    [binary] = tmp_path.glob("fsgate-v*/fsgate")
    needs = subprocess.check_output(["readelf", "--version-info", binary], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) == 17
    check_first_use([str(binary)], tmp_path, variables)
