"""How the window grows and falls: CUBIC (RFC 9438), and HyStart (Ha and Rhee, 2011) with Linux's defaults."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.fields import Fields, Record, never

_C, _BETA = 0.4, 0.7  # RFC 9438 §5.1 and §4.6
_RENO_GAIN = 3 * (1 - _BETA) / (1 + _BETA)  # §4.3
_FEWEST_ACKS = 2  # the window grows by half at most in a round trip (§4.2)
_MOST_ACKS_AT_FIRST = 20  # and in Linux by 5% at least, until the first loss

_HYSTART_WINDOW = 16  # hystart_low_window
_TRAIN_GAP_S = 0.002  # hystart_ack_delta_us
_TRAIN_ALLOWANCE_S = 0.001  # for offloads that bunch the acknowledgements
_DELAY_SAMPLES = 8
_LEAST_RISE_S, _MOST_RISE_S = 0.004, 0.016

NO_EPOCH = -1.0


def _in_epoch(sender: Record) -> bool:
    return bool(sender["cubic"]["epoch_start"] != NO_EPOCH)


STATE = (
    Fields(floats="w_max", spans="delay_min", counts="cwnd_cnt", goals="end_seq", flags="left_slow_start"),
    Fields(_in_epoch, flags="outrun"),
    Fields(lambda sender: _in_epoch(sender) and sender["cubic"]["outrun"], counts="epoch_peak"),
    # An epoch goes by its age when last read, which stands still unless the window grows.
    Fields(
        lambda sender: _in_epoch(sender) and not sender["cubic"]["outrun"],
        floats="epoch_age k origin",
        counts="w_est ack_cnt",
    ),
    Fields(never, instants="epoch_start"),
    Fields(
        lambda sender: sender["snd_una"] <= sender["cubic"]["end_seq"],
        spans="curr_rtt",
        instants="round_start last_ack",
        counts="sample_cnt",
    ),
)


@part
def start(sender: Record, flow: int, now: float) -> None:
    on_timeout(sender, now)


@part
def on_timeout(sender: Record, now: float) -> None:
    """Start again with no knowledge of the path."""
    cubic = sender.cubic
    cubic.w_max, cubic.epoch_start, cubic.delay_min, cubic.left_slow_start = 0.0, NO_EPOCH, np.inf, False
    cubic.cwnd_cnt = 0
    _start_round(sender, now)


@part
def _start_round(sender: Record, now: float) -> None:
    cubic = sender.cubic
    cubic.round_start = cubic.last_ack = now
    cubic.end_seq, cubic.curr_rtt, cubic.sample_cnt = sender.snd_nxt, np.inf, 0


@part
def on_rtt(sender: Record, rtt: float, now: float) -> None:
    """End slow start once a round's train of acknowledgements lasts half a round trip, or its delay has risen."""
    cubic = sender.cubic
    cubic.delay_min = min(cubic.delay_min, rtt)
    if sender.cwnd >= sender.ssthresh or cubic.left_slow_start:
        return
    if sender.snd_una > cubic.end_seq:
        _start_round(sender, now)
    if sender.cwnd < _HYSTART_WINDOW:
        return
    if now - cubic.last_ack <= _TRAIN_GAP_S:
        cubic.last_ack = now
        cubic.left_slow_start = now - cubic.round_start > (cubic.delay_min + _TRAIN_ALLOWANCE_S) / 2
    cubic.curr_rtt = min(cubic.curr_rtt, rtt)
    if cubic.sample_cnt < _DELAY_SAMPLES:
        cubic.sample_cnt += 1
    elif cubic.curr_rtt > cubic.delay_min + min(max(cubic.delay_min / 8, _LEAST_RISE_S), _MOST_RISE_S):
        cubic.left_slow_start = True
    if cubic.left_slow_start:
        sender.ssthresh = sender.cwnd


@part
def _acks_for_a_segment(sender: Record, acked: int, now: float) -> int:
    """The pace that reaches the cubic's value a round trip from now, or Reno's window if that is more."""
    cubic = sender.cubic
    cwnd = sender.cwnd
    if cubic.epoch_start == NO_EPOCH:
        cubic.epoch_start, cubic.w_est, cubic.ack_cnt, cubic.epoch_peak = now, cwnd, 0, cwnd
        cubic.origin = max(cubic.w_max, cwnd)
        cubic.k = ((cubic.origin - cwnd) / _C) ** (1 / 3)
    cubic.epoch_age = now - cubic.epoch_start
    ahead = cubic.epoch_age + min(cubic.delay_min, sender.srtt) - cubic.k
    cubic.ack_cnt += acked
    reno_acks = max(int(cwnd / _RENO_GAIN), 1)
    cubic.w_est += (cubic.ack_cnt - 1) // reno_acks
    cubic.ack_cnt = (cubic.ack_cnt - 1) % reno_acks + 1
    target = cubic.origin + np.trunc(_C * ahead * ahead * ahead)
    cubic.epoch_peak = max(cubic.epoch_peak, cwnd)
    cubic.outrun = target >= 2 * cubic.epoch_peak  # so the pace is the fastest, however old the epoch grows
    gap = max(target, cubic.w_est) - cwnd
    enough = int(cwnd / gap) if gap > 0 else 100 * cwnd
    return max(enough if cubic.w_max else min(enough, _MOST_ACKS_AT_FIRST), _FEWEST_ACKS)


@part
def grow(sender: Record, acked: int, now: float) -> None:
    cubic = sender.cubic
    if sender.cwnd < sender.ssthresh:
        step = min(acked, sender.ssthresh - sender.cwnd)
        sender.cwnd += step
        acked -= step
        if not acked:
            return
    # Linux counts acknowledged segments, and adds one to the window when they are enough at the present pace.
    enough = _acks_for_a_segment(sender, acked, now)
    if cubic.cwnd_cnt >= enough:
        cubic.cwnd_cnt = 0
        sender.cwnd += 1
    cubic.cwnd_cnt += acked
    sender.cwnd += cubic.cwnd_cnt // enough
    cubic.cwnd_cnt %= enough


@part
def on_loss(sender: Record) -> None:
    """Lower the threshold after a loss, with fast convergence (§4.7)."""
    cubic = sender.cubic
    cwnd = sender.cwnd
    cubic.w_max = np.floor(cwnd * (1 + _BETA) / 2) if cwnd < cubic.w_max else cwnd
    sender.ssthresh, cubic.epoch_start, cubic.cwnd_cnt = max(int(cwnd * _BETA + 1e-9), 2), NO_EPOCH, 0


@part
def on_send(sender: Record, segment: Record, now: float) -> None:
    """Time spent idle does not count towards growth (§5.8)."""
    cubic = sender.cubic
    if not sender.in_flight and cubic.epoch_start != NO_EPOCH:
        cubic.epoch_start = min(cubic.epoch_start + (now - sender.last_sent), now)
