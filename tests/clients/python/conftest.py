import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

if TYPE_CHECKING:
    from office import Office

# So that failed asserts outside the test files show their values too.
pytest.register_assert_rewrite("first_use", "gateway", "office", "scenario")


# Not for the session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=60_000)
    only_loopback = (
        "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[only_loopback]
        )


@pytest.fixture
def office(tmp_path: Path, browser: Browser) -> Iterator["Office"]:
    from office import Office

    with ExitStack() as stack:
        office = Office(tmp_path, browser, stack)
        yield office
        assert office.mishaps == []
