"""Makes a failing case as small as it can be while it still fails in the same way."""
