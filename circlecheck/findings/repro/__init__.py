"""The repro.py of a finding: its writer, and the parts that go into it."""
