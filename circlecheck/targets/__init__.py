"""What is being checked.

A *target* turns a case into an ``Outcome``: arrays, a refusal, a crash or a timeout. A ``LiveTarget`` is a backend
in its worker process, and a ``RecordedTarget`` the files that a device left. A live one may be a *converter*, whose
outcome is the oracle's values for the model that it wrote. A target's *baseline* is the same
runtime with its optimiser off. A *probe* is a small case that asks whether a backend takes an operator at all.
"""
