"""Compares two models by evaluating both with the oracle, so that no runtime and no tolerance comes into it.

BEFORE is the model that a tool was given, and AFTER what it made. A *run* is one model's reference values on one
*sample* of inputs. A *pair* is a tensor of each model that hold the same values, up to a change of layout. A pair's
*stretch* is the operators of each model that lead to it from earlier pairs. Both sides of a stretch are fed the same
values, so its verdict is tight at any depth. The models *part* at the first stretch that differs. A conversion is
*lossy* if AFTER has narrower types; then a stretch is a *layer*, whose error is held against what rounding must cause.
"""
