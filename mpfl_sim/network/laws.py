"""The mean window, in segments, that a congestion control keeps under random loss."""

import math

_C, _BETA = 0.4, 0.7  # RFC 9438 §5.1 and §4.6
_CUBIC_GAIN = (_C * (3 + _BETA) / (4 * (1 - _BETA))) ** 0.25


def cubic_window(loss: float, round_trip: float) -> float:
    """CUBIC's response function (RFC 9438 §5.1), or Reno's where that is more (Mathis et al., 1997)."""
    return max(_CUBIC_GAIN * (round_trip / loss) ** 0.75, math.sqrt(1.5 / loss))
