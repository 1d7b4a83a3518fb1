"""These tests run in a network of their own, which has only a loopback. See scripts/test."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("desk")

from desk import Desk  # noqa: E402
from world import World, open_world  # noqa: E402


@pytest.fixture(scope="session")
def whole_world(tmp_path_factory: pytest.TempPathFactory) -> Iterator[World]:
    with open_world(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(whole_world: World) -> World:
    whole_world.reset()
    return whole_world


@pytest.fixture
def desk(world: World, tmp_path: Path) -> Iterator[Desk]:
    with ExitStack() as servers:
        desk = Desk(world, tmp_path, servers)
        yield desk
    desk.check_traces()
