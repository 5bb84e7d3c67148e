"""Compares what a backend gave with what the oracle accepts.

An element is *judged* if its interval is narrow enough to mean something, or if it lies outside; otherwise it is
*undetermined*. An ``OutputCheck`` says that for one output, and a ``CaseResult`` gives the *verdict* on all outputs
of a case. A *step* is one operator, judged on the backend's own inputs to it. A *symptom* says in a few words how a
case fails. Nothing here runs a backend or knows the ledger.
"""
