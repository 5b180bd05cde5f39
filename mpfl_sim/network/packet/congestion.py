"""The seam for congestion control, after Linux's `tcp_congestion_ops`.

A control is a module, named in `network.controls`. It has:

- `STATE`, the `Fields` that each sender keeps for it, under its name: `sender.cubic`. There must be one at least.
- `SEGMENT_STATE`, if each segment keeps any.
- A `part` for each of the hooks below that it needs.

One that is `rate_based` sets `cwnd` and calls `pacing.set_pacing_rate`, in `start` and `on_ack`. Any other sets
`ssthresh` in `on_loss` and raises `cwnd` in `grow`, and the sender does the rest: recovery, undoing and idling.

The loop is compiled for one control at a time, so none pays for another.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from mpfl_sim.base.compiled import by_record, part
from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.network.packet.fields import Fields, Record

_MODULES = {name: import_module(kind.hooks) for name, kind in CONTROLS.items()}


def state_of(control: str) -> tuple[tuple[Fields, ...], tuple[Fields, ...]]:
    """What it keeps in a sender, and in a segment."""
    return _MODULES[control].STATE, getattr(_MODULES[control], "SEGMENT_STATE", ())


def _hook(nothing: Callable[..., None]) -> Callable[..., Any]:
    default = part(nothing)
    return by_record({name: getattr(module, nothing.__name__, default) for name, module in _MODULES.items()})


@_hook
def start(sender: Record, flow: int, now: float) -> None:
    """The handshake is over."""


@_hook
def on_write(sender: Record) -> None:
    """A message is about to be written."""


@_hook
def on_send(sender: Record, segment: Record, now: float) -> None:
    """A segment is about to enter flight."""


@_hook
def on_delivered(sender: Record, segment: Record) -> None:
    """An acknowledgement tells of this segment."""


@_hook
def on_rtt(sender: Record, rtt: float, now: float) -> None:
    """It has timed a round trip."""


@_hook
def grow(sender: Record, acked: int, now: float) -> None:
    """It is dealt with, outside a recovery, and the window is in use. Not for a control that is rate-based."""


@_hook
def on_ack(sender: Record, acked: int, lost: int, prior_in_flight: int, now: float) -> None:
    """It is dealt with, and has shown so many segments to be lost. Only for a control that is rate-based."""


@_hook
def on_loss(sender: Record) -> None:
    """A recovery or a run of timeouts begins."""


@_hook
def on_timeout(sender: Record, now: float) -> None:
    """All that was in flight is lost, and the window is about to be one segment."""


@_hook
def on_undo(sender: Record) -> None:
    """The recovery or the timeout was needless."""
