"""The mean window, in segments, that a congestion control keeps under random loss."""

import math
from functools import lru_cache

_C, _BETA = 0.4, 0.7  # RFC 9438 §5.1 and §4.6
_CUBIC_GAIN = (_C * (3 + _BETA) / (4 * (1 - _BETA))) ** 0.25
_PASSES, _MOST_LOSSES = 3, 12


def cubic_window(loss: float, round_trip: float) -> float:
    """CUBIC's response function (RFC 9438 §5.1), or Reno's where that is more (Mathis et al., 1997)."""
    return max(_CUBIC_GAIN * (round_trip / loss) ** 0.75, math.sqrt(1.5 / loss))


@lru_cache(maxsize=256)
def buffered_window(loss: float, buffer: float) -> float:
    """For a control that loss does not slow, such as BBR. Its send buffer does, as nothing behind a hole leaves that.

    By Little's law the window is the buffer over the round trips that a segment stays in it. It stays beyond the first
    while any segment sent shortly before it is missing, and each loss of that one adds a round trip.
    """
    if buffer == math.inf:
        return buffer
    window = buffer
    for _ in range(_PASSES):
        holes = [window * loss**times for times in range(1, _MOST_LOSSES + 1)]  # in a round trip
        window = buffer / (1 + sum(1 + math.expm1(-count) / count for count in holes if count))
    return window
