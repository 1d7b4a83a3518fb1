"""Times the console's pages on a log that a real server wrote, beside a server that is running."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from audit import make_project, write_log

MOST_MILLISECONDS = 300


def fetch(address: str, token: str, body: bytes | None = None) -> str:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(address, body, headers)) as reply:
        return str(reply.read().decode())


def time_pages(link: str, middle: str, runs: int) -> float:
    """Returns the slowest request's milliseconds."""
    base, code = link.split("#login=")
    token = json.loads(fetch(f"{base}login", "", json.dumps({"code": code}).encode()))["token"]
    old = f"activity?until={middle}"
    [call, *_] = re.findall(r'href="#/(call/[^"]+)"', fetch(f"{base}pages/{old}", token))
    pages = ["inbox", "activity", "activity?verdict=deny", "activity?agent=nobody", old, call]
    slowest = 0.0
    for page in [*pages, "undo?since=1d", "agents", "policy", "policy?subject=.env"]:
        times = []
        for _ in range(runs):
            started = time.perf_counter()
            assert "cannot be shown" not in fetch(f"{base}pages/{page}", token), page
            times.append(1000 * (time.perf_counter() - started))
        print(f"{page:24.24} median {statistics.median(times):6.1f} ms, most {max(times):6.1f} ms")
        slowest = max(slowest, *times)
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        root = make_project(work)
        fsgate = [str(args.binary.resolve()), "--log-level", "error"]
        fsgate += ["--state-dir", f"{work}/state", "--lock-root", str(root)]
        write_log(fsgate, args.records // 2)
        middle = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        write_log(fsgate, args.records // 2)
        pipe = subprocess.PIPE
        with (
            subprocess.Popen(fsgate, stdin=pipe),
            subprocess.Popen([*fsgate, "console"], stdout=pipe, text=True) as console,
        ):
            try:
                assert console.stdout
                slowest = time_pages(console.stdout.readline().strip(), middle, args.runs)
            finally:
                console.terminate()
    if slowest > MOST_MILLISECONDS:
        raise SystemExit(f"a page takes more than {MOST_MILLISECONDS} ms")


if __name__ == "__main__":
    main()
