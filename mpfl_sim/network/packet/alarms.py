"""What is due, as a binary heap. A link, hop or flow has one alarm of each kind at most, which can be moved."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.tables import NONE, OWNER_BITS, Tables


@part
def kind_and_owner(name: int) -> tuple[int, int]:
    return name >> OWNER_BITS, name & ((1 << OWNER_BITS) - 1)


@part
def _before(alarm: Record, time: float, name: int) -> bool:
    return (alarm.time < time) | ((alarm.time == time) & (alarm.name < name))  # with no branch to mispredict


@part
def _put(heap: np.ndarray, places: np.ndarray, place: int, time: float, name: int) -> None:
    alarm = heap[place]
    alarm.time, alarm.name = time, name
    kind, owner = kind_and_owner(name)
    places[owner, kind] = place


@part
def _move(heap: np.ndarray, places: np.ndarray, status: Record, kind: int, owner: int, time: float) -> None:
    place, name = places[owner, kind], (kind << OWNER_BITS) + owner
    if time == np.inf:
        if place == NONE:
            return
        places[owner, kind] = NONE
        status.alarms -= 1
        if place == status.alarms:
            return
        last = heap[status.alarms]  # it fills the gap
        time, name = last.time, last.name
    elif place == NONE:
        place = status.alarms
        status.alarms += 1

    while place and not _before(heap[(place - 1) >> 1], time, name):
        parent = heap[(place - 1) >> 1]
        _put(heap, places, place, parent.time, parent.name)
        place = (place - 1) >> 1
    while 2 * place + 1 < status.alarms:
        below = 2 * place + 1
        if below + 1 < status.alarms:
            below += _before(heap[below + 1], heap[below].time, heap[below].name)
        child = heap[below]
        if not _before(child, time, name):
            break
        _put(heap, places, place, child.time, child.name)
        place = below
    _put(heap, places, place, time, name)


@part
def set_alarm(net: Tables, kind: int, owner: int, time: float) -> None:
    """Infinity cancels."""
    _move(net.alarms, net.places, net.status[0], kind, owner, time)
