"""A dialect is a set of operators: thin records that decode a node and call the shared semantics."""

# That package registers the records, in an order in which their modules can import each other.
import circlecheck.oracle.ops  # noqa: F401
