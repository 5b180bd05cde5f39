"""Publish when every player has sent a new action."""

from typing import Literal

from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.spec import Flag


class Barrier(Schedule):
    kind: Literal["barrier"] = "barrier"
    overlap: Flag | None = None
    repeats = averages = True

    @property
    def overlaps(self) -> bool:
        return bool(self.overlap)

    def in_lockstep(self, players: int) -> bool:
        return True
