"""Counts reports.

A ``Tally`` holds the counts of one backend, in all and by *cell*: an operator on one type, such as ``ADD:qint8``.
A ``Summary`` holds the tallies and the findings of one run. It is stored as summary.json, and decides the exit status.
"""
