"""What a comparison has found: comparison.json, which is also what ``compare --json`` prints."""

from __future__ import annotations

from msgspec import Struct

from circlecheck.comparing.agreement import Agreement
from circlecheck.comparing.pairs import Pair
from circlecheck.oracle.ir.text import format_type

FORMAT_VERSION = 1

#: A layer that loses this share of its values stands out among rounded ones.
_DEAR = 0.1


class Port(Struct):
    """A paired input or output."""

    before: str
    after: str
    before_type: str
    after_type: str
    #: How the first model's axes are ordered in the second.
    axes: tuple[int, ...] | None
    paired_by: str
    #: For an output, the largest relative error on any sample, and what that means to a user.
    error: float | None = None
    remark: str = ""

    @classmethod
    def of(cls, pair: Pair) -> Port:
        before, after = pair.before, pair.after
        return cls(before.name, after.name, format_type(before), format_type(after), pair.axes, pair.how)


class Layer(Struct):
    """A paired tensor. Errors are root mean squares, over that of the first model's values."""

    before: str
    after: str
    op: str
    #: With all that earlier layers have lost.
    total_error: float
    #: For a lossy conversion: this layer's own error, what rounding must cause, and the part that is clipping.
    error: float | None = None
    expected: float | None = None
    clipping: float | None = None
    #: How far that error alone moves the outputs; ``None`` for the least lossy layers of a large model.
    effect: float | None = None
    #: What is wrong beyond rounding. If there is one, the models differ.
    cause: str = ""
    remark: str = ""


class Difference(Struct):
    """The first place where the two part."""

    message: str
    #: The tensor of each model, and the operators that lead to it from where they still agreed.
    before: str = ""
    after: str = ""
    before_ops: list[str] = []
    after_ops: list[str] = []
    sample: str = ""
    error: float | None = None
    #: The folder with those operators as a pair of models, and the command that compares them.
    folder: str = ""
    command: str = ""


class Comparison(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    before: str
    after: str
    #: ``agree``, ``differ`` or ``undetermined``. Agreement is evidence on the samples, not proof.
    verdict: Agreement = "undetermined"
    #: Whether the second model is quantized or 16-bit, so that its expected loss is no difference.
    lossy: bool = False
    #: How many samples of each kind were compared.
    samples: dict[str, int] = {}
    inputs: list[Port] = []
    outputs: list[Port] = []
    #: In the second model's order.
    layers: list[Layer] = []
    difference: Difference | None = None
    notes: list[str] = []

    @property
    def ranked_layers(self) -> list[Layer]:
        """Of a lossy conversion: those with a fault, those that an ill-fitting grid costs dearly, and the rest.

        The faults are in the model's order, and the others in that of their effect on the outputs.
        """
        sound = [layer for layer in self.layers if layer.error is not None and not layer.cause]
        sound.sort(
            key=lambda x: (bool(x.remark) and (x.error or 0) > _DEAR, x.effect or 0.0, x.error), reverse=True
        )
        return [layer for layer in self.layers if layer.cause] + sound
