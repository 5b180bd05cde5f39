"""Linux's addition to BBR: two intervals of heavy loss at one rate are taken for a policer, whose rate it keeps."""

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import SEGMENT_BYTES
from mpfl_sim.network.packet.fields import Fields, Record

_FEWEST_ROUNDS, _MOST_ROUNDS, _POLICED_ROUNDS = 4, 16, 48
_HEAVY_LOSS = 50 / 256  # of what is delivered
_ALIKE, _ALIKE_RATE = 1 / 8, 4000 / 8 / SEGMENT_BYTES
_SHORTEST_S = 0.001

STATE = (
    Fields(floats="interval_bw", counts="interval_rounds", flags="watching"),  # the rate is the last interval's, or 0
    Fields(
        lambda sender: sender["bbr"]["watching"],
        instants="interval_start",
        counts="interval_lost",
        marks="interval_delivered",
    ),
)


@part
def forget(bbr: Record) -> None:
    bbr.policed_bw, bbr.interval_bw, bbr.interval_rounds, bbr.watching = 0.0, 0.0, 0, False


@part
def _start_interval(sender: Record) -> None:
    bbr = sender.bbr
    bbr.watching, bbr.interval_start, bbr.interval_delivered = True, bbr.delivered_at, sender.delivered
    bbr.interval_lost = bbr.interval_rounds = 0


@part
def has_lapsed(bbr: Record) -> bool:
    """After each round at the policed rate."""
    bbr.interval_rounds += 1
    return bbr.interval_rounds >= _POLICED_ROUNDS


@part
def watch(sender: Record, lost: int, new_round: bool, app_limited: bool) -> None:
    """An interval starts and ends with a loss, when a policer would have no tokens left."""
    bbr = sender.bbr
    if bbr.policed_bw or not (bbr.watching or lost):
        return
    if bbr.watching:
        bbr.interval_lost += lost
    else:
        _start_interval(sender)
    bbr.interval_rounds += new_round
    if app_limited or bbr.interval_rounds > _MOST_ROUNDS:
        forget(bbr)
        return
    delivered, seconds = sender.delivered - bbr.interval_delivered, bbr.delivered_at - bbr.interval_start
    long_enough = bbr.interval_rounds >= _FEWEST_ROUNDS and seconds >= _SHORTEST_S
    if not (lost and long_enough and delivered and bbr.interval_lost >= _HEAVY_LOSS * delivered):
        return
    rate, before = delivered / seconds, bbr.interval_bw
    if before and abs(rate - before) <= max(_ALIKE * before, _ALIKE_RATE):
        forget(bbr)
        bbr.policed_bw = (rate + before) / 2
    else:
        bbr.interval_bw = rate
        _start_interval(sender)
