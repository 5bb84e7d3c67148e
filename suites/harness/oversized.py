"""Backends that are wrong only at the sizes of deployed models."""

import numpy as np

from suites.harness.faulty import Sound


def spoilt(part):
    """Change values in place by more than any rounding, in every type."""
    if part.dtype == bool:
        part[...] = ~part
    elif part.dtype.kind in "iu":
        part[...] = part ^ (1 << (8 * part.dtype.itemsize - 2))
    else:
        part[...] = -part - 1


class BeyondChannel256(Sound):
    def spoil(self, node, operands, result):
        if result.ndim:
            spoilt(result[..., 256:])
        return result


class BeyondInputChannel1024(Sound):
    def spoil(self, node, operands, result):
        if operands[0].ndim and operands[0].shape[-1] > 1024:
            spoilt(result)
        return result


class BeyondRow128(Sound):
    def spoil(self, node, operands, result):
        if result.ndim == 4:
            spoilt(result[:, 128:])
        return result


class BeyondElement65536(Sound):
    def spoil(self, node, operands, result):
        flat = np.array(result).reshape(-1)
        spoilt(flat[65536:])
        return flat.reshape(result.shape)
