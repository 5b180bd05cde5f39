"""Publish each action as it arrives. A player more than `max_staleness` updates ahead of the slowest waits."""

from typing import Literal

from mpfl_sim.protocols.schedules.base import Roster, Schedule
from mpfl_sim.spec import Index


class Async(Schedule):
    kind: Literal["async"] = "async"
    max_staleness: Index | None = None
    repeats = True

    def needed(self, roster: Roster) -> int:
        return 1

    def recipients(self, roster: Roster) -> list[int]:
        if self.max_staleness is None:
            return roster.arrived
        candidates = roster.waiting if roster.fewest_rose else roster.arrived
        return [player for player in candidates if roster.updates[player] - roster.fewest <= self.max_staleness]

    def memory(self, roster: Roster) -> list[int]:
        return [] if self.max_staleness is None else [updates - roster.fewest for updates in roster.updates]
