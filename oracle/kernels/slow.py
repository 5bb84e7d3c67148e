"""The slow path: one element from its definition, in float64, in which no float32's square overflows."""

from .emit import F32, F64, Value, Variable
from .run import Frame, Run


def emit_element(frame: Frame, run: Run, index: Value) -> None:
    """Computes and stores element `index` of the run."""
    code, plan, block = frame.code, frame.plan, frame.variant.block
    position = run.start + index
    total = Variable(code.value(0, F64))

    def read(offset: Value | int) -> Value:
        return (frame.x + (position + offset)).load().convert("fpext", F64)

    def add_square(offset: Value) -> None:
        term = read(offset)
        total.set(total.get() + term * term)

    if block and frame.variant.across:
        lane = index % block
        own = run.row * block + lane
        with code.loop(
            code.max(own - plan.left, 0), code.min(own + plan.right + 1, plan.channels)
        ) as channel:
            add_square((channel // block - run.row) * plan.length + channel % block - lane)
    else:
        row, column = run.row + index // run.width, run.column + index % run.width
        up, down = code.min(plan.up, row), code.min(plan.down, plan.rows - 1 - row)
        left = code.min(plan.left, column // plan.pitch)
        right = code.min(plan.right, (plan.length - 1 - column) // plan.pitch)
        with code.loop(-up, down + 1) as vertical, code.loop(-left, right + 1) as horizontal:
            add_square(vertical * plan.length + horizontal * plan.pitch)

    result = read(0) * code.math("pow", plan.k + plan.scale * total.get(), -plan.beta)
    if block:
        result = code.select(index % block < run.live_lanes, result, 0)
    (frame.y + position).store(result.convert("fptrunc", F32))
