"""The round-trip estimate and the timeouts that follow from it (RFC 6298 and RFC 8985 §7.2, as Linux has them)."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import LEAST_MARGIN_S, LONGEST_TIMEOUT_S
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.tables import in_ticks

_PROBE_MARGIN_S = 0.002  # Linux's TCP_TIMEOUT_MIN_US
_JIFFY_S = 0.004  # CONFIG_HZ = 250, the kernel's default


@part
def timer_delay(seconds: float) -> float:
    """How long a kernel timer takes on average. It fires at the end of its slot, and longer timers have wider slots."""
    jiffies, slot = max(np.ceil(seconds / _JIFFY_S - 1e-6), 1.0), 1
    while jiffies >= 63 * slot:
        slot *= 8
    return in_ticks((jiffies + slot / 2) * _JIFFY_S)


@part
def set_rto(sender: Record) -> None:
    jiffies = np.ceil((sender.srtt + sender.rttvar) / _JIFFY_S - 1e-6)
    sender.rto = in_ticks(min(jiffies * _JIFFY_S * (1 << min(sender.backoffs, 16)), LONGEST_TIMEOUT_S))


@part
def first_rtt(sender: Record, rtt: float) -> None:
    """The handshake's sample."""
    sender.srtt, sender.min_rtt, sender.mdev = rtt, rtt, rtt / 2
    sender.rttvar = sender.mdev_max = max(4 * sender.mdev, LEAST_MARGIN_S)
    set_rto(sender)


@part
def sample_rtt(sender: Record, rtt: float) -> None:
    """Linux puts the floor under the margin, not under the timeout, and lowers the margin only once a round trip."""
    error = rtt - sender.srtt
    sender.srtt += error / 8
    # A round trip that falls sharply is no reason to wait longer, so it weighs an eighth as much.
    sender.mdev += (abs(error) - sender.mdev) / (32 if -error > sender.mdev else 4)
    sender.mdev_max = max(sender.mdev_max, 4 * sender.mdev)
    sender.rttvar = max(sender.rttvar, sender.mdev_max)
    if sender.snd_una > sender.rtt_seq:
        sender.rttvar -= (sender.rttvar - sender.mdev_max) / 4
        sender.rtt_seq, sender.mdev_max = sender.snd_nxt, LEAST_MARGIN_S
    sender.backoffs = 0
    set_rto(sender)


@part
def probe_timeout(sender: Record) -> float:
    """A lone segment's acknowledgement may be delayed, so it is given longer."""
    alone = sender.snd_nxt - sender.snd_una == 1
    return in_ticks(2 * sender.srtt + (LEAST_MARGIN_S if alone else _PROBE_MARGIN_S))
