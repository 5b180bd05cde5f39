"""TCP on a persistent connection, as a correction to the fluid model. No constant is fitted.

It adds headers, the store-and-forward of one packet, the stalls of slow start, and the restart of an idle window
(RFC 5681). Random loss bounds the window by the congestion control's law, and costs each message its expected
recovery (Cardwell, Savage and Anderson, 2000). Queues are not modelled.
"""

import math

from mpfl_sim.network.laws import cubic_window
from mpfl_sim.network.linux import HEADER_BYTES, INITIAL_WINDOW, LEAST_MARGIN_S, SEGMENT_BYTES


def recovery_time(segments: float, window: float, loss: float, cycle: float, timeout: float) -> float:
    """The expected wait at a message's first loss: a round trip if three later segments reveal it, else timeouts."""
    kept = 1 - loss

    def any_lost(count: float) -> float:
        return -math.expm1(count * math.log1p(-loss))

    unrevealed = min(1.0, any_lost(3) * (1 + kept**3 * any_lost(window - 3)) / any_lost(window)) if window > 3 else 1.0
    # Each further loss doubles the timeout, up to 64 times the first.
    timeouts = timeout * (1 + loss * sum((2 * loss) ** k for k in range(6))) / kept
    return any_lost(segments) * (unrevealed * timeouts + (1 - unrevealed) * cycle)


class Connection:
    """One direction of so many CUBIC connections, which all fare alike. Their window lasts from message to message."""

    __slots__ = (
        "_cycle",
        "_excess",
        "_last_sent",
        "_limit",
        "_longest",
        "_streams",
        "_under_way",
        "_window",
        "restarts",
    )

    def __init__(self, window_bytes: float, restarts: bool, round_trip: float, streams: int) -> None:
        self._streams = streams
        self._limit, self.restarts = window_bytes / SEGMENT_BYTES, restarts
        self._window, self._cycle = float(INITIAL_WINDOW), round_trip
        self._under_way, self._last_sent, self._longest = 0, math.inf, 0
        # The timeout starts at three round trips (RFC 6298). Its excess over the floor fades with each window sent.
        self._excess = max(2 * round_trip - LEAST_MARGIN_S, 0.0)

    @property
    def _timeout(self) -> float:
        return self._cycle + LEAST_MARGIN_S + self._excess

    def _under_loss(self, loss: float) -> float:
        """The mean window."""
        return min(self._limit, cubic_window(loss, self._cycle))

    def _pacing(self, segments: int, left: float, window: float, largest: float, each: float) -> float:
        """What that adds to a message, of which `left` remains once its window has grown. A segment takes `each`."""
        return 0.0

    def carry(
        self, size: float, round_trip: float, rate: float, forwarding: float, loss: float, now: float
    ) -> tuple[float, float, float]:
        """Return the delay that TCP adds to a message, its bytes on the wire, and the limit on its rate.

        `rate` is the route's slowest link, and `forwarding` the seconds a byte takes over all the others.
        """
        if self.restarts and not self._under_way and now > self._last_sent:
            halvings = math.ceil((now - self._last_sent) / self._timeout) - 1
            # In whole segments, as in Linux. A fraction would creep up to a message's size, and reach it by round-off.
            halved = math.floor(self._window * 0.5**halvings) if halvings else self._window
            self._window = max(halved, min(self._window, INITIAL_WINDOW))
        size /= self._streams
        segments, first = math.ceil(size / SEGMENT_BYTES) or 1, not self._longest
        self._under_way, self._longest = self._under_way + 1, max(self._longest, segments)
        wire = self._streams * (size + HEADER_BYTES * segments) / (1 - loss)
        packet = min(size, SEGMENT_BYTES) + HEADER_BYTES
        delay = packet * forwarding
        self._cycle = cycle = round_trip + delay + packet / rate  # from a packet's leaving to its acknowledgement
        largest = self._under_loss(loss) if loss else self._limit
        each = self._streams * packet / rate  # a segment on every stream

        window, left, windows = min(self._window, largest), float(segments), 1
        while window < left and window < largest:
            delay += max(0.0, cycle - window * each)
            left -= window
            window, windows = min(2 * window, largest), windows + 1
        delay += self._pacing(segments, left, window, largest, each)
        if loss:
            delay += recovery_time(self._streams * segments, min(segments, largest), loss, cycle, self._timeout)
        self._excess *= 0.75 ** (windows - first)
        # Where windows decay, it matters that one grows no further than twice what is sent in it.
        useful = max(self._window, 2 * segments) if self.restarts else math.inf
        self._window = min(self._window + segments, largest, useful)

        if left <= largest or largest * each >= cycle:
            return delay, wire, math.inf
        # Each full window takes a cycle. What went in slow start, and the last window, go at the link's rate.
        paced = left - largest
        return delay, wire, wire / (paced / largest * cycle + (segments - paced) * each)

    def arrived(self, now: float) -> None:
        """A message is in. Its last segment left about half a cycle ago."""
        self._under_way -= 1
        self._last_sent = now - self._cycle / 2

    def state(self, now: float) -> tuple[float, ...]:
        """A window beyond every message acts as any other such does. So does a pause that takes it to its floor."""
        if not self.restarts:
            return min(self._window, self._longest), self._excess
        idle = min(now - self._last_sent, self._timeout * (1 + math.log2(self._window)))
        return self._window, self._excess, self._cycle, self._under_way, idle
