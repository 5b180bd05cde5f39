"""Publish each action as it arrives. A player more than `max_staleness` updates ahead of the slowest waits."""

from typing import Literal

from mpfl_sim.base.errors import InputError
from mpfl_sim.protocols.schedules.base import Concurrent, Roster
from mpfl_sim.spec import Index


class Async(Concurrent):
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

    def check(self, players: int) -> None:
        super().check(players)
        if self.concurrency and self.max_staleness is not None:
            problem = "this waits for the slowest player, who under concurrency may not be drawn. Remove one of them."
            raise InputError(problem, "max_staleness")

    def memory(self, roster: Roster) -> list[int]:
        return [] if self.max_staleness is None else [updates - roster.fewest for updates in roster.updates]
