"""Packs: cases as plain files for a device with no Python, and the judging of what it sends back."""

from circlecheck.packs.contents import model_entries, random_entries
from circlecheck.packs.judge import judge_pack
from circlecheck.packs.layout import Pack

__all__ = ["Pack", "judge_pack", "model_entries", "random_entries"]
