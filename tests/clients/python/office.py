"""A gateway with its console, the agents that call it, and the browsers that watch them."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent
from playwright.sync_api import Browser, ConsoleMessage, Page, expect

from gateway import BINARY, PATIENCE_SECONDS, Json


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def info_of(result: CallToolResult) -> Json:
    [content] = result.content
    assert isinstance(content, TextContent)
    body = json.loads(content.text)
    # Only the fs set has an envelope.
    info: Json = body["res"]["info"] if "res" in body else body
    return info


@dataclass
class Agent:
    portal: BlockingPortal
    client: Client

    def begin(self, tool: str, **args: object) -> Future[CallToolResult]:
        return self.portal.start_task_soon(self.client.call_tool, tool, args)

    def ok(self, tool: str, **args: object) -> Json:
        result = self.begin(tool, **args).result()
        assert not result.is_error, result
        return info_of(result)

    def refused(self, tool: str, **args: object) -> Json:
        result = self.begin(tool, **args).result()
        assert result.is_error, result
        return info_of(result)


class Office:
    def __init__(self, folder: Path, browser: Browser, stack: ExitStack) -> None:
        self.folder = folder
        self.root = folder / "project"
        self.url = ""
        self.env = {
            "PATH": f"{BINARY.parent}:{os.defpath}",
            "HOME": str(folder / "home"),
            "FSGATE_STATE_DIR": str(folder / "state"),
        }
        (folder / "home").mkdir()
        # What a page must never do: throw, open a dialog, or break its content security policy.
        self.mishaps: list[str] = []
        self._browser = browser
        self._stack = stack
        self._portal = stack.enter_context(start_blocking_portal())

    def fsgate(self, *args: str) -> str:
        return subprocess.check_output([BINARY, *args], env=self.env, text=True).strip()

    def start(self, words: list[str], pattern: str) -> tuple[subprocess.Popen[bytes], str]:
        """Starts a server, and returns it with the address that it prints."""
        log = self.folder / f"server-{time.monotonic_ns()}.log"
        with log.open("wb") as out:
            process = subprocess.Popen(words, stdout=out, stderr=out, env=self.env, cwd=self.folder)
        self._stack.callback(lambda: print(log.read_text()))
        self._stack.callback(process.wait, PATIENCE_SECONDS)
        self._stack.callback(process.terminate)
        eventually(lambda: re.search(pattern, log.read_text()) or process.poll() is not None)
        [address] = re.findall(pattern, log.read_text())
        return process, address

    def serve(self, *flags: str) -> None:
        self.root.mkdir(exist_ok=True)
        self.fsgate("token", "create", "idle")
        words = [str(BINARY), "--lock-root", "project", "--transport", "http", "--port", "0"]
        words += ["--console", "--tools", "fs,exec", *flags]
        _, self.url = self.start(words, r"the console is at (\S+)/console/\n")

    def local_console(self) -> str:
        return self.start([str(BINARY), "console"], r"(http://\S+)\n")[1]

    def token(self, name: str, *flags: str) -> str:
        return self.once_known(self.fsgate("token", "create", *flags, "--", name))

    def once_known(self, token: str) -> str:
        """A running server takes a moment to learn of a new token."""
        address, headers = f"{self.url}/console/pages/inbox", {"Authorization": f"Bearer {token}"}
        eventually(lambda: not self.url or httpx2.get(address, headers=headers).status_code != 401)
        return token

    @asynccontextmanager
    async def _client(self, token: str) -> AsyncIterator[Client]:
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=PATIENCE_SECONDS) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            async with Client(transport, read_timeout_seconds=PATIENCE_SECONDS) as client:
                yield client

    def connect(self, client: Client) -> Agent:
        connection = self._portal.wrap_async_context_manager(client)
        return Agent(self._portal, self._stack.enter_context(connection))

    def agent_with(self, token: str) -> Agent:
        connection = self._portal.wrap_async_context_manager(self._client(token))
        return Agent(self._portal, self._stack.enter_context(connection))

    def agent(self, name: str = "builder") -> Agent:
        return self.agent_with(self.token(name))

    def open(self, address: str) -> Page:
        """A page in a browser of its own."""

        def note(message: ConsoleMessage) -> None:
            if "Content Security Policy" in message.text:
                self.mishaps.append(message.text)

        page = self._stack.enter_context(self._browser.new_context()).new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("console", note)
        page.on("pageerror", lambda error: self.mishaps.append(str(error)))
        page.on("dialog", lambda dialog: self.mishaps.append(dialog.message))
        page.goto(address)
        return page

    def sign_in(self, token: str, route: str = "") -> Page:
        page = self.open(f"{self.url}/console/{route}")
        page.get_by_label("Approver's token").fill(token)
        page.keyboard.press("Enter")
        return page

    def approver(self, name: str = "on-call", route: str = "") -> Page:
        page = self.sign_in(self.token(name, "--approver"), route)
        expect(page.locator("#name")).to_contain_text(name)
        return page

    def records(self, kind: str) -> list[Json]:
        lines = self.fsgate("audit", "show", "--json", "--kind", kind).splitlines()
        return [json.loads(line) for line in lines]


def go(page: Page, name: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def press(page: Page, button: str) -> None:
    page.get_by_role("button", name=button, exact=True).click()


def shows(page: Page, *texts: str) -> None:
    for text in texts:
        expect(page.locator("body")).to_contain_text(text, use_inner_text=True)
