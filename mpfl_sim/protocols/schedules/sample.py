"""Each round, draw `count` and `extra` of the idle players that are online. Wait for `count`, or until the `deadline`.

Work that misses its round is dropped, or else joins a later one. Its player is not drawn again before that.
"""

from math import inf
from typing import Literal

from mpfl_sim.base.errors import InputError
from mpfl_sim.protocols.schedules.base import Roster, Schedule, check_count
from mpfl_sim.spec import Count, Index, Period


class Sample(Schedule):
    kind: Literal["sample"] = "sample"
    count: Count
    extra: Index = 0
    late: Literal["keep", "drop"] = "keep"
    deadline: Period | None = None
    random = averages = True

    @property
    def places(self) -> int:
        return self.count + self.extra

    @property
    def drops(self) -> bool:
        return self.late == "drop"

    def needed(self, roster: Roster) -> int:
        return self.count

    def patience(self) -> float:
        return float(self.deadline or inf)

    def check(self, players: int) -> None:
        check_count(self.count, players)
        if self.places > players:
            raise InputError(f"with count that makes {self.places:,}, of {players:,} players. Lower it.", "extra")
