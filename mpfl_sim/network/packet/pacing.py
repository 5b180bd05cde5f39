"""A rate-based sender spaces its bursts out, by Linux's earliest departure time (tcp_update_skb_after_send)."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import SEGMENT_BYTES
from mpfl_sim.network.packet.bursts import size_bursts_at
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.tables import in_ticks


@part
def set_pacing_rate(sender: Record, rate: float, fewest: int) -> None:
    """In segments a second, and in bursts of so many at least."""
    sender.pacing_rate = rate
    size_bursts_at(sender, rate, fewest)


@part
def note_burst(sender: Record, size: float, now: float) -> None:
    """A burst that left late makes up for it, by half of its own time at most. The first window is not paced."""
    sender.unpaced = max(sender.unpaced - int(np.ceil(size / SEGMENT_BYTES)), 0)
    gap = 0.0 if sender.unpaced else size / (SEGMENT_BYTES * sender.pacing_rate)
    sender.next_send = max(sender.next_send + in_ticks(gap), now + in_ticks(gap / 2))
