"""The conformance suites. They live in the package so that ``circlecheck suite`` can run them anywhere."""
