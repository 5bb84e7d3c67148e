"""The script that starts a worker's processes, under this Python or another that has only NumPy and the runtime."""

import json
import os
import sys
import types

#: The packages whose ``__init__`` imports more than NumPy.
_PACKAGES = ("circlecheck", "circlecheck.backends")


def borrow_package() -> None:
    """Make circlecheck's modules importable, but none of the packages that are installed beside it."""
    if sys.version_info < (3, 10):  # noqa: UP036 (this is not the Python that circlecheck is installed in)
        sys.exit("a backend needs Python 3.10 or newer")
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    for name in _PACKAGES:
        package = sys.modules[name] = types.ModuleType(name)
        package.__path__ = [os.path.join(root, *name.split(".")[1:])]
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]


if __name__ == "__main__":
    settings = json.loads(sys.argv.pop())
    if settings["path"] is None:
        borrow_package()
    else:
        sys.path[:] = settings["path"]
    from circlecheck.backends.process.supervisor import main

    main(settings)
