"""Backends that stray only at the sizes of deployed models, in long sums, or by a fast algorithm."""

import numpy as np

from suites.harness.faulty import Sound
from suites.oracle.test_fast_convolution import winograd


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
    factor = 1.25

    def spoil(self, node, operands, result):
        is_long = operands[1].size > 256 * result.shape[-1]
        return result * result.dtype.type(self.factor) if is_long else result


class LongSumsTooLargeInFloat32(LongSumsTooLarge):
    accumulator = "float32"


class LongSumsSlightlyTooLarge(LongSumsTooLarge):
    """Within the worst case of a dense sum in float16, so only exact sums show it."""

    factor = 1.03
    accumulator = "float16"


class Winograd(Sound):
    """Sound, but it does not declare its algorithm."""

    def spoil(self, node, operands, result):
        x, filters = (operand.astype(np.float32) for operand in operands[:2])
        plain = result.shape[1:3] == (x.shape[1] - 2, x.shape[2] - 2) and filters.shape[1:3] == (3, 3)
        return winograd(x, filters, 6) if plain else result


class DeclaredWinograd(Winograd):
    algorithms = frozenset({"winograd"})


class GrosslyWrongInFloat16(Sound):
    precision = "float16"

    def spoil(self, node, operands, result):
        return result * np.float32(1.25)
