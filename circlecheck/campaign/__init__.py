"""Fuzzing campaigns: cases in numbered chunks, run anywhere and folded together in order."""
