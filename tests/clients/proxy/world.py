"""A small internet on the loopback of a new network namespace: a resolver, sites and a proxy."""

import fcntl
import secrets
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packages import publish_packages
from sites import OperatorsProxy, Seen, Site, SiteServer

# It is reserved for documentation, and fsgate takes it for public.
PUBLIC = "203.0.113.10"
LOOPBACK = "127.0.0.1"
PRIVATE_PORT = 8443
PLAIN_PORT = 8080
PROXY_PORT = 3128
NAMES = ["pypi", "files", "npm", "crates", "maven", "git", "api", "other", "telemetry", "inner"]

GET_FLAGS, SET_FLAGS, SET_ADDRESS, UP = 0x8913, 0x8914, 0x8916, 1


@dataclass
class World:
    folder: Path
    token: str = field(default_factory=lambda: secrets.token_hex(7) + "/+" + secrets.token_hex(7))
    seen: list[Seen] = field(default_factory=list)
    """The requests that reached a site."""
    proxied: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    """The names whose IPv4 address was asked for."""
    answers: dict[str, list[str]] = field(default_factory=dict)
    """A name's next addresses, of which the last stays. Other names in .test are PUBLIC."""

    @property
    def authority(self) -> Path:
        return self.folder / "authority.crt"

    def reset(self) -> None:
        for log in (self.seen, self.proxied, self.queries):
            log.clear()
        self.answers = {"inner.test": [LOOPBACK], "outer.test": []}


class Resolver(socketserver.BaseRequestHandler):
    world: World

    def handle(self) -> None:
        query, sender = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, wants_v4 = ".".join(labels), query[at + 1 : at + 3] == b"\0\1"
        addresses = self.world.answers.get(name, [PUBLIC] if name.endswith(".test") else [])
        answer = b""
        if wants_v4:
            self.world.queries.append(name)
        if wants_v4 and addresses:
            address = addresses.pop(0) if len(addresses) > 1 else addresses[0]
            answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
        header = struct.pack("!HHHHH", 0x8180 if addresses else 0x8183, 1, bool(answer), 0, 0)
        sender.sendto(query[:2] + header + query[12 : at + 5] + answer, self.client_address)


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True, capture_output=True)


def take_over_the_network(folder: Path) -> None:
    with socket.socket() as handle:
        flags = fcntl.ioctl(handle, GET_FLAGS, struct.pack("16s24x", b"lo"))
        is_new = not struct.unpack("16xH22x", flags)[0] & UP
        assert is_new, "run this under `unshare --user --map-root-user --mount --net`"
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
        alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(PUBLIC))
        fcntl.ioctl(handle, SET_ADDRESS, alias)
    for name, text in [
        ("resolv.conf", f"nameserver {LOOPBACK}\nsearch .\n"),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    ]:
        (folder / name).write_text(text)
        run("mount", "--bind", folder / name, f"/etc/{name}")


def make_certificates(folder: Path) -> ssl.SSLContext:
    def make(name: str, *more: str | Path) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{folder}/{name}.key", "-out", f"{folder}/{name}.crt"]
        run("openssl", "req", "-x509", *key, *files, "-subj", f"/CN={name}", *more)

    make("authority", "-addext", "keyUsage=critical,keyCertSign")
    names = [*(f"{name}.test" for name in [*NAMES, "outer"]), "host.fsgate.internal"]
    make(
        "site",
        *("-CA", folder / "authority.crt", "-CAkey", folder / "authority.key"),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "site.crt", folder / "site.key")
    return context


@contextmanager
def open_world(folder: Path) -> Iterator[World]:
    take_over_the_network(folder)
    world = World(folder)
    Resolver.world = world
    tls = make_certificates(folder)
    publish_packages(folder / "www")
    Site.folder, Site.token, Site.seen = folder, world.token, world.seen
    OperatorsProxy.proxied, OperatorsProxy.target = world.proxied, PUBLIC
    servers = [
        socketserver.UDPServer((LOOPBACK, 53), Resolver),
        SiteServer((PUBLIC, 443), Site, tls),
        SiteServer((PUBLIC, 80), Site),
        SiteServer((LOOPBACK, PRIVATE_PORT), Site, tls),
        SiteServer((LOOPBACK, PLAIN_PORT), Site),
        SiteServer((LOOPBACK, PROXY_PORT), OperatorsProxy),
    ]
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
        yield world
