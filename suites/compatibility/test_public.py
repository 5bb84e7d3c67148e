"""No name, argument, flag or backend of a release is lost."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

from circlecheck.backends import BackendSpec
from circlecheck.backends.registry import BUILTINS

PUBLIC = json.loads((Path(__file__).parent / "released/v1/public.json").read_text())


def test_names_keep_their_arguments_in_order():
    for name, released in PUBLIC["names"].items():
        owner, _, member = name.rpartition(".")
        if ":" in owner and member in getattr(pkgutil.resolve_name(owner), "__dataclass_fields__", ()):
            continue
        found = pkgutil.resolve_name(name)
        if released:
            assert list(inspect.signature(found).parameters)[: len(released)] == released, name


@pytest.mark.parametrize("command", PUBLIC["flags"])
def test_commands_keep_their_flags(cli, command):
    finished = cli(*command.split(), "--help")
    assert finished.status == 0
    assert set(PUBLIC["flags"][command]) <= set(re.findall(r"--[a-z-]+", finished.out))


def test_the_plugin_keeps_its_options(request):
    # --backend exists only where it is given, as in the plugin's own tests.
    for option in set(PUBLIC["lists"]["pytest"]) - {"--backend"}:
        assert request.config.getoption(option, "missing") != "missing", option


def test_backends_keep_their_names():
    assert set(PUBLIC["lists"]["backends"]) <= set(BUILTINS)
    assert BackendSpec("litert", {}, 10, 4096).memory_mb == 4096
