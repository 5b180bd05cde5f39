"""One random stream for each (seed, trial, player, purpose).

No stream depends on how much another was used, so two scenarios with one seed see the same noise.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from itertools import count
from math import log
from struct import pack, unpack

import numpy as np

MOST_OWN_STREAMS = 1000  # players. A NumPy generator takes 20 µs to make, so more take their numbers a cheaper way


def stream(seed: int, trial: int, player: int, purpose: str) -> np.random.Generator:
    key = (trial, player, zlib.crc32(purpose.encode()))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def exponentials(seed: int, trial: int, players: int, purpose: str) -> Callable[[int], Iterator[float]]:
    """Gives each player's stream of exponential numbers with a mean of 1."""
    if players <= MOST_OWN_STREAMS:
        return lambda player: iter(stream(seed, trial, player, purpose).standard_exponential, None)

    def hashed(player: int) -> Iterator[float]:
        for block in count():
            for bits in unpack("<8Q", blake2b(pack("<4Q", seed, trial, player, block) + purpose.encode()).digest()):
                yield -log((bits + 0.5) / 2**64)

    return hashed


def kernel_states(seed: int, trials: Sequence[int], players: int, purpose: str) -> np.ndarray:
    """Streams for compiled code: a (players, trials) array of SplitMix64 states."""
    keys = [(trial, zlib.crc32(purpose.encode())) for trial in trials]
    columns = [np.random.SeedSequence(seed, spawn_key=key).generate_state(players, np.uint64) for key in keys]
    return np.stack(columns, axis=1)
