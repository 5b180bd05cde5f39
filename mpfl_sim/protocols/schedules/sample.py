"""Each round, draw `count` of the players that are online, and wait for them alone, or until the `deadline`.

One that misses the deadline is not drawn again before it has answered.
"""

from math import inf
from typing import Literal

from mpfl_sim.protocols.schedules.base import Roster, Schedule, check_count
from mpfl_sim.spec import Count, Period


class Sample(Schedule):
    kind: Literal["sample"] = "sample"
    count: Count
    deadline: Period | None = None
    random = averages = canvasses = True

    def recipients(self, roster: Roster) -> list[int]:
        away, idle = roster.offline, roster.waiting
        online = sorted(idle.keys() - away) if away or len(idle) < roster.players else range(roster.players)
        places = roster.rng.choice(len(online), min(self.count, len(online)), replace=False)
        return sorted(online[place] for place in places.tolist())

    def needed(self, roster: Roster) -> int:
        return self.count

    def patience(self) -> float:
        return float(self.deadline or inf)

    def check(self, players: int) -> None:
        check_count(self.count, players)
