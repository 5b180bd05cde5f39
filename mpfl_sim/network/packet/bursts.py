"""How much a sender hands down at once: Linux's bursts (TSO), and the few that may wait in its own interface."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import BURST_SEGMENTS, SEGMENT_BYTES
from mpfl_sim.network.packet.fields import TICK_S, Record

NOT_THROTTLED = -1
_BURST_S = 2.0**-10  # sk_pacing_shift
_FEWEST_SEGMENTS = 2  # tcp_min_tso_segs
_NEAR_S = 512e-6  # tcp_tso_rtt_log
_SLOW_START_GAIN, _LATER_GAIN = 2.0, 1.2  # tcp_pacing_ss_ratio and tcp_pacing_ca_ratio
_MOST_BELOW = (4 << 20) // SEGMENT_BYTES  # tcp_limit_output_bytes
_DEFER_S = 0.001
_TRAINS_IN_A_WINDOW = 8


@part
def size_bursts_at(sender: Record, pacing_rate: float, fewest: int) -> None:
    """A burst is a millisecond at the pacing rate, and more on a very short path (tcp_tso_autosize)."""
    sender.paced_segs = int(min(pacing_rate * _BURST_S, _MOST_BELOW))
    nearness = BURST_SEGMENTS >> int(min(sender.min_rtt / _NEAR_S, 8))
    sender.tso_segs = min(max(sender.paced_segs + nearness, fewest), BURST_SEGMENTS)


@part
def size_bursts(sender: Record) -> None:
    """For a sender that does not pace. Linux works out a rate all the same, which serves only for this."""
    gain = _SLOW_START_GAIN if sender.cwnd < sender.ssthresh // 2 else _LATER_GAIN
    pacing_rate = gain * max(sender.cwnd, sender.snd_nxt - sender.snd_una) / max(sender.srtt, TICK_S)
    size_bursts_at(sender, pacing_rate, np.int64(_FEWEST_SEGMENTS))


@part
def small_queue_quota(sender: Record, wanted: int, resending: bool) -> int:
    """How many of these segments the host's interface takes now (tcp_small_queue_check).

    It takes another burst while at most two are below the socket, or twice that for segments sent again.
    """
    limit = max(2 * min(wanted, sender.tso_segs), sender.paced_segs) * (2 if resending else 1)
    if sender.below > limit:
        sender.wake_at = limit
        return 0
    return min(wanted, ((limit - sender.below) // sender.tso_segs + 1) * sender.tso_segs)


@part
def still_in_host(sender: Record, segment: Record) -> bool:
    """Such a segment cannot have been lost, and is not sent again (skb_still_in_host_queue)."""
    return segment.order > sender.transmissions - sender.below


@part
def train_length(sender: Record) -> int:
    """A window stays several packets, as HyStart needs so many acknowledgements, and one of those may be lost."""
    return max(min(sender.longest_train, sender.cwnd // _TRAINS_IN_A_WINDOW), 1)


@part
def should_defer(sender: Record, room: int, oldest_sent: float, now: float) -> bool:
    """Whether to let a sliver of window grow into a burst, as an acknowledgement is near (tcp_tso_should_defer)."""
    if room >= min(sender.tso_segs, train_length(sender)) or now - sender.last_sent > _DEFER_S:
        return False
    return oldest_sent + sender.srtt - now <= min(sender.srtt / 2, _DEFER_S)
