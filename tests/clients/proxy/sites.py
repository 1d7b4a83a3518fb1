"""The servers of the tests' network. A path that begins with /private needs the token."""

import base64
import gzip
import json
import os
import select
import socket
import ssl
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit


@dataclass
class Seen:
    host: str
    method: str
    path: str
    login: str
    """The Authorization header, with Basic decoded."""


class SiteServer(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, address: tuple[str, int], handler: Any, tls: ssl.SSLContext | None = None):
        self.tls = tls
        super().__init__(address, handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # Many tests end a connection early on purpose.
        with suppress(OSError), self.tls.wrap_socket(request, True) if self.tls else request as own:
            super().finish_request(own, client_address)


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Site(Quiet):
    folder: ClassVar[Path]
    token: ClassVar[str]
    seen: ClassVar[list[Seen]]

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self) -> None:
        sent = self.headers["Authorization"] or ""
        login = base64.b64decode(sent[6:]).decode() if sent.startswith("Basic ") else sent
        url, body = urlsplit(self.path), self.read_body()
        self.seen.append(Seen(self.headers["Host"], self.command, url.path, login))
        path = url.path.removeprefix("/private")
        if path != url.path and not login.endswith(self.token):
            self.reply(401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        elif path.startswith("/git/"):
            self.git(path.removeprefix("/git"), url.query, body)
        elif path in ("/echo", "/gzip"):
            echo = json.dumps([sent, login, quote(login, safe="")]).encode()
            is_zipped = path == "/gzip" or "gzip" in (self.headers["Accept-Encoding"] or "")
            coding = {"Content-Encoding": "gzip"} if is_zipped else {}
            self.reply(200, gzip.compress(echo) if is_zipped else echo, {"X-Echo": sent} | coding)
        elif self.headers["Upgrade"] == "websocket":
            self.reply(101, headers={"Connection": "Upgrade", "Upgrade": "websocket"})
            self.wfile.write(self.rfile.readline().upper())
        elif path == "/redirect":
            self.reply(307, headers={"Location": url.query})
        elif path == "/endless":
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b"tick\n")
                time.sleep(0.05)
        else:
            self.file(path, url.path.removesuffix(path), body)

    do_GET = do_HEAD = do_POST = do_DELETE = answer

    def file(self, path: str, prefix: str, body: bytes) -> None:
        file = self.folder / "www" / (path + "index.html" * path.endswith("/")).lstrip("/")
        if path in ("/", "/upload"):
            self.reply(200, f"hello {len(body)} from {self.headers['Host']}".encode())
        elif file.is_file():
            kind = "text/html" if file.suffix == ".html" else "application/json"
            contents = file.read_bytes().replace(b"<prefix>", prefix.encode())
            contents = contents.replace(b'"<login>"', json.dumps(bool(prefix)).encode())
            self.reply(200, contents, {"Content-Type": kind})
        else:
            self.reply(404)

    def git(self, path: str, query: str, body: bytes) -> None:
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder / "git"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        )
        head, _, answer = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200")[:3]), answer, headers)


class OperatorsProxy(Quiet):
    """It wants a login, and takes every name for `target`."""

    proxied: ClassVar[list[str]]
    target: ClassVar[str]
    password = base64.b16encode(os.urandom(8)).decode()

    def is_admitted(self) -> bool:
        login = base64.b64encode(f"operator:{self.password}".encode()).decode()
        if self.headers["Proxy-Authorization"] != f"Basic {login}":
            self.reply(407)
            return False
        self.proxied.append(f"{self.command} {self.path}")
        return True

    def do_GET(self) -> None:
        if self.is_admitted():
            # As some proxies' error pages do, it quotes the request.
            is_error = self.path.endswith("/error")
            self.reply(*(503, bytes(self.headers)) if is_error else (200, b"from the proxy"))

    do_TRACE = do_GET

    def do_CONNECT(self) -> None:
        if not self.is_admitted():
            return
        self.close_connection = True
        with socket.create_connection((self.target, int(self.path.split(":")[1]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(1 << 16):
                ends[ready].sendall(data)
