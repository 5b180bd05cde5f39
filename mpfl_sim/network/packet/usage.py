"""A window that is not used does not grow, and decays (RFC 5681 §4.1 and RFC 2861, as Linux has them)."""

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import INITIAL_WINDOW
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.tables import NONE


@part
def current_ssthresh(sender: Record) -> int:
    """The threshold to keep when the window is lowered for any reason but loss."""
    return max(sender.ssthresh, sender.cwnd // 2 + sender.cwnd // 4)


@part
def restart_if_idle(sender: Record, now: float) -> None:
    """Halve the window for each timeout that has passed since the last segment was sent."""
    idle, period = now - sender.last_sent, sender.rto
    if not sender.restarts or sender.snd_una < sender.snd_nxt or idle <= period:
        return
    sender.ssthresh = current_ssthresh(sender)
    least = min(INITIAL_WINDOW, sender.cwnd)
    while idle > period and sender.cwnd > least:
        idle -= period
        sender.cwnd = max(sender.cwnd // 2, least)
    sender.cwnd_stamp, sender.cwnd_used = now, 0


@part
def may_grow(sender: Record) -> bool:
    return sender.is_cwnd_limited or (sender.cwnd < sender.ssthresh and sender.cwnd < 2 * sender.max_packets_out)


@part
def note_usage(sender: Record, limited: bool, healthy: bool, now: float) -> None:
    """After sending, record whether the window was the limit. If not for a whole timeout, lower it halfway."""
    outstanding = sender.snd_nxt - sender.snd_una
    if (
        limited
        or sender.snd_una >= sender.cwnd_usage_seq
        or (not sender.is_cwnd_limited and outstanding > sender.max_packets_out)
    ):
        sender.is_cwnd_limited, sender.max_packets_out, sender.cwnd_usage_seq = limited, outstanding, sender.snd_nxt
    if may_grow(sender) or not sender.restarts:
        sender.cwnd_stamp, sender.cwnd_used = now, 0
        return
    sender.cwnd_used = max(sender.cwnd_used, outstanding)
    if now - sender.cwnd_stamp >= sender.rto:
        if healthy and sender.first_message == NONE:
            used = max(sender.cwnd_used, INITIAL_WINDOW)
            if used < sender.cwnd:
                sender.ssthresh = current_ssthresh(sender)
                sender.cwnd = (sender.cwnd + used) // 2
            sender.cwnd_used = 0
        sender.cwnd_stamp = now
