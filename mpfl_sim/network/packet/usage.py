"""A window that is not used does not grow, and decays (RFC 5681 §4.1 and RFC 2861, as Linux has them)."""

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import INITIAL_WINDOW
from mpfl_sim.network.packet.tables import NONE, Record
from mpfl_sim.network.packet.timeouts import timeout


@part
def remembered_threshold(sender: Record) -> int:
    """The threshold to keep when the window is lowered for any reason but loss."""
    return max(sender.threshold, sender.window // 2 + sender.window // 4)


@part
def restart_if_idle(sender: Record, now: float) -> None:
    """Halve the window for each timeout that has passed since the last segment was sent."""
    idle, period = now - sender.last_sent, timeout(sender)
    if not sender.restarts or sender.unacked < sender.next_sequence or idle <= period:
        return
    sender.threshold = remembered_threshold(sender)
    least = min(INITIAL_WINDOW, sender.window)
    while idle > period and sender.window > least:
        idle -= period
        sender.window = max(sender.window // 2, least)
    sender.validated, sender.used = now, 0


@part
def may_grow(sender: Record) -> bool:
    return sender.window_limited or (sender.window < sender.threshold and sender.window < 2 * sender.peak_flight)


@part
def note_usage(sender: Record, healthy: bool, now: float) -> None:
    """After sending, record whether the window was the limit. If not for a whole timeout, lower it halfway."""
    limited, outstanding = sender.flying >= sender.window, sender.next_sequence - sender.unacked
    if (
        limited
        or sender.unacked >= sender.usage_until
        or (not sender.window_limited and outstanding > sender.peak_flight)
    ):
        sender.window_limited, sender.peak_flight, sender.usage_until = limited, outstanding, sender.next_sequence
    if may_grow(sender) or not sender.restarts:
        sender.validated, sender.used = now, 0
        return
    sender.used = max(sender.used, outstanding)
    if now - sender.validated >= timeout(sender):
        if healthy and sender.first_message == NONE:
            used = max(sender.used, INITIAL_WINDOW)
            if used < sender.window:
                sender.threshold = remembered_threshold(sender)
                sender.window = (sender.window + used) // 2
            sender.used = 0
        sender.validated = now
