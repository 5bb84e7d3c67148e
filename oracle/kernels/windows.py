"""The windows' sums of squares.

Every window is summed afresh. A running sum is cheaper, but lets one huge, infinite or NaN value
spoil the windows after it. For the same reason terms are left out by selection, not multiplied by 0.
"""

from collections.abc import Callable

from .emit import F32, F64, I32, I64, Pointer, Value, Variable
from .plan import LINE
from .run import Frame, Run
from .vectors import Step, lane_numbers, pairwise_sum, shuffle, sum_of_squares, sweep

# Emits the sums for one step of a run. The step starts a multiple of 16 floats into it.
WindowSums = Callable[[Step], Value]


def prepare_sums(frame: Frame, run: Run) -> WindowSums:
    """Emits the passes that must come first, and returns the last for the caller to schedule."""
    variant = frame.variant
    if variant.block and variant.across:
        return _over_lanes(frame, run, *variant.reach) if variant.reach else _over_many_lanes(frame, run)
    if not variant.horizontal:
        return _over_rows(frame, frame.x + run.start, run.row)
    if variant.reach and not variant.vertical:
        return _within_rows(frame, run, _with_margins(frame, run), squared=False)
    margin = (frame.plan.left * frame.plan.pitch + LINE - 1) // LINE * LINE
    column_sums = frame.work.cast(F32 if variant.float32_total else F64) + margin
    _store_column_sums(frame, run, column_sums)
    return _within_rows(frame, run, column_sums, squared=True)


def _with_margins(frame: Frame, run: Run) -> Pointer:
    """The run's inputs, readable for two lines on either side: a copy, near the array's ends."""
    code, margin = frame.code, 2 * LINE
    here, copy = frame.x + run.start, frame.work + margin
    before, after = code.min(margin, run.start), code.min(margin, frame.plan.floats - run.start - run.count)
    near_an_end = before + after < 2 * margin
    with code.when(near_an_end):
        sweep(
            -before, run.count + after, frame.lanes, lambda step: (copy + step.index).store(step.load(here))
        )
    return code.select_pointer(near_an_end, copy, here)


def _over_rows(frame: Frame, source: Pointer, row: Value) -> WindowSums:
    """Sums the squares at `source`, which is in `row`, with those above and below."""
    code, plan, reach = frame.code, frame.plan, frame.variant.reach
    first, last = -code.min(plan.up, row), code.min(plan.down, plan.rows - 1 - row)
    if reach:
        taps = [
            code.select_pointer((first <= tap) & (last >= tap), source + tap * plan.length, frame.zeros)
            for tap in range(-reach[0], reach[1] + 1)
        ]
        return lambda step: sum_of_squares([frame.term(step, tap) for tap in taps])

    def looped(step: Step) -> Value:
        total = Variable(code.value(0, F64, step.lanes))
        with code.loop(first, last + 1) as tap:
            term = frame.term(step, source + tap * plan.length)
            total.set(code.fma(term, term, total.get()))
        return total.get()

    return looped


def _store_column_sums(frame: Frame, run: Run, target: Pointer) -> None:
    """Sums over rows for the run's columns, and for those beside it that its windows reach."""
    code, plan = frame.code, frame.plan
    before = code.min(plan.left * plan.pitch, run.column)
    after = code.min(plan.right * plan.pitch, plan.length - run.column - run.width)
    end = run.row + run.rows
    cursor = Variable(run.row)
    with code.loop_on(cursor, end) as row:
        # Rows whose windows are whole are summed as one stretch; a row near an edge goes alone.
        whole = code.select(row >= plan.up, code.min(end, plan.rows - plan.down) - row, 1)
        rows = code.max(whole, 1)
        cursor.set(row + rows)
        offset = (row - run.row) * plan.length - before
        sums = _over_rows(frame, frame.x + (run.start + offset), row)

        def store(step: Step) -> None:
            (target + offset + step.index).store(sums(step).convert("fpext", target.element))

        sweep(0, before + rows * run.width + after, frame.lanes, store)


def _within_rows(frame: Frame, run: Run, source: Pointer, *, squared: bool) -> WindowSums:
    """Adds neighbouring columns. A vector may span rows, so the taps that leave their row are masked."""
    code, plan, reach = frame.code, frame.plan, frame.variant.reach

    def column_in_run(column: Value) -> Value:
        return code.max(code.min(column - run.column, run.width), 0).convert("trunc", I32)

    def add_up(step: Step) -> Value:
        step = Step(step.index, step.lanes)  # the source has room for whole vectors
        columns = step.load(frame.columns)

        def read(offset: Value | int) -> Value:
            return step.load(source + offset) if squared else frame.term(step, source + offset)

        def masked(term: Value, offset: Value, leftward: bool) -> Value:
            inside = (
                columns >= column_in_run(-offset)
                if leftward
                else columns < column_in_run(plan.length - offset)
            )
            return code.select(inside, term, 0)

        def loaded(distance: Value | int, leftward: bool) -> Value:
            # The window may be wider than the row. A tap just past the row is masked, and reads nearby.
            offset = code.min(distance, (plan.left if leftward else plan.right) + 1) * plan.pitch
            offset = -offset if leftward else offset
            return masked(read(offset), offset, leftward)

        if not reach:
            total = Variable(read(0))
            for leftward, count in (True, plan.left), (False, plan.right):
                with code.loop(1, count + 1) as distance:
                    total.set(total.get() + loaded(distance, leftward))
            return total.get()
        taps = range(-reach[0], reach[1] + 1)
        if squared or frame.variant.isa != "avx512":
            terms = [loaded(abs(tap), tap < 0) if tap else read(0) for tap in taps]
            return pairwise_sum(terms) if squared else sum_of_squares(terms)
        # A 64-byte load that is not aligned always straddles two lines, and a shuffle is cheaper.
        low, middle, high = (sum_of_squares([read(n * step.lanes)]) for n in (-1, 0, 1))
        shifted = {tap: _shifted(low, middle, high, tap, step.lanes) for tap in taps}
        return pairwise_sum(
            [masked(shifted[tap], code.value(tap), tap < 0) if tap else middle for tap in taps]
        )

    return add_up


def _shifted(low: Value, middle: Value, high: Value, tap: int, block: int) -> Value:
    """For each lane of `middle`, the one `tap` further on, running off its block into `low` or `high`."""
    wrap = middle.lanes + (block if tap < 0 else -block)
    indices = [n + tap + (0 if 0 <= n % block + tap < block else wrap) for n in range(middle.lanes)]
    return shuffle(middle, low if tap < 0 else high, indices)


def _over_lanes(frame: Frame, run: Run, before: int, after: int) -> WindowSums:
    """Builds windows in registers, from shuffles of a block's squares and its two neighbours'."""
    code, plan, block = frame.code, frame.plan, frame.variant.block
    here = frame.x + run.start
    previous = code.select_pointer(run.row > 0, here + -plan.length, frame.zeros)
    following = code.select_pointer(run.row + 1 < plan.rows, here + plan.length, frame.zeros)

    # The last block's padding may hold anything, so it is read through a cleaned copy.
    is_last, precedes_last = run.padded, (run.live_lanes > block) & (run.live_lanes < 2 * block)
    with code.when(is_last | precedes_last):
        padded = code.select_pointer(is_last, here, following)
        frame.replace_padding(padded, frame.work, run.count, run.live_lanes % block, 0)
    here = code.select_pointer(is_last, frame.work, here)
    following = code.select_pointer(precedes_last, frame.work, following)

    def add_up(step: Step) -> Value:
        low, middle, high = (
            sum_of_squares([frame.term(step, source)]) for source in (previous, here, following)
        )
        return pairwise_sum([_shifted(low, middle, high, tap, block) for tap in range(-before, after + 1)])

    return add_up


def _over_many_lanes(frame: Frame, run: Run) -> WindowSums:
    """For a long window, in float64: adds each channel in reach to the lanes whose windows hold it."""
    code, plan, block = frame.code, frame.plan, frame.variant.block
    sums = frame.work.cast(F64)
    own = run.row * block
    with code.loop(0, run.count, block) as index:
        (sums + index).store(code.value(0, F64, block))
    reached = code.max(own - plan.left, 0), code.min(own + block + plan.right, plan.channels)
    with code.loop(*reached) as channel:
        source = frame.x + (run.start + (channel // block - run.row) * plan.length + channel % block)
        tap = (channel - own) - lane_numbers(code, block).convert("zext", I64)
        inside = (tap >= -plan.left) & (tap <= plan.right)
        with code.loop(0, run.count, block) as index:
            term = (source + index).load().convert("fpext", F64)
            square = code.select(inside, code.value(term * term, lanes=block), 0)
            (sums + index).store((sums + index).load(block) + square)
    return lambda step: (sums + step.index).load(step.lanes)
