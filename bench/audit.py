"""Times `audit verify` against `sha256sum` on a log that a real server wrote, and takes the peak
memory of verify, show, report and replay at a tenth of that log and at all of it."""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from figures import in_turns

FILES = 1000
MOST_RATIO = 3


def request(number: int, method: str, params: dict[str, object]) -> bytes:
    message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return json.dumps(message).encode() + b"\n"


def make_project(work: str) -> Path:
    root = Path(work, "project")
    (root / "src").mkdir(parents=True)
    for name in [".env", *(f"src/module_{number}.rs" for number in range(FILES))]:
        (root / name).write_text("text\n")
    return root


def write_log(words: list[str], calls: int) -> None:
    """One server's stream of reads, one in 50 of them denied."""
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe) as server:
        requests, replies = server.stdin, server.stdout
        assert requests
        assert replies
        info = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        requests.write(request(0, "initialize", dict(hello)))
        requests.flush()
        replies.readline()

        def send() -> None:
            for number in range(1, calls + 1):
                path = ".env" if number % 50 == 0 else f"src/module_{number % FILES}.rs"
                call = {"name": "fs_read_full_text", "arguments": {"file_path": path}}
                requests.write(request(number, "tools/call", dict(call)))
            requests.flush()

        threading.Thread(target=send, daemon=True).start()
        for _ in range(calls):
            assert replies.readline(), "the server stopped"
        requests.close()
        replies.read()


def run_quietly(words: list[str]) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def peak(words: list[str], exit_code: int) -> str:
    """Read from /proc while it runs, since getrusage would count this script's memory too."""
    started, kibibytes = time.perf_counter(), 0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    kibibytes = int(line.split()[1])
            time.sleep(0.002)
    assert process.returncode == exit_code, words
    return f"{kibibytes / 1024:6.1f} MiB {time.perf_counter() - started:7.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        root = make_project(work)
        for calls in (args.records // 10, args.records):
            state = Path(work, f"state-{calls}")
            fsgate = [str(args.binary.resolve()), "--log-level", "error"]
            fsgate += ["--state-dir", str(state), "--lock-root", str(root)]
            write_log(fsgate, calls)
            files = sorted((state / "audit").iterdir())
            verify = [*fsgate, "audit", "verify", "--strict"]
            records = json.loads(subprocess.check_output([*verify, "--json"]))["records"]
            assert records > calls
            megabytes = sum(file.stat().st_size for file in files) / 1e6
            print(f"{records:,} records, {megabytes:.0f} MB in {len(files)} segments")
            # Under allow-all the denied reads would change, so replay has something to list.
            for label, words, exit_code in [
                ("verify", ["audit", "verify"], 0),
                ("show", ["audit", "show"], 0),
                ("show --json", ["audit", "show", "--json"], 0),
                ("show --path", ["audit", "show", "--path", ".env"], 0),
                ("report", ["audit", "report", "--out", str(state / "report.html")], 0),
                ("replay", ["policy", "replay", "--policy", "builtin:allow-all"], 1),
            ]:
                print(f"  {label:12} {peak([*fsgate, *words], exit_code)}", flush=True)

        # In turns, so that a busy moment costs both alike.
        sha256sum = ["sha256sum", *map(str, files)]
        rivals = {"verify": lambda: run_quietly(verify), "sum": lambda: run_quietly(sha256sum)}
        ours, theirs = in_turns(rivals, args.runs).values()
    print(f"median of {args.runs} runs, page cache warm")
    print(f"verify {ours:.2f} s, sha256sum {theirs:.2f} s, ratio {ours / theirs:.2f}")
    if ours > MOST_RATIO * theirs:
        raise SystemExit(f"verify takes more than {MOST_RATIO} times as long as sha256sum")


if __name__ == "__main__":
    main()
