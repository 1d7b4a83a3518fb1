#!/usr/bin/env python3
"""Installs one package from conda-forge into a folder, for tools that apt lacks or has too old.

Usage: conda_install.py FOLDER SPEC [--no-deps]
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(folder: Path, spec: str, with_dependencies: bool) -> None:
    cache = folder.parent / "cache/conda"
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=cache),
        virtual_packages=VirtualPackage.detect(),
    )
    name = spec.partition("=")[0]
    wanted = [record for record in records if with_dependencies or record.name.normalized == name]
    try:
        await install(wanted, target_prefix=folder, cache_dir=cache, show_progress=False)
    except BaseException:
        # A half-filled folder would pass for an installed tool.
        shutil.rmtree(folder, ignore_errors=True)
        raise


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], "--no-deps" not in sys.argv[3:]))
    # rattler's threads can crash an interpreter that shuts down in the usual way.
    os._exit(0)
