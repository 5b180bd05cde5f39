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
    sender.plateau, sender.epoch, sender.least_delay, sender.left_slow_start = 0.0, NO_EPOCH, np.inf, False
    _start_round(sender, now)


@part
def _start_round(sender: Record, now: float) -> None:
    sender.round_start = sender.train_end = now
    sender.round_end, sender.round_delay, sender.round_samples = sender.next_sequence, np.inf, 0


@part
def sample_delay(sender: Record, rtt: float, now: float) -> None:
    """End slow start once a round's train of acknowledgements lasts half a round trip, or its delay has risen."""
    sender.least_delay = min(sender.least_delay, rtt)
    if sender.window >= sender.threshold or sender.left_slow_start:
        return
    if sender.unacked > sender.round_end:
        _start_round(sender, now)
    if sender.window < _HYSTART_WINDOW:
        return
    if now - sender.train_end <= _TRAIN_GAP_S:
        sender.train_end = now
        sender.left_slow_start = now - sender.round_start > (sender.least_delay + _TRAIN_ALLOWANCE_S) / 2
    sender.round_delay = min(sender.round_delay, rtt)
    if sender.round_samples < _DELAY_SAMPLES:
        sender.round_samples += 1
    elif sender.round_delay > sender.least_delay + min(max(sender.least_delay / 8, _LEAST_RISE_S), _MOST_RISE_S):
        sender.left_slow_start = True
    if sender.left_slow_start:
        sender.threshold = sender.window


@part
def _acks_for_a_segment(sender: Record, acked: int, now: float) -> int:
    """The pace that reaches the cubic's value a round trip from now, or Reno's window if that is more."""
    window = sender.window
    if sender.epoch == NO_EPOCH:
        sender.epoch, sender.reno_window, sender.reno_credit, sender.epoch_peak = now, window, 0, window
        sender.cubic_origin = max(sender.plateau, window)
        sender.cubic_k = ((sender.cubic_origin - window) / _C) ** (1 / 3)
    sender.epoch_age = now - sender.epoch
    ahead = sender.epoch_age + min(sender.least_delay, sender.smoothed_rtt) - sender.cubic_k
    sender.reno_credit += acked
    reno_acks = max(int(window / _RENO_GAIN), 1)
    sender.reno_window += (sender.reno_credit - 1) // reno_acks
    sender.reno_credit = (sender.reno_credit - 1) % reno_acks + 1
    target = sender.cubic_origin + np.trunc(_C * ahead * ahead * ahead)
    sender.epoch_peak = max(sender.epoch_peak, window)
    sender.outrun = target >= 2 * sender.epoch_peak  # so the pace is the fastest, however old the epoch grows
    gap = max(target, sender.reno_window) - window
    enough = int(window / gap) if gap > 0 else 100 * window
    return max(enough if sender.plateau else min(enough, _MOST_ACKS_AT_FIRST), _FEWEST_ACKS)


@part
def grow(sender: Record, acked: int, now: float) -> None:
    if sender.window < sender.threshold:
        step = min(acked, sender.threshold - sender.window)
        sender.window += step
        acked -= step
        if not acked:
            return
    # Linux counts acknowledged segments, and adds one to the window when they are enough at the present pace.
    enough = _acks_for_a_segment(sender, acked, now)
    if sender.credit >= enough:
        sender.credit = 0
        sender.window += 1
    sender.credit += acked
    sender.window += sender.credit // enough
    sender.credit %= enough


@part
def back_off(sender: Record) -> None:
    """Lower the threshold after a loss, with fast convergence (§4.7)."""
    window = sender.window
    sender.plateau = np.floor(window * (1 + _BETA) / 2) if window < sender.plateau else window
    sender.threshold, sender.epoch, sender.credit = max(int(window * _BETA + 1e-9), 2), NO_EPOCH, 0


@part
def resume(sender: Record, now: float) -> None:
    """Time spent idle does not count towards growth (§5.8)."""
    if sender.epoch != NO_EPOCH:
        sender.epoch = min(sender.epoch + (now - sender.last_sent), now)
