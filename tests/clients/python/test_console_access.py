"""Who gets into the console, and who is turned away."""

import shlex
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from playwright.sync_api import expect

from gateway import BINARY
from office import Office, free_port, press, shows

BASHRC = {"file_path": ".bashrc", "text": "alias a=b\n"}
PAGES = ["inbox", "activity", "call/0", "undo", "agents", "policy"]
ACTIONS = ["answer", "undo", "freeze", "thaw", "forget"]


def statuses(base: str, headers: dict[str, str]) -> set[int]:
    """Of every page and action."""
    with httpx2.Client(base_url=f"{base}/console/", headers=headers, timeout=60) as http:
        replies = [http.get(f"pages/{name}") for name in PAGES]
        replies += [http.post(f"actions/{name}", json={"all": "1"}) for name in ACTIONS]
    return {reply.status_code for reply in replies}


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def test_a_stranger_and_an_agent_are_turned_away(office: Office) -> None:
    office.serve("--allow-anonymous")
    token = office.token("builder")
    request = office.agent_with(token).refused("fs_write_text", **BASHRC)["approval_id"]
    # This is the link that a webhook holds.
    stranger = office.open(f"{office.url}/console/#/inbox/{request}")
    shows(stranger, "Sign in")
    assert "builder" not in stranger.content()
    page = office.sign_in(token)
    shows(page, "That token is not an approver")
    assert "builder" not in page.content()
    assert statuses(office.url, {}) == {401}
    assert statuses(office.url, bearer(token)) == {403}
    assert {"agent_token"} <= {record["reason"] for record in office.records("rejected")}


def test_only_the_bearer_header_of_the_own_page_counts(office: Office) -> None:
    office.serve("--origin", "http://app.test")
    token = office.token("on-call", "--approver")
    page = office.sign_in(token)
    shows(page, "Nothing waits for you")
    assert page.context.cookies() == []
    assert statuses(office.url, {"Cookie": f"fsgate-console-token={token}"}) == {401}
    for header in ({"Origin": "http://app.test"}, {"Origin": "null"}, {"Host": "rebound.test"}):
        assert statuses(office.url, bearer(token) | header) == {403}
    office.fsgate("token", "revoke", "on-call")
    shows(page, "Sign in")


def test_nobody_approves_their_own_request(office: Office) -> None:
    office.serve()
    # The name of an agent on stdio is the operator's choice, so it can be an approver's.
    args = ["--lock-root", str(office.root), "--agent", "on-call"]
    server = StdioServerParameters(command=str(BINARY), args=args, env=office.env)
    agent = office.connect(Client(server))
    request = agent.refused("fs_write_text", **BASHRC)["approval_id"]
    token = office.token("on-call", "--approver")
    page = office.sign_in(token)
    shows(page, "This request is your own")
    expect(page.get_by_role("button", name="Approve once")).to_have_count(0)
    body = {"id": request, "answer": "approve"}
    reply = httpx2.post(f"{office.url}/console/actions/answer", headers=bearer(token), json=body)
    assert (reply.status_code, "your own" in reply.text) == (409, True)
    agent.refused("fs_write_text", **BASHRC)
    other = office.approver("second")
    press(other, "Approve once")
    shows(other, "Approved.")
    agent.ok("fs_write_text", **BASHRC)


def test_the_link_logs_in_once(office: Office) -> None:
    link = office.local_console()
    base = link.split("/console/")[0]
    shows(office.open(f"{base}/console/#login={'0' * 64}"), "Open the console's link")
    page = office.open(link)
    shows(page, "Nothing waits for you")
    assert "login" not in page.url
    page.reload()
    shows(page, "Nothing waits for you")
    shows(office.open(link), "Open the console's link")
    assert statuses(base, {}) == statuses(base, bearer(link.split("=")[1])) == {401}


@pytest.mark.parametrize("is_local", [True, False])
def test_a_foreign_page_can_do_nothing(office: Office, is_local: bool) -> None:
    office.serve()
    page = office.open(office.local_console()) if is_local else office.approver()
    shows(page, "Nothing waits for you")
    console = page.url.split("#")[0]
    token = page.evaluate("Object.values({...localStorage, ...sessionStorage})[0]")
    # An agent's dev server, open in the same browser.
    port = str(free_port())
    words = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", port]
    _, address = office.start(words, r"\((http://\S+)\)")
    foreign = page.context.new_page()
    foreign.goto(address)
    attempts = """async ([base, token]) => {
        const post = { method: 'POST', body: '{"all": "1"}', credentials: 'include' };
        const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
        const frame = Object.assign(document.createElement('iframe'), { src: base });
        await new Promise((done) => document.body.append(Object.assign(frame, { onload: done })));
        const tried = await Promise.allSettled([
            fetch(`${base}actions/freeze`, { ...post, headers }),
            fetch(`${base}pages/inbox`, { headers }),
        ]);
        await fetch(`${base}actions/freeze`, { ...post, mode: 'no-cors' }).catch(() => {});
        return [localStorage.length, ...tried.map((one) => one.status)];
    }"""
    assert foreign.evaluate(attempts, [console, token]) == [0, "rejected", "rejected"]
    assert foreign.frames[1].url.startswith("chrome-error:")
    assert "FROZEN" not in office.fsgate("ps")
    rebound = foreign.goto(console.replace("127.0.0.1", "rebound.test"))
    assert rebound
    assert rebound.status == 403


def test_a_command_with_the_hosts_network_cannot_use_it(office: Office) -> None:
    office.serve()
    link = office.local_console()
    page, agent = office.open(link), office.agent()
    consoles = [f"{office.url}/console/", link.split("#")[0]]
    post = "curl -s -o /dev/null -w '%{http_code} ' --json '{\"all\": \"1\"}'"
    lines = [f"{post} {shlex.quote(base)}actions/freeze" for base in consoles]
    call = {"command": "; ".join(lines), "network": True}
    agent.refused("execute_command", **call)
    press(page, "Approve once")
    shows(page, "Approved.")
    assert agent.ok("execute_command", **call)["stdout"] == "401 401 "
