"""Compressors, applied to the difference from the value that the receiver holds.

What one message leaves out stays in the next difference, so the run still reaches the exact equilibrium.
That needs a contractive compressor: the textbook unbiased ones diverge on differences.
"""

import math
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from mpfl_sim.spec import Count, Family, Positive

INDEX_BYTES = 4
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over [0, 1)

# Gives uniform numbers in [0, 1), in the shape of the difference.
Draw = Callable[[], np.ndarray]


class Compressor(Family):
    default_kind: ClassVar[str] = "none"
    random: ClassVar[bool] = False
    exact: ClassVar[bool] = False

    value_bits: Annotated[Count, Field(le=128)] | None = None

    def size(self, values: int, value_bytes: float) -> float:
        """The bytes for a model of so many values."""
        raise NotImplementedError

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        """What survives of each row. A count of coordinates is rounded up, once the `dither` is taken off it."""
        raise NotImplementedError

    def bits_a_value(self, stands_in: bool) -> int:
        """`stands_in` says whether the actions stand for a model of `action_size`."""
        return self.value_bits or (32 if stands_in else 64)

    def shrunk(self, whole: float, value_bits: int) -> float:
        """The bytes for a model that weighs so much whole."""
        return whole and self.size(max(round(whole * 8 / value_bits), 1), value_bits / 8)


class Uncompressed(Compressor):
    kind: Literal["none"] = "none"
    exact = True

    def size(self, values: int, value_bytes: float) -> float:
        return value_bytes * values

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        return difference


class Narrowed(Compressor):
    kind: Literal["float32", "float16"]

    def size(self, values: int, value_bytes: float) -> float:
        return np.dtype(self.kind).itemsize * values

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        largest = float(np.finfo(self.kind).max)
        return difference.clip(-largest, largest).astype(self.kind).astype(float)


class Sparse(Compressor):
    """Keeps k = ⌈fraction · d⌉ coordinates, unscaled. A stand-in for a larger model keeps fraction · d on average."""

    fraction: Annotated[Positive, Field(le=1)] = 0.1

    def _kept(self, dim: int, dither: float = 0.0) -> int:
        return math.ceil(self.fraction * dim * (1 - 1e-12) - dither)  # 0.07 * 100 is just over 7

    def size(self, values: int, value_bytes: float) -> float:
        return (value_bytes + INDEX_BYTES) * self._kept(values)

    def _lowest(self, difference: np.ndarray, scores: np.ndarray, dither: float) -> np.ndarray:
        columns = scores.argsort(axis=1, kind="stable")[:, : self._kept(difference.shape[1], dither)]
        rows, kept = np.arange(len(difference))[:, None], np.zeros(difference.shape)
        kept[rows, columns] = difference[rows, columns]
        return kept


class TopK(Sparse):
    kind: Literal["top-k"] = "top-k"

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        return self._lowest(difference, -np.abs(difference), dither)


class RandK(Sparse):
    kind: Literal["rand-k"] = "rand-k"
    random = True

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        return self._lowest(difference, draw(), dither)


class Quantize(Compressor):
    """QSGD (Alistarh et al., 2017): the norm, then a sign and a randomly rounded level for each coordinate."""

    kind: Literal["quantize"] = "quantize"
    bits: Annotated[Count, Field(ge=2, le=32)] = 8
    random = True

    def size(self, values: int, value_bytes: float) -> float:
        return value_bytes + math.ceil(self.bits * values / 8)

    def keep(self, difference: np.ndarray, draw: Draw, dither: float = 0.0) -> np.ndarray:
        dim, levels = difference.shape[1], 2 ** (self.bits - 1) - 1
        unit = np.linalg.norm(difference, axis=1, keepdims=True) / levels
        unit[unit == 0] = 1
        variance_factor = min(dim / levels**2, math.sqrt(dim) / levels)
        return np.floor(difference / unit + draw()) * unit / (1 + variance_factor)


class Encoder:
    """One sender's record of what its receivers hold. `dims` are the actions that a message carries.

    With a `phase`, which sets senders apart, the number of coordinates kept varies from message to message.
    """

    def __init__(self, compressor: Compressor, dims: list[int], states: np.ndarray, phase: float | None) -> None:
        from mpfl_sim.learning.kernel import uniforms

        self._compressor, self._dither = compressor, phase
        self.held: np.ndarray | None = None
        self._draw = lambda size: uniforms(states, size)
        self._dim = dims[0] if len(set(dims)) == 1 else None
        self._cuts = np.cumsum(dims[:-1])

    def encode(self, value: np.ndarray) -> np.ndarray:
        """What the receiver holds once this message arrives. If it holds nothing, the value goes whole."""
        self.held = value if self.held is None else self.held + self.compress(value - self.held)
        return self.held

    def compress(self, difference: np.ndarray) -> np.ndarray:
        if self._dither is not None:
            self._dither = (self._dither + _GOLDEN) % 1
        parts = [difference] if self._dim else np.split(difference, self._cuts, axis=1)
        # An overflow must show as divergence, even where it would not be among the coordinates kept.
        return np.concatenate([self._keep(part) for part in parts], axis=1) + 0 * difference

    def _keep(self, part: np.ndarray) -> np.ndarray:
        rows = part.reshape(-1, self._dim or part.shape[1])
        kept = self._compressor.keep(rows, lambda: self._draw(part.shape[1]).reshape(rows.shape), self._dither or 0.0)
        return kept.reshape(part.shape)
