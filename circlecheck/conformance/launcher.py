"""The plugin with which ``circlecheck suite`` starts pytest, in the place of a conftest.py."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator

import msgspec
import pytest
from hypothesis import settings

from circlecheck.conformance.profiles import register_profiles
from circlecheck.pipeline.config import Config
from circlecheck.pytest_plugin import CONFIG, DIALECT_MARK, FIXTURE


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite-profile", default="standard")
    parser.addoption("--suite-config", help="what to check, as JSON")


def pytest_configure(config: pytest.Config) -> None:
    threading.Thread(target=_leave_with_parent, args=(os.getppid(),), daemon=True).start()
    register_profiles()
    settings.load_profile(config.getoption("suite_profile"))
    config.stash[CONFIG] = msgspec.convert(json.loads(config.getoption("suite_config")), Config)


def _leave_with_parent(parent: int) -> None:
    """End this process, and with it the backends', once the command that started it has been killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    run = config.stash[CONFIG]
    items[:] = [
        item for item in items if all(m.args[0] in run.dialects for m in item.iter_markers(DIALECT_MARK))
    ]
    if ops := run.ops:
        specs = [(item, getattr(item, "callspec", None)) for item in items]
        items[:] = [item for item, spec in specs if spec and spec.params.get("op") in ops]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Iterator[None]:
    """Count an exception as our own bug: the properties fail by ``pytest.fail`` alone."""
    try:
        return (yield)
    except Exception as error:
        item.funcargs[FIXTURE].summary.add_internal_error(error, item.name)  # type: ignore[attr-defined]
        raise
