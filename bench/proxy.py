"""Times a large download through the proxy against a direct one. See docs/speed.md."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from socket import create_server

from client import server
from figures import in_turns, report

BYTES = 2 << 30
NAME = "host.fsgate.internal"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile on;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
        ssl_certificate site.crt; ssl_certificate_key site.key;
        location / {{ root .; }}
        location /gigabit/ {{ alias ./; limit_rate 125000000; }}
    }}
}}
"""


def free_port() -> int:
    with create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def site(work: Path) -> Iterator[dict[str, int]]:
    """nginx on the loopback, and its port for each scheme."""
    ports = {"http": free_port(), "https": free_port()}
    for name, size in [("large", BYTES), ("small", BYTES // 8)]:
        with (work / name).open("wb") as file:
            file.truncate(size)
    request = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={NAME} -keyout site.key -out site.crt"
        f" -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(request.split(), cwd=work, check=True, capture_output=True)
    (work / "nginx.conf").write_text(NGINX.format(plain=ports["http"], secure=ports["https"]))
    with subprocess.Popen(
        ["nginx", "-p", work, "-c", work / "nginx.conf", "-e", "stderr"]
    ) as nginx:
        try:
            time.sleep(0.5)
            yield ports
        finally:
            nginx.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as folder, site(work := Path(folder)) as ports:
        (work / "root").mkdir()
        hosts = [f"{NAME}:{port}" for port in ports.values()]
        approved = ",".join(["credential:TOKEN", *(f"host:{host}" for host in hosts)])
        (work / "token").write_text("made up for this benchmark")
        flags = ["--dir", str(work / "root"), "--state-dir", str(work / "state")]
        flags += ["--approve", approved, "--credential", f"TOKEN={','.join(hosts)}@{work}/token"]
        os.environ["SSL_CERT_FILE"] = str(work / "site.crt")
        with server(binary, flags) as call:

            def through_fsgate(line: str, credentials: list[str]) -> None:
                arguments = {"command": line, "timeout": 600, "credentials": credentials}
                result = call("execute_command", arguments)["structuredContent"]
                if result["returncode"] != 0:
                    raise RuntimeError(result)

            for title, scheme, path, credentials in [
                ("HTTPS", "https", "large", []),
                ("HTTP", "http", "large", []),
                ("HTTPS with a credential", "https", "large", ["TOKEN"]),
                ("HTTPS at 1 Gbit/s", "https", "gigabit/small", []),
                ("HTTPS with a credential at 1 Gbit/s", "https", "gigabit/small", ["TOKEN"]),
            ]:
                line = f"curl -fksS -o /dev/null {scheme}://{NAME}:{ports[scheme]}/{path}"
                direct = [*line.split(), "--noproxy", "*", "--connect-to", "::127.0.0.1:"]
                rivals: dict[str, Callable[[], object]] = {
                    "fsgate": partial(through_fsgate, line, credentials),
                    "direct": partial(subprocess.run, direct, check=True),
                }
                size = (work / Path(path).name).stat().st_size
                rates = {name: size / 1e6 / taken for name, taken in in_turns(rivals, 5).items()}
                report(f"Download by {title}", rates, "MB/s", least=0.8)


if __name__ == "__main__":
    main()
