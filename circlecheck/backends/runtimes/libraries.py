"""Tells one build of a vendor's library from the next. repro.py scripts embed this file."""

import os
import zlib


def build_of(library: str) -> str:
    """Empty for one that only the system's loader can find."""
    if not os.path.isfile(library):
        return ""
    with open(library, "rb") as file:
        return f"build {zlib.crc32(file.read()):08x}"
