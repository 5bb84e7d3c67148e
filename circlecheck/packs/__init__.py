"""Packs: cases as plain files for a device with no Python, and the judging of what it sends back.

An *entry* is one case in a folder of its own. Its *role* says how it is judged: ``steps`` operator by operator,
``whole`` as a user's model, a ``case`` or a ``window`` end to end. Entries made from one graph share a *source*.
"""

from circlecheck.packs.contents import model_entries, random_entries
from circlecheck.packs.judge import judge_pack
from circlecheck.packs.layout import Pack

__all__ = ["Pack", "judge_pack", "model_entries", "random_entries"]
