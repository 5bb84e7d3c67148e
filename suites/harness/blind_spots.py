"""Backends that are wrong only at the sizes of deployed models, or only in long sums."""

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


class LastPartialTile(Sound):
    """Leaves out the one channel that follows whole tiles of 128."""

    def spoil(self, node, operands, result):
        if result.ndim and result.shape[-1] > 128 and result.shape[-1] % 128 == 1:
            spoilt(result[..., -1:])
        return result


class FullSizeImage(Sound):
    def spoil(self, node, operands, result):
        if operands[0].ndim == 4 and min(operands[0].shape[1:3]) >= 224:
            spoilt(result)
        return result


class LongSumsTooLarge(Sound):
    precision = "float16"

    def spoil(self, node, operands, result):
        is_long = operands[1].size > 256 * result.shape[-1]
        return result * result.dtype.type(1.25) if is_long else result


class LongSumsTooLargeInFloat32(LongSumsTooLarge):
    accumulator = "float32"


class LongSumsTooLargeInFloat16(LongSumsTooLarge):
    accumulator = "float16"
