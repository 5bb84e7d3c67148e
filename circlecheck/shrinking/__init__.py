"""Makes a failing case as small as it can be while it still fails in the same way.

A failure's *symptom* (``judging/symptom.py``) is how it fails: wrong values, a crash with some message and so on.
``isolate.find_core`` first finds its *core*, the fewest operators that still fail. ``shrinker.shrink`` then applies
*moves* to the core. A move proposes simpler variants of a case, and a variant is adopted if it is valid, is fully
defined and shows the same symptom. A *peculiarity* is something unusual about a case, such as a high rank, NaN or an
option that is not at its default; stored findings list them under ``traits``. A finding's *needs* are the
peculiarities without which the case was seen to stop failing. They describe the cause, and findings are grouped by
them.

*Smaller* means fewer operators first, and then fewer calls, plainer options, fewer elements and axes, plainer types
and plainer values, in the order of the moves. A variant never gains a peculiarity, and effort is counted in runs,
not in seconds, so shrinking ends and its result does not depend on the machine.

Nothing here knows an operator by name. What a move must know, it reads from the operator's *traits*
(``oracle/ops/traits.py``).
"""
