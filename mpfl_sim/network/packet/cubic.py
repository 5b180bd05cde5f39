"""How the window grows and falls: CUBIC (RFC 9438), and HyStart (Ha and Rhee, 2011) with Linux's defaults."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.tables import Record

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


@part
def forget(sender: Record, now: float) -> None:
    """Start again with no knowledge of the path."""
    sender.w_max, sender.epoch_start, sender.delay_min, sender.left_slow_start = 0.0, NO_EPOCH, np.inf, False
    _start_round(sender, now)


@part
def _start_round(sender: Record, now: float) -> None:
    sender.round_start = sender.last_ack = now
    sender.end_seq, sender.curr_rtt, sender.sample_cnt = sender.snd_nxt, np.inf, 0


@part
def sample_delay(sender: Record, rtt: float, now: float) -> None:
    """End slow start once a round's train of acknowledgements lasts half a round trip, or its delay has risen."""
    sender.delay_min = min(sender.delay_min, rtt)
    if sender.cwnd >= sender.ssthresh or sender.left_slow_start:
        return
    if sender.snd_una > sender.end_seq:
        _start_round(sender, now)
    if sender.cwnd < _HYSTART_WINDOW:
        return
    if now - sender.last_ack <= _TRAIN_GAP_S:
        sender.last_ack = now
        sender.left_slow_start = now - sender.round_start > (sender.delay_min + _TRAIN_ALLOWANCE_S) / 2
    sender.curr_rtt = min(sender.curr_rtt, rtt)
    if sender.sample_cnt < _DELAY_SAMPLES:
        sender.sample_cnt += 1
    elif sender.curr_rtt > sender.delay_min + min(max(sender.delay_min / 8, _LEAST_RISE_S), _MOST_RISE_S):
        sender.left_slow_start = True
    if sender.left_slow_start:
        sender.ssthresh = sender.cwnd


@part
def _acks_for_a_segment(sender: Record, acked: int, now: float) -> int:
    """The pace that reaches the cubic's value a round trip from now, or Reno's window if that is more."""
    cwnd = sender.cwnd
    if sender.epoch_start == NO_EPOCH:
        sender.epoch_start, sender.w_est, sender.ack_cnt, sender.epoch_peak = now, cwnd, 0, cwnd
        sender.cubic_origin = max(sender.w_max, cwnd)
        sender.cubic_k = ((sender.cubic_origin - cwnd) / _C) ** (1 / 3)
    sender.epoch_age = now - sender.epoch_start
    ahead = sender.epoch_age + min(sender.delay_min, sender.srtt) - sender.cubic_k
    sender.ack_cnt += acked
    reno_acks = max(int(cwnd / _RENO_GAIN), 1)
    sender.w_est += (sender.ack_cnt - 1) // reno_acks
    sender.ack_cnt = (sender.ack_cnt - 1) % reno_acks + 1
    target = sender.cubic_origin + np.trunc(_C * ahead * ahead * ahead)
    sender.epoch_peak = max(sender.epoch_peak, cwnd)
    sender.outrun = target >= 2 * sender.epoch_peak  # so the pace is the fastest, however old the epoch grows
    gap = max(target, sender.w_est) - cwnd
    enough = int(cwnd / gap) if gap > 0 else 100 * cwnd
    return max(enough if sender.w_max else min(enough, _MOST_ACKS_AT_FIRST), _FEWEST_ACKS)


@part
def grow(sender: Record, acked: int, now: float) -> None:
    if sender.cwnd < sender.ssthresh:
        step = min(acked, sender.ssthresh - sender.cwnd)
        sender.cwnd += step
        acked -= step
        if not acked:
            return
    # Linux counts acknowledged segments, and adds one to the window when they are enough at the present pace.
    enough = _acks_for_a_segment(sender, acked, now)
    if sender.cwnd_cnt >= enough:
        sender.cwnd_cnt = 0
        sender.cwnd += 1
    sender.cwnd_cnt += acked
    sender.cwnd += sender.cwnd_cnt // enough
    sender.cwnd_cnt %= enough


@part
def back_off(sender: Record) -> None:
    """Lower the threshold after a loss, with fast convergence (§4.7)."""
    cwnd = sender.cwnd
    sender.w_max = np.floor(cwnd * (1 + _BETA) / 2) if cwnd < sender.w_max else cwnd
    sender.ssthresh, sender.epoch_start, sender.cwnd_cnt = max(int(cwnd * _BETA + 1e-9), 2), NO_EPOCH, 0


@part
def resume(sender: Record, now: float) -> None:
    """Time spent idle does not count towards growth (§5.8)."""
    if sender.epoch_start != NO_EPOCH:
        sender.epoch_start = min(sender.epoch_start + (now - sender.last_sent), now)
