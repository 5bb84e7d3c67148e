"""The plugin with which ``circlecheck suite`` starts pytest, in the place of a conftest.py."""

from __future__ import annotations

import pytest
from hypothesis import settings

from circlecheck.conformance.profiles import register_profiles


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite-profile", default="standard")
    parser.addoption("--suite-ops", default="")


def pytest_configure(config: pytest.Config) -> None:
    register_profiles()
    settings.load_profile(config.getoption("suite_profile"))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if ops := config.getoption("suite_ops"):
        specs = [(item, getattr(item, "callspec", None)) for item in items]
        items[:] = [item for item, spec in specs if spec and spec.params.get("op") in ops.split(",")]
