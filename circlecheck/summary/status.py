"""The exit statuses of the command line, and how a bug of our own is named."""

import enum
import traceback
from pathlib import Path

BUG = "A bug in circlecheck left work unfinished; please report it"


class ExitStatus(enum.IntEnum):
    OK = 0
    FINDINGS = 1
    BAD_USAGE = 2
    #: Something that was asked about went mostly unjudged, or circlecheck itself failed.
    UNJUDGED = 3
    INTERRUPTED = 130
    #: As a shell reports a command that SIGPIPE has ended.
    CLOSED_PIPE = 141


def place_of(error: BaseException) -> str:
    """An exception's type, and where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}"
