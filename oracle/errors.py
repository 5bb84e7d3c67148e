"""The errors that circlecheck raises on purpose. The command line prints them as one line."""


class CirclecheckError(Exception):
    """Base of every deliberate error."""


class InputError(CirclecheckError, ValueError):
    """A file, array, name or argument from the user cannot be used."""


class CheckFailure(CirclecheckError, ValueError):
    """The arguments of a pass or a builder do not fit the graph."""


class NodeValidationFailure(CheckFailure):
    """A node breaks its operator's rules. The message names the node."""


class RuleViolation(CheckFailure):
    """Raised inside an operator's rules; callers add the node's name."""


class TooLarge(RuleViolation):
    """A tensor would be larger than the oracle's limits."""


class NotEvaluable(CirclecheckError):
    """The oracle has no answer for a node: no reference, or undefined operands that fix its shape."""


class NotExportable(CirclecheckError):
    """A graph has no faithful form in the requested file format."""
