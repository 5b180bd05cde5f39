"""Publish when `count` new actions are in. A late one joins the next publication."""

from typing import Literal

from mpfl_sim.protocols.schedules.base import Concurrent, Roster, check_count
from mpfl_sim.spec import Count


class Quorum(Concurrent):
    kind: Literal["quorum"] = "quorum"
    count: Count
    repeats = True

    def needed(self, roster: Roster) -> int:
        return self.count

    def check(self, players: int) -> None:
        super().check(players)
        check_count(self.count, players)

    def in_lockstep(self, players: int) -> bool:
        return self.count == players and not self.concurrency
