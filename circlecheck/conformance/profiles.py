"""Hypothesis profiles. Choose one with ``--hypothesis-profile``."""

from hypothesis import HealthCheck, settings

_EXAMPLES = {"ci": 24, "standard": 100, "deep": 2000}


def register_profiles() -> None:
    """``ci`` and ``standard`` repeat exactly; ``deep`` explores anew each time."""
    for name, examples in _EXAMPLES.items():
        settings.register_profile(
            name,
            max_examples=examples,
            derandomize=name != "deep",
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
