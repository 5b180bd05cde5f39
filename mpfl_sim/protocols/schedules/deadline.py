"""Publish when all are in, or when `deadline` has passed since the last publication and `count` are in."""

from typing import Literal

from mpfl_sim.protocols.schedules.base import Schedule, check_count
from mpfl_sim.spec import Count, Period


class Deadline(Schedule):
    kind: Literal["deadline"] = "deadline"
    repeats = hurries = True
    deadline: Period
    count: Count | None = None

    def patience(self) -> float:
        return float(self.deadline)

    def least(self) -> int:
        return self.count or 1

    def check(self, players: int) -> None:
        check_count(self.least(), players)

    def in_lockstep(self, players: int) -> bool:
        return self.count == players
