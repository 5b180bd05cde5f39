"""One random stream for each (seed, trial, player, purpose).

No stream depends on how much another was used, so two scenarios with one seed see the same noise.
"""

import zlib
from collections.abc import Sequence

import numpy as np


def stream(seed: int, trial: int, player: int, purpose: str) -> np.random.Generator:
    key = (trial, player, zlib.crc32(purpose.encode()))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def kernel_states(seed: int, trials: Sequence[int], players: int, purpose: str) -> np.ndarray:
    """Streams for compiled code: a (players, trials) array of SplitMix64 states."""
    keys = [(trial, zlib.crc32(purpose.encode())) for trial in trials]
    columns = [np.random.SeedSequence(seed, spawn_key=key).generate_state(players, np.uint64) for key in keys]
    return np.stack(columns, axis=1)
