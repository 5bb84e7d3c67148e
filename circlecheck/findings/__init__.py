"""What is kept of a new fault.

A *finding* is one shrunk failure as a folder that stands on its own, described by a ``FindingRecord``. Its *needs*
are what it does not fail without, such as an option or a high rank. A *fault group* is the failures that are taken
for one bug; it is named by the *cause* of its first finding, the only one that is stored. Its *hits* count them all.
"""
