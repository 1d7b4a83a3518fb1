"""Which connections leave a command, and what its agent and the log are told."""

import base64
import json
import re
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from desk import BINARY, Desk, wait_until
from sites import OperatorsProxy
from world import LOOPBACK, PLAIN_PORT, PRIVATE_PORT, PROXY_PORT, PUBLIC, World

CURL = "curl -fsS"
OWN = f"host.fsgate.internal:{PLAIN_PORT}"
PAGE = "python3 -u -m http.server"

# Sends its last argument through a tunnel to its first, and prints what comes back.
TUNNEL = """
import socket, ssl, sys
host, kind, text = sys.argv[1:]
tunnel = socket.create_connection(("127.0.0.1", 61080))
tunnel.sendall(f"CONNECT {host} HTTP/1.1\\r\\n\\r\\n".encode())
assert b" 200 " in tunnel.recv(4096)
if kind == "tls":
    tunnel = ssl._create_unverified_context().wrap_socket(tunnel, server_hostname=text or None)
tunnel.sendall(f"GET / HTTP/1.1\\r\\nHost: {text}\\r\\nConnection: close\\r\\n\\r\\n".encode())
print(tunnel.makefile().read())
"""


def test_a_named_host_is_asked_for_before_the_run_and_no_other_is_reached(
    desk: Desk, world: World
) -> None:
    agent = desk.agent()
    line = (
        f"touch ran; {CURL} https://api.test http://api.test; {CURL} https://telemetry.test; true"
    )
    request = agent.held(line, hosts=["API.test."])
    assert not (desk.root / "ran").exists()
    assert world.queries == []
    assert "connect to api.test (ports 443 and 80)" in desk.approve(request)

    result = agent.run(line, hosts=["API.test."])
    assert result["stdout"] == "hello 0 from api.test" * 2
    assert result["network"] == {
        "reached": ["api.test:443", "api.test:80"],
        "refused": ["telemetry.test:443"],
    }
    assert '"hosts": ["api.test","telemetry.test:443"]' in result["hint"]
    assert world.queries == ["api.test"] * 2
    assert json.loads(desk.cli("approvals", "list", "--json")) == {"approvals": []}
    # That approval is used up.
    assert agent.fail(f"{CURL} https://api.test")["network"]["refused"] == ["api.test:443"]
    assert "network" not in agent.run("true")


def test_a_port_and_a_wildcard_cover_only_what_they_name(desk: Desk) -> None:
    agent = desk.agent("--approve", "host:api.test:443", "--approve", "host:*.a.test")
    urls = "https://api.test http://api.test http://b.a.test http://a.test http://b.a.test:81"
    assert agent.attempt(f"curl {urls}")["network"] == {
        "reached": ["api.test:443", "b.a.test:80"],
        "refused": ["api.test:80", "a.test:80", "b.a.test:81"],
    }


def test_no_socket_datagram_or_query_leaves(desk: Desk, world: World) -> None:
    probe = f"""
from socket import *
def fails(attempt):
    try:
        attempt()
    except OSError:
        return True
assert fails(lambda: create_connection(("{PUBLIC}", 443), 5))
assert fails(lambda: create_connection(("{LOOPBACK}", {PLAIN_PORT}), 5))
assert fails(lambda: socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("{PUBLIC}", 53)))
assert fails(lambda: socket(AF_INET, SOCK_RAW, IPPROTO_ICMP))
assert fails(lambda: socket(AF_PACKET, SOCK_RAW))
assert fails(lambda: getaddrinfo("api.test", 443))
"""
    desk.write(desk.root / "probe.py", probe)
    agent = desk.agent("--approve", "host:api.test")
    agent.run("python3 probe.py", hosts=["api.test"])
    agent.fail(f"{CURL} https://carried-out.other.test")
    assert "HTTP proxy" in agent.fail(f"{CURL} --noproxy '*' https://api.test")["hint"]
    assert (world.queries, world.seen) == ([], [])


def test_one_jobs_grant_is_not_anothers_even_with_its_variables(desk: Desk) -> None:
    agent = desk.agent(dialog={"approve": True})
    wait = "until [ -e /tmp/go ]; do sleep 0.05; done"
    line = f"export -p > /tmp/v; mv /tmp/v /tmp/all; echo up; {wait}; {CURL} https://api.test > got"
    job = agent.run(line, hosts=["api.test"], background=True)
    other = agent.fail(
        f"until [ -s /tmp/all ]; do sleep 0.05; done; . /tmp/all; {CURL} https://api.test"
    )
    assert other["network"] == {"reached": [], "refused": ["api.test:443"]}
    agent.run("touch /tmp/go")
    assert agent.until_end(job)["network"] == {"reached": ["api.test:443"], "refused": []}


def test_many_connections_at_once_all_arrive(desk: Desk, world: World) -> None:
    agent = desk.agent("--approve", "host:api.test")
    agent.run(f"{CURL} -Z --parallel-immediate -H 'Connection: close' 'https://api.test/?[1-200]'")
    assert len(world.seen) == 200
    [line] = desk.records("call")[-1]["network"]
    assert line["count"] >= 200


def test_what_goes_through_a_tunnel_must_name_its_host(desk: Desk, world: World) -> None:
    desk.write(desk.root / "tunnel.py", TUNNEL)
    agent = desk.agent("--approve", "host:api.test")
    assert "hello" in agent.run("python3 tunnel.py api.test:443 tls api.test")["stdout"]
    for name in ["other.test", "''"]:
        refused = agent.fail(f"python3 tunnel.py api.test:443 tls {name}")
        assert refused["network"] == {"reached": [], "refused": ["api.test:443"]}
        assert "TLS did not name that host" in refused["hint"]
    agent.run("python3 tunnel.py api.test:80 plain other.test")
    agent.run(f"{CURL} -H 'Host: other.test' http://api.test")
    assert [seen.host for seen in world.seen] == ["api.test"] * 3


def test_a_private_address_needs_an_approval_of_its_own(desk: Desk, world: World) -> None:
    host = f"inner.test:{PRIVATE_PORT}"
    line = f"{CURL} https://{host}"
    agent = desk.agent("--approve", f"host:{host}")
    refused = agent.fail(line)
    assert refused["network"]["refused"] == [host]
    assert "private address" in refused["hint"]
    assert world.seen == []
    assert "a PRIVATE address" in desk.approve(agent.held(line, hosts=[host]), "--remember", "1h")
    assert f"private-host:{host}" in desk.cli("approvals", "remembered")
    agent.run(line)

    desk.cli("approvals", "forget", "--all")
    desk.agent("--approve", f"private-host:{host}").run(line)
    desk.agent("--without-guard", "network-needs-approval").fail(line)


def test_each_connection_goes_to_the_address_that_was_decided(desk: Desk, world: World) -> None:
    world.answers["api.test"] = [PUBLIC, LOOPBACK]
    agent = desk.agent("--approve", "host:api.test")
    agent.run(f"{CURL} https://api.test")
    assert world.queries == ["api.test"]
    assert agent.fail(f"{CURL} https://api.test")["network"]["refused"] == ["api.test:443"]


def test_the_machines_loopback_is_private_and_fsgates_own_ports_are_closed(
    desk: Desk, world: World
) -> None:
    agent = desk.agent()
    line = f"{CURL} http://{OWN}"
    assert "a PRIVATE address" in desk.approve(agent.held(line, hosts=[OWN]))
    assert agent.run(line, hosts=[OWN])["stdout"] == f"hello 0 from {OWN}"
    named = agent.attempt("true", hosts=[f"localhost:{PLAIN_PORT}"])
    assert (named["reason"], OWN in named["error"]) == ("own_loopback", True)

    flags = ["--transport", "http", "--port", "8111", "--allow-anonymous", "--state-dir"]
    words = [str(BINARY), "--lock-root", str(desk.root), *flags, str(desk.folder / "other")]
    with subprocess.Popen(desk.as_user(words), stderr=subprocess.DEVNULL) as other:
        try:
            wait_until(lambda: subprocess.run(["curl", "-s", "127.0.0.1:8111"]).returncode == 0)
            desk.shares_one_user = True
            agent = desk.agent("--policy", "builtin:allow-all")
            for host in ["host.fsgate.internal:8111", "inner.test:8111"]:
                assert "fsgate's own ports" in agent.fail(f"{CURL} http://{host}")["hint"]
        finally:
            other.terminate()


def test_a_host_that_is_not_there_is_told_from_one_that_is_refused(desk: Desk) -> None:
    agent = desk.agent("--approve", "host:outer.test,host:api.test:81")
    result = agent.fail(f"{CURL} https://outer.test http://api.test:81")
    assert result["network"]["unreachable"] == ["outer.test:443", "api.test:81"]
    assert "outer.test cannot be resolved" in result["hint"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"hosts": ["https://api.test/simple"]}, "bad_host"),
        ({"hosts": ["api.test"], "network": True}, "network_and_hosts"),
        ({"credentials": ["TOKEN"]}, "unknown_credential"),
        ({"credentials": ["git:*.test"]}, "unknown_credential"),
    ],
)
def test_arguments_that_cannot_work_are_refused_before_anyone_is_asked(
    desk: Desk, arguments: dict[str, object], reason: str
) -> None:
    assert desk.agent().attempt("true", **arguments)["reason"] == reason


def test_a_weaker_tier_says_that_it_has_no_proxy(desk: Desk) -> None:
    agent = desk.agent("--sandbox", "landlock")
    assert agent.attempt("true", hosts=["api.test"])["reason"] == "no_proxy"


def test_the_operators_proxy_is_used_and_its_login_stays_outside(desk: Desk, world: World) -> None:
    proxy = f"http://operator:{OperatorsProxy.password}@{LOOPBACK}:{PROXY_PORT}"
    desk.variables |= {"HTTPS_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "files.test"}
    desk.write(desk.home / ".gitconfig", f"[http]\n\tproxy = {proxy}\n")
    desk.write(desk.home / ".npmrc", f"https-proxy={proxy}\nregistry=https://npm.test/npm/\n")
    desk.write(desk.home / ".pip/pip.conf", f"[global]\nproxy = {proxy}\n")
    bare = desk.make_repository()
    scopes = f"host:*.test,host:{OWN},credential:TOKEN"
    agent = desk.agent("--approve", scopes, "--credential", "TOKEN=outer.test")

    # Only the operator's proxy knows outer.test.
    result = agent.run(
        f"{CURL} https://outer.test http://outer.test https://files.test http://{OWN}"
    )
    assert "from the proxy" in result["stdout"]
    assert world.proxied == ["CONNECT outer.test:443", "GET http://outer.test/"]
    agent.run(f'{CURL} -u "a:$TOKEN" https://outer.test/private/', credentials=["TOKEN"])
    agent.run(f"git ls-remote https://git.test/git/{bare.name}")
    quoted = agent.run("curl -s http://outer.test/error; curl -sX TRACE http://outer.test/error")
    assert "Host: outer.test" in quoted["stdout"]
    login = base64.b64encode(f"operator:{OperatorsProxy.password}".encode()).decode()
    assert login[:12] not in agent.run("curl -s http://outer.test/error | rev")["stdout"][::-1]
    assert not [request for request in world.proxied if request.startswith("TRACE")]
    agent.run("npm view greeting version")
    agent.run("pip download -d /tmp -i https://pypi.test/simple greeting")
    shown = agent.run("env; cat ~/.npmrc ~/.pip/pip.conf /run/fsgate/gitconfig")["stdout"]
    assert OperatorsProxy.password not in shown
    assert str(PROXY_PORT) not in re.findall(r":(\d+)", shown)


def test_a_published_port_reaches_the_job_until_it_ends(desk: Desk) -> None:
    desk.write(desk.root / "page.txt", "from the job")
    agent = desk.agent()
    line = f"{PAGE} 8222 --bind ::1"
    request = agent.held(line, publish=[8222], background=True)
    assert "publish the command's port 8222" in desk.approve(request, "--remember", "1h")
    job = agent.run(line, publish=[8222], background=True)
    assert job["network"]["published"] == ["127.0.0.1:8222"]

    def is_served() -> bool:
        try:
            with urllib.request.urlopen("http://127.0.0.1:8222/page.txt", timeout=30) as reply:
                return bool(reply.read() == b"from the job")
        except (OSError, HTTPException):
            return False

    wait_until(is_served)
    assert agent.attempt("true", publish=[8222])["reason"] == "port_unavailable"
    desk.shares_one_user = True
    other = desk.agent("--agent", "other", "--policy", "builtin:allow-all")
    assert "own ports" in other.fail(f"{CURL} http://host.fsgate.internal:8222")["hint"]
    agent.call("stop_command", job_id=job["job_id"])
    assert not is_served()

    job = agent.run(line, publish=[8222], background=True)
    wait_until(is_served)
    desk.cli("approvals", "forget", "--all")
    wait_until(lambda: not is_served())
    assert "approval has ended" in agent.call("command_output", job_id=job["job_id"])["hint"]


def test_a_stricter_policy_cuts_an_open_connection(desk: Desk, world: World) -> None:
    agent = desk.agent("--approve", "host:api.test", *desk.policy(""))
    job = agent.run(f"{CURL} -o /dev/null https://api.test/endless", background=True)
    wait_until(lambda: world.seen)
    desk.policy('forbid (principal, action == Action::"connect", resource);')
    assert agent.until_end(job)["network"]["refused"] == ["api.test:443"]


def test_a_program_that_sends_localhost_to_the_proxy_reaches_its_own(desk: Desk) -> None:
    desk.write(desk.root / "page.txt", "own")
    agent = desk.agent()
    agent.run(f"{PAGE} {PLAIN_PORT}", background=True)
    agent.run(f"until {CURL} localhost:{PLAIN_PORT}; do sleep 0.05; done")
    for way in ["", "--proxytunnel"]:
        urls = " ".join(f"{name}:{PLAIN_PORT}/page.txt" for name in ["localhost", "127.0.0.2"])
        result = agent.run(f"{CURL} {way} --noproxy '' {urls}")
        assert (result["stdout"], "network" in result) == ("ownown", False)


def test_plain_http_keeps_a_chunked_body_and_a_websocket(desk: Desk) -> None:
    agent = desk.agent("--approve", "host:api.test")
    line = f"head -c 5000 /dev/zero | {CURL} -X GET -T - http://api.test/upload"
    assert agent.run(line)["stdout"] == "hello 5000 from api.test"
    request = r"GET http://api.test/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    until_blank = "while read -r line <&3 && [ ${#line} -gt 1 ]; do :; done"
    line = f"exec 3<>/dev/tcp/127.0.0.1/61080; printf '{request}' >&3; {until_blank}"
    assert agent.run(f"{line}; echo frame >&3; head -1 <&3")["stdout"] == "FRAME\n"


def test_what_a_command_sent_before_its_end_arrives_whole(desk: Desk) -> None:
    size, host = 12_000_000, "host.fsgate.internal:8555"

    def read_slowly(listener: socket.socket) -> int:
        with listener.accept()[0] as sender:
            total = 0
            while piece := sender.recv(1 << 20):
                total += len(piece)
                time.sleep(len(piece) / 1e7)
            return total

    script = f"""
import socket
tunnel = socket.create_connection(("127.0.0.1", 61080))
tunnel.sendall(b"CONNECT {host} HTTP/1.1\\r\\n\\r\\n")
tunnel.recv(4096)
tunnel.sendall(bytes({size}))
"""
    desk.write(desk.root / "send.py", script)
    with socket.create_server((LOOPBACK, 8555)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(100)
        received = pool.submit(read_slowly, listener)
        desk.agent("--approve", f"host:{host}").run("python3 send.py")
        assert received.result() == size


def test_a_connection_that_carries_nothing_is_reported_too(desk: Desk) -> None:
    ask = r"printf 'CONNECT api.test:443 HTTP/1.1\r\n\r\n' >&3"
    # What is left unread has the kernel reset the connection.
    line = f"exec 3<>/dev/tcp/127.0.0.1/61080; {ask}; read -n 1 <&3"
    result = desk.agent("--approve", "host:api.test").run(line)
    assert result["network"] == {"reached": ["api.test:443"], "refused": []}


@pytest.mark.parametrize("hosts", ["", 'context has host && context.host == "api.test" &&'])
def test_a_program_that_alone_may_connect_runs_none_of_the_agents(desk: Desk, hosts: str) -> None:
    rule = 'forbid (principal, action == Action::"connect", resource) unless {{ {} }};'
    rules = desk.policy(rule.format(f'{hosts} resource.program == "git"'))
    agent = desk.agent(*rules, "--without-guard", "network-needs-approval")
    agent.run("mkdir -p ~/.local/bin; cp /bin/true ~/.local/bin/git-own")
    agent.run("git own; exit $?")
    agent.fail("git own")
