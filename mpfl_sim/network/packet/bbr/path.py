"""BBR's model of the path: its bandwidth, its least round trip, and how far acknowledgements come in bunches."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import BURST_SEGMENTS, SEGMENT_BYTES
from mpfl_sim.network.packet.fields import Fields, Record

_BW_ROUNDS = 10  # BtlBwFilterLen
_EXTRA_ROUNDS, _MOST_EXTRA_S, _LONGEST_EPOCH = 5, 0.1, 1 << 20  # Linux's bbr_extra_acked_*
_SLOW = 1.2e6 / 8 / SEGMENT_BYTES  # bbr_min_tso_rate
_BURSTS_IN_HOSTS = 3

STATE = (
    # Rates are in segments a second. The best of the window, and the best since each of two later points in it.
    Fields(floats="max_bw second_bw third_bw", counts="max_age second_age third_age"),
    Fields(floats="policed_bw"),  # it stands in for those, unless it is 0
    Fields(spans="min_rtt", instants="min_rtt_stamp"),
    Fields(instants="epoch_start", counts="epoch_acked extra_acked extra_before extra_rounds"),
)


@part
def bandwidth(bbr: Record) -> float:
    return bbr.policed_bw if bbr.policed_bw else bbr.max_bw


@part
def next_round(bbr: Record) -> None:
    bbr.max_age = min(bbr.max_age + 1, _BW_ROUNDS + 1)
    bbr.second_age = min(bbr.second_age + 1, _BW_ROUNDS + 1)
    bbr.third_age = min(bbr.third_age + 1, _BW_ROUNDS + 1)
    bbr.extra_rounds = (bbr.extra_rounds + 1) % _EXTRA_ROUNDS
    if not bbr.extra_rounds:
        bbr.extra_before, bbr.extra_acked = bbr.extra_acked, 0


@part
def sample_bandwidth(bbr: Record, rate: float) -> None:
    """Kathleen Nichols's running maximum, which keeps three samples of a window."""
    if rate >= bbr.max_bw or bbr.third_age > _BW_ROUNDS:
        bbr.max_bw = bbr.second_bw = bbr.third_bw = rate
        bbr.max_age = bbr.second_age = bbr.third_age = 0
        return
    if rate >= bbr.second_bw or (bbr.second_age == bbr.max_age and _BW_ROUNDS // 4 < bbr.max_age <= _BW_ROUNDS):
        bbr.second_bw, bbr.second_age, bbr.third_bw, bbr.third_age = rate, 0, rate, 0
    elif rate >= bbr.third_bw or (bbr.third_age == bbr.second_age and _BW_ROUNDS // 2 < bbr.max_age <= _BW_ROUNDS):
        bbr.third_bw, bbr.third_age = rate, 0
    while bbr.max_age > _BW_ROUNDS:
        bbr.max_bw, bbr.max_age, bbr.second_bw = bbr.second_bw, bbr.second_age, bbr.third_bw
        bbr.second_age, bbr.third_bw, bbr.third_age = bbr.third_age, rate, 0


@part
def sample_aggregation(bbr: Record, acked: int, cwnd: int, now: float) -> None:
    """How many more segments were acknowledged than the bandwidth explains, since they last fell behind it."""
    expected = int(min(bandwidth(bbr) * (now - bbr.epoch_start), _LONGEST_EPOCH))
    if bbr.epoch_acked <= expected or bbr.epoch_acked + acked >= _LONGEST_EPOCH:
        bbr.epoch_start, bbr.epoch_acked, expected = now, 0, 0
    bbr.epoch_acked += acked
    bbr.extra_acked = max(bbr.extra_acked, min(bbr.epoch_acked - expected, cwnd))


@part
def aggregation(bbr: Record) -> int:
    """The window that keeps a sender going between two bunches."""
    return int(min(max(bbr.extra_acked, bbr.extra_before), bandwidth(bbr) * _MOST_EXTRA_S))


@part
def smallest_burst(pacing_rate: float) -> int:
    return 1 if pacing_rate < _SLOW else 2


@part
def send_quantum(sender: Record) -> int:
    return min(max(sender.paced_segs, smallest_burst(sender.pacing_rate)), BURST_SEGMENTS)


@part
def in_flight_for(sender: Record, rate: float, extra: int) -> int:
    """What fills the path at this rate, with the bursts that the two hosts hold. It is even, as segments are
    acknowledged in pairs.
    """
    segments = int(np.ceil(rate * sender.bbr.min_rtt)) + extra + _BURSTS_IN_HOSTS * send_quantum(sender)
    return segments + segments % 2
