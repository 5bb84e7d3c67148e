"""Chains of operators that optimisers rewrite: exact, or with one detail changed that forbids the rewrite."""

import importlib
import pkgutil

for _family in sorted(module.name for module in pkgutil.iter_modules(__path__)):
    importlib.import_module(f"{__name__}.{_family}")
