"""One run of a kernel being written: where it lies in the tensor, and the scratch buffers it may use."""

from .emit import F32, F64, I1, I32, Code, Pointer, Value
from .isa import LANES
from .plan import Plan, Variant
from .vectors import Step, lane_numbers, sweep


class Frame:
    """What all runs of one call share."""

    def __init__(self, code: Code, variant: Variant) -> None:
        self.code, self.variant, self.lanes = code, variant, LANES[variant.isa]
        self.plan = plan = code.read_struct(code.arguments[0], Plan)
        self.x, self.y, scratch = (Pointer(address, F32) for address in code.arguments[1:4])
        self.zeros = scratch + plan.zeros_at
        self.columns = (scratch + plan.columns_at).cast(I32)  # of each float of a run that starts a row
        self.bases = scratch + plan.bases_at  # k + scale * sum of squares, for each float of the run
        self.work = scratch + plan.work_at
        self.edge = scratch + plan.edge_at

    def term(self, step: Step, source: Pointer) -> Value:
        """Inputs, in the type that they are squared in."""
        return step.load(source).convert("fpext", F32 if self.variant.float32_terms else F64)

    def base(self, total: Value) -> Value:
        if total.element == F32:
            return self.code.fma(total, self.plan.scale32, self.plan.k32)
        return self.code.fma(total, self.plan.scale, self.plan.k).convert("fptrunc", F32)

    def replace_padding(self, source: Pointer, target: Pointer, count: Value, live: Value, by: float) -> None:
        """Copies whole blocks to a scratch buffer, with `by` in the lanes from `live` on."""
        lanes = max(self.lanes, self.variant.block)
        is_live = lane_numbers(self.code, lanes, self.variant.block) < live.convert("trunc", I32)

        def copy(step: Step) -> None:
            (target + step.index).store(self.code.select(is_live, step.load(source), by))

        sweep(0, count, lanes, copy)


class Run:
    """`count` consecutive floats from `start`: `rows` rows from `row`, `width` columns from `column`.

    Runs are numbered down the rows first, so that each finds most of its window in the cache.
    """

    def __init__(self, frame: Frame, number: Value) -> None:
        code, plan = frame.code, frame.plan
        strip = number // plan.groups
        self.plane = strip // plan.tiles
        self.row = number % plan.groups * plan.group
        self.rows = code.min(plan.group, plan.rows - self.row)
        self.column = strip % plan.tiles * plan.tile
        self.width = code.min(plan.tile, plan.length - self.column)
        self.start = (self.plane * plan.rows + self.row) * plan.length + self.column
        self.count = self.rows * self.width
        # How many lanes of the run's block are channels: more than it has, for all blocks but the last.
        block_number = self.row if frame.variant.across else self.plane % plan.blocks
        self.live_lanes = plan.channels - block_number * frame.variant.block
        self.padded = self.live_lanes < frame.variant.block if frame.variant.block else code.value(0, I1)
