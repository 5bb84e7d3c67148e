"""The options that several of Circle's operators share.

Options are named as the schema's fields in snake case, with two exceptions: ``activation`` is
``fused_activation_function``, and a subgraph drops the field's ``_index`` or ``_indices``.
"""

from circlecheck.oracle.ops.options import Choice

ACTIVATION = Choice("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
PADDING = Choice("SAME", "VALID")
