"""BBR, version 1 (draft-cardwell-iccrg-bbr-congestion-control-00): its hooks, its pacing rate and its window.

Linux adds four things, which are here too: it paces 1% under its estimate, gives the window room for acknowledgements
that come in bunches, watches for a policer, and keeps a least round trip only until a strictly lower one comes.
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import INITIAL_WINDOW
from mpfl_sim.network.packet import delivery
from mpfl_sim.network.packet.bbr import modes, path, policer
from mpfl_sim.network.packet.bbr.modes import HIGH_GAIN, LEAST_WINDOW, PROBE_BW, PROBE_RTT
from mpfl_sim.network.packet.fields import TICK_S, Fields, Record
from mpfl_sim.network.packet.pacing import set_pacing_rate
from mpfl_sim.network.packet.tables import CA_LOSS, CA_OPEN, CA_RECOVERY

_MARGIN = 0.99  # bbr_pacing_margin_percent

# `rtt` is that of the acknowledgement in hand. `first_window` is what has yet to be delivered of the first.
_OWN = Fields(spans="rtt", counts="first_window", flags="conserving")
STATE = (*delivery.STATE, *path.STATE, *modes.STATE, *policer.STATE, _OWN)
SEGMENT_STATE = delivery.SEGMENT_STATE


@part
def _pace(sender: Record, rate: float) -> None:
    """Until the pipe is full, the rate only rises."""
    rate = _MARGIN * rate if sender.bbr.filled_pipe else max(_MARGIN * rate, sender.pacing_rate)
    set_pacing_rate(sender, rate, path.smallest_burst(rate))


@part
def start(sender: Record, flow: int, now: float) -> None:
    bbr = sender.bbr
    bbr.min_rtt, bbr.rtt, bbr.first_window, bbr.draw = sender.min_rtt, np.inf, INITIAL_WINDOW, flow
    bbr.min_rtt_stamp = bbr.epoch_start = bbr.delivered_at = bbr.first_sent_at = now
    _pace(sender, HIGH_GAIN * sender.cwnd / max(sender.srtt, TICK_S))


@part
def on_write(sender: Record) -> None:
    delivery.check_app_limited(sender, sender.bbr)


@part
def on_send(sender: Record, segment: Record, now: float) -> None:
    bbr = sender.bbr
    if not sender.in_flight and bbr.bubble:  # it starts again after a pause (§4.3.4.4)
        bbr.idle_restart, bbr.epoch_start, bbr.epoch_acked = True, now, 0
        if bbr.mode == PROBE_BW:
            _pace(sender, path.bandwidth(bbr))
        elif bbr.mode == PROBE_RTT:
            modes.leave_probe_rtt_if_done(sender, now)
    delivery.note_sent(sender, bbr, segment, segment.bbr, now)


@part
def on_delivered(sender: Record, segment: Record) -> None:
    delivery.note_delivered(sender.bbr, segment, segment.bbr)


@part
def on_rtt(sender: Record, rtt: float, now: float) -> None:
    sender.bbr.rtt = rtt


@part
def _take_sample(sender: Record, acked: int, lost: int, now: float) -> bool:
    """Return whether a round trip has ended."""
    bbr = sender.bbr
    rate = delivery.take_sample(sender, bbr, now)
    if not rate:
        return False
    new_round = bbr.prior_delivered >= bbr.round_ends
    if new_round:
        bbr.round_ends, bbr.conserving = sender.delivered, False
        path.next_round(bbr)
    if not bbr.policed_bw:
        policer.watch(sender, lost, new_round, bbr.sample_app_limited)
    elif new_round and bbr.mode == PROBE_BW and policer.has_lapsed(bbr):
        policer.forget(bbr)
        modes.enter_probe_bw(bbr)
    if rate >= bbr.max_bw or not bbr.sample_app_limited:
        path.sample_bandwidth(bbr, rate)
    path.sample_aggregation(bbr, acked, sender.cwnd, now)
    return new_round


@part
def _window(sender: Record, acked: int, lost: int) -> int:
    """For a recovery's first round, one segment leaves for each that arrives. After it the old window is back."""
    bbr, cwnd = sender.bbr, max(sender.cwnd - lost, 1)
    if sender.state == CA_RECOVERY and bbr.prior_state != CA_RECOVERY:
        bbr.conserving, bbr.round_ends, cwnd = True, sender.delivered, 0
    elif sender.state == CA_OPEN and bbr.prior_state != CA_OPEN:
        bbr.conserving, cwnd = False, max(cwnd, bbr.prior_cwnd)
    bbr.prior_state, bbr.first_window = sender.state, max(bbr.first_window - acked, 0)
    if bbr.conserving:
        return max(cwnd, sender.in_flight + acked)
    extra = path.aggregation(bbr) if bbr.filled_pipe else 0
    target = modes.target(sender, modes.cwnd_gain(bbr) * path.bandwidth(bbr), extra)
    if bbr.filled_pipe:
        cwnd = min(cwnd + acked, target)
    elif cwnd < target or bbr.first_window:
        cwnd += acked
    return max(cwnd, LEAST_WINDOW)


@part
def on_ack(sender: Record, acked: int, lost: int, prior_in_flight: int, now: float) -> None:
    bbr = sender.bbr
    new_round = _take_sample(sender, acked, lost, now)
    if bbr.mode == PROBE_BW:
        modes.cycle(sender, lost, prior_in_flight, now)
    if new_round and not (bbr.filled_pipe or bbr.sample_app_limited):
        modes.check_full_pipe(bbr)
    modes.check_drain(sender, now)
    modes.check_probe_rtt(sender, bbr.rtt, new_round, now)
    bbr.rtt = np.inf
    _pace(sender, modes.pacing_gain(bbr) * path.bandwidth(bbr))
    cwnd = _window(sender, acked, lost)
    sender.cwnd = min(cwnd, LEAST_WINDOW) if bbr.mode == PROBE_RTT else cwnd


@part
def on_loss(sender: Record) -> None:
    modes.save_cwnd(sender)


@part
def on_timeout(sender: Record, now: float) -> None:
    """It counts as the end of a round."""
    sender.bbr.prior_state, sender.bbr.full_bw = CA_LOSS, 0.0
    policer.watch(sender, sender.lost, np.True_, np.False_)


@part
def on_undo(sender: Record) -> None:
    sender.bbr.full_bw, sender.bbr.flat_rounds = 0.0, 0
    policer.forget(sender.bbr)
