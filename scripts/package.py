#!/usr/bin/env python3
"""Builds fsgate once for this platform, and packs it as a wheel, for npm, as an MCP bundle and as
an archive. The packages go to target/packages. Nothing is published.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[1]
TEMPLATES = PROJECT / "deploy/packages"
OUT = PROJECT / "target/packages"
PROGRAM = "fsgate.exe" if os.name == "nt" else "fsgate"
LICENCES = [PROJECT / "LICENSE", PROJECT / "THIRD-PARTY-NOTICES"]
# Each Rust target, with Node's names for its system and its processor.
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
    "x86_64-pc-windows-msvc": ("win32", "x64"),
}
COMPLETIONS = {
    "bash": "fsgate.bash",
    "fish": "fsgate.fish",
    "powershell": "fsgate.ps1",
    "zsh": "_fsgate",
}


@dataclass
class Build:
    binary: Path
    target: str
    # The version, description and licence.
    about: dict[str, str]
    work: Path

    def folder_with(self, name: str, *files: Path) -> Path:
        folder = self.work / name
        folder.mkdir(parents=True)
        for file in [*files, *LICENCES]:
            shutil.copy(file, folder)
        return folder


def output_of(*words: str | Path) -> bytes:
    return subprocess.check_output(words, cwd=PROJECT)


def write_json(file: Path, value: dict[str, Any]) -> None:
    file.write_text(json.dumps(value, indent=2) + "\n")


def install_maturin() -> Path:
    folder = PROJECT / "target/tools/packaging"
    pins, installed = TEMPLATES / "requirements.txt", folder / "installed"
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not installed.exists() or installed.read_bytes() != pins.read_bytes():
        venv.create(folder, clear=True, with_pip=True)
        output_of(programs / "python", "-m", "pip", "install", "--quiet", "--requirement", pins)
        shutil.copy(pins, installed)
    return programs


def build_wheel(target: str) -> Path:
    programs = install_maturin()
    words = [str(programs / "maturin"), "build", "--release", "--locked", "--out", str(OUT)]
    # maturin then also checks that the program needs nothing newer than glibc 2.17.
    words += ["--zig", "--compatibility", "manylinux2014"] if "linux" in target else []
    variables = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        # Spares aws-lc-sys an assembler on Windows.
        "AWS_LC_SYS_PREBUILT_NASM": "1",
    }
    subprocess.run(words, cwd=PROJECT, env=os.environ | variables, check=True)
    [wheel] = OUT.glob("*.whl")
    return wheel


def unpack_binary(wheel: Path) -> Path:
    """The other packages hold the very same bytes."""
    binary = OUT / "bin" / PROGRAM
    binary.parent.mkdir()
    with zipfile.ZipFile(wheel) as archive:
        [name] = (name for name in archive.namelist() if name.endswith(f"/scripts/{PROGRAM}"))
        binary.write_bytes(archive.read(name))
    binary.chmod(0o755)
    return binary


def pack(folder: Path, inside: str, name: str) -> None:
    """`name` ends in .tgz or .tar.gz, or else is that of a zip file."""
    kind = "gztar" if name.endswith("gz") else "zip"
    made = shutil.make_archive(f"{folder}-packed", kind, folder, inside)
    shutil.move(made, OUT / name)


def pack_for_npm(build: Build) -> None:
    version = build.about["version"]
    system, processor = PLATFORMS[build.target]
    own_name = f"fsgate-{system}-{processor}"
    own = build.folder_with(f"{own_name}/package", build.binary)
    only_for = {"os": [system], "cpu": [processor]}
    only_for |= {"libc": ["glibc"]} if system == "linux" else {}
    write_json(own / "package.json", {"name": own_name, **build.about, **only_for})

    launcher = build.folder_with(
        "fsgate/package", TEMPLATES / "launcher.cjs", PROJECT / "README.md"
    )
    platforms = {f"fsgate-{'-'.join(names)}": version for names in PLATFORMS.values()}
    runs = {"bin": {"fsgate": "launcher.cjs"}, "optionalDependencies": platforms}
    write_json(launcher / "package.json", {"name": "fsgate", **build.about, **runs})
    for folder in [own.parent, launcher.parent]:
        pack(folder, "package", f"{folder.name}-{version}.tgz")


def pack_bundle(build: Build) -> None:
    system, processor = PLATFORMS[build.target]
    folder = build.folder_with("bundle", build.binary)
    manifest = json.loads((TEMPLATES / "manifest.json").read_text()) | build.about
    manifest["compatibility"] = {"platforms": [system]}
    manifest["server"]["entry_point"] = PROGRAM
    launch = manifest["server"]["mcp_config"]
    launch["command"] = f"${{__dirname}}/{PROGRAM}"
    # Only Linux can confine commands.
    launch["args"][:0] = ["--tools", "fs,exec" if system == "linux" else "fs"]
    write_json(folder / "manifest.json", manifest)
    pack(folder, ".", f"fsgate-{build.about['version']}-{system}-{processor}.mcpb")


def pack_archive(build: Build) -> None:
    name = f"fsgate-v{build.about['version']}-{build.target}"
    folder = build.folder_with(f"archive/{name}", build.binary, PROJECT / "README.md")
    (folder / "fsgate.1").write_bytes(output_of(build.binary, "generate", "man"))
    (folder / "completions").mkdir()
    for shell, file in COMPLETIONS.items():
        (folder / "completions" / file).write_bytes(output_of(build.binary, "generate", shell))
    pack(folder.parent, name, name + (".zip" if os.name == "nt" else ".tar.gz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tag", help="fail unless this tag, such as v0.1.0, names the version")
    tag = parser.parse_args().tag
    target = output_of("rustc", "--print", "host-tuple").decode().strip()
    if target not in PLATFORMS:
        sys.exit(f"There are no packages for {target}. Run `cargo install --locked --path .`.")
    metadata = json.loads(output_of("cargo", "metadata", "--no-deps", "--format-version=1"))
    about = {key: metadata["packages"][0][key] for key in ["version", "description", "license"]}
    if tag not in (None, f"v{about['version']}"):
        sys.exit(f"The tag is {tag}, but Cargo.toml has {about['version']}. Set the version there.")

    shutil.rmtree(OUT, ignore_errors=True)
    # What is packed must be readable by whoever installs it.
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as work:
        build = Build(unpack_binary(build_wheel(target)), target, about, Path(work))
        pack_for_npm(build)
        pack_bundle(build)
        pack_archive(build)
    for package in sorted(OUT.glob("fsgate-*")):
        print(package.relative_to(PROJECT))


if __name__ == "__main__":
    main()
