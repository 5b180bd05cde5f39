"""BBR in the formula: loss does not lower its window, and neither does a pause, but it spreads what it sends."""

import math

from mpfl_sim.network.connection import Connection
from mpfl_sim.network.laws import buffered_window
from mpfl_sim.network.linux import INITIAL_WINDOW

_STARTUP_GAIN = 2 / math.log(2)
_MIN_RTT_S, _PROBE_RTT_S = 10.0, 0.2
_FIRST_BURST = 2  # segments, which leave at once


class Paced(Connection):
    __slots__ = ("_pace",)

    def __init__(self, window_bytes: float, restarts: bool, round_trip: float, streams: int) -> None:
        super().__init__(window_bytes, restarts, round_trip, streams)
        self._pace = _STARTUP_GAIN * INITIAL_WINDOW  # segments a round trip

    def _under_loss(self, loss: float) -> float:
        return buffered_window(loss, self._limit)

    def _pacing(self, segments: int, left: float, window: float, largest: float, each: float) -> float:
        """The last window is spread over the round trip, and a long message meets the pauses of ProbeRTT."""
        cycle, last = self._cycle, min(left, largest)
        if left < segments:  # Startup has measured the window before
            self._pace = max(self._pace, _STARTUP_GAIN * window / 2)
        spread = max(last - _FIRST_BURST, 0.0) / (largest if left > largest else self._pace)
        self._pace = max(self._pace, _STARTUP_GAIN * last / (1 + spread))
        # A probe drains the flight for a round trip first. One that falls due between two messages is not needed.
        sending = max(segments - INITIAL_WINDOW, 0) * max(each, cycle / largest)
        return max(spread * cycle - last * each, 0.0) + sending * (cycle + max(cycle, _PROBE_RTT_S)) / _MIN_RTT_S

    def state(self, now: float) -> tuple[float, ...]:
        return *super().state(now), self._pace
