"""A package named greeting, in an index of each kind. The sites fill in <prefix> and <login>."""

import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path


def archive(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        files.writestr("greeting.py", "print('hello from the wheel')\n")
        about = "greeting-1.0.dist-info"
        files.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        files.writestr(
            f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        files.writestr(f"{about}/RECORD", "")
    return packed.getvalue()


def publish_packages(folder: Path) -> None:
    wheel_name = "greeting-1.0-py3-none-any.whl"
    about = {"name": "greeting", "version": "1.0.0"}
    tarball = archive(
        {
            "package/package.json": json.dumps(about),
            "package/index.js": "console.log('hello from npm');\n",
        }
    )
    version = about | {"dist": {"tarball": "https://npm.test<prefix>/npm/greeting.tgz"}}
    crate = archive(
        {
            "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
            "greeting-1.0.0/src/main.rs": 'fn main() { println!("hello from the crate"); }\n',
        }
    )
    checksum = hashlib.sha256(crate).hexdigest()
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    files: dict[str, str | bytes] = {
        "simple/greeting/index.html": f'<a href="https://files.test/{wheel_name}">{wheel_name}</a>',
        wheel_name: wheel(),
        "npm/greeting": json.dumps(
            {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        ),
        "npm/greeting.tgz": tarball,
        "cargo/config.json": json.dumps(
            {"dl": "https://crates.test/cargo/files", "auth-required": "<login>"}
        ),
        "cargo/gr/ee/greeting": json.dumps(entry),
        "cargo/files/greeting/1.0.0/download": crate,
        "maven/test/greeting/1/greeting-1.pom": "<project><modelVersion>4.0.0</modelVersion>"
        "<groupId>test</groupId><artifactId>greeting</artifactId><version>1</version>"
        "<packaging>pom</packaging></project>",
    }
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
