"""Buffers and caches that outlive the row, node or call that they were filled for."""

import numpy as np

from benchmarks.planted.backend import EIGHT_BIT, FLOAT, fault


def _cache(s, name):
    """A dictionary that lives as long as the loaded model."""
    return vars(s.machine).setdefault(name, {})


@fault("FULLY_CONNECTED")
def dense_packs_runtime_weights_once(s):
    """Weights are packed on first use and kept, even if they are not constant."""
    if not s.constant(1):
        packed = _cache(s, "packed_weights").setdefault((s.node.outputs[0], s.x[1].shape), s.x[1].copy())
        return s.run({1: packed})


@fault("SCATTER_ND", "float32 int32 int64")
def scatter_clears_output_once(s):
    """The output is zeroed when it is allocated, so a later run adds to the one before."""
    y, buffers = s.run(), _cache(s, "scatter_buffers")
    key = s.node.outputs[0], y.shape
    buffers[key] = y + buffers.get(key, 0)
    return buffers[key]


@fault("LOGISTIC TANH", EIGHT_BIT)
def lookup_table_shared_between_nodes(s):
    """The table is cached by operator and type, so a later node gets the first one's quantization."""
    x = s.node.inputs[0]
    if x.quant.per_tensor:
        first = _cache(s, "table_inputs").setdefault((s.node.op, x.dtype), x)
        return s.run({0: s.x[0]}, tensors={0: first}) if first.quant != x.quant else None


@fault("SOFTMAX", FLOAT)
def softmax_maximum_carried_across_rows(s):
    """The maximum is not reset between rows, so a row far below an earlier one underflows."""
    if s.x[0].size > s.x[0].shape[-1]:
        rows = s.x[0].reshape(-1, s.x[0].shape[-1]) * np.float32(s.options["beta"])
        lost = np.exp(rows - np.maximum.accumulate(rows.max(1))[:, None]) == 0
        return np.where(lost.reshape(s.x[0].shape), 0, s.run())


@fault("UNIDIRECTIONAL_SEQUENCE_RNN", FLOAT)
def batch_major_rnn_shares_state(s):
    """The batch-major loop never advances the state pointer, so a sequence starts where the last one ended."""
    x, state = s.x[0], s.x[4]
    if not s.options["time_major"] and len(x) > 1 and x.size and state.size:
        rows, hidden = [], state.reshape(len(x), -1)[:1]
        for sequence in x:
            rows.append(s.run({0: sequence[None], 4: hidden}))
            hidden = rows[-1][:, -1]
        s.run()  # the runs above updated only copies of the variable
        return np.concatenate(rows)
