"""Backends against the oracle. The properties ship in the package, for `circlecheck suite`."""

from circlecheck.conformance.properties import *  # noqa: F403
