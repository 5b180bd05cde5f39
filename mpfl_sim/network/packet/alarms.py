"""What is due, as a binary heap. Each link, hop, receiver and sender has one alarm at most, which can be moved."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.tables import NONE, Record, Tables


@part
def _before(alarm: Record, time: float, kind: int, owner: int) -> bool:
    if alarm.time != time:
        return alarm.time < time
    return alarm.kind < kind if alarm.kind != kind else alarm.owner < owner


@part
def _put(heap: np.ndarray, places: np.ndarray, place: int, time: float, kind: int, owner: int) -> None:
    alarm = heap[place]
    alarm.time, alarm.kind, alarm.owner = time, kind, owner
    places[owner, kind] = place


@part
def _move(heap: np.ndarray, places: np.ndarray, status: Record, kind: int, owner: int, time: float) -> None:
    place = places[owner, kind]
    if time == np.inf:
        if place == NONE:
            return
        places[owner, kind] = NONE
        status.alarms -= 1
        if place == status.alarms:
            return
        last = heap[status.alarms]  # it fills the gap
        time, kind, owner = last.time, last.kind, last.owner
    elif place == NONE:
        place = status.alarms
        status.alarms += 1

    while place and not _before(heap[(place - 1) >> 1], time, kind, owner):
        parent = heap[(place - 1) >> 1]
        _put(heap, places, place, parent.time, parent.kind, parent.owner)
        place = (place - 1) >> 1
    while 2 * place + 1 < status.alarms:
        below = 2 * place + 1
        child = heap[below]
        if below + 1 < status.alarms and _before(heap[below + 1], child.time, child.kind, child.owner):
            below += 1
            child = heap[below]
        if not _before(child, time, kind, owner):
            break
        _put(heap, places, place, child.time, child.kind, child.owner)
        place = below
    _put(heap, places, place, time, kind, owner)


@part
def set_alarm(net: Tables, kind: int, owner: int, time: float) -> None:
    """Infinity cancels."""
    _move(net.alarms, net.places, net.status[0], kind, owner, time)
