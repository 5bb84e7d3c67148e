from suites.harness.conftest import cli, shared  # noqa: F401
