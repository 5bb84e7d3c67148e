"""The one path from a case to its report, which every command takes.

    execute -> judge -> isolate -> explain -> group -> shrink -> write up

A *failure* is a mismatch, a crash or a timeout. Its *core* is the fewest operators that still fail. *Triage* splits
a failure into *faults*, one for each core: ``Known`` if the ledger explains it, ``Unconfirmed`` if it may not be the
backend's doing, and otherwise ``New``. A ``CaseReport`` is the settled outcome of all that; counting it runs nothing.
"""
