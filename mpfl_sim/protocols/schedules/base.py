"""A schedule answers a few questions for the one server process. The defaults are the barrier's answers."""

from collections.abc import Iterable
from math import inf
from typing import Any, ClassVar

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.spec import Count, Family


class Roster:
    """What the server knows of the players, just after a publication."""

    def __init__(self, players: int, offline: set[int], rng: np.random.Generator) -> None:
        self.players, self.offline, self.rng = players, offline, rng
        self.round = 0
        self.arrived: list[int] = []  # those whose new action joined this publication
        self.waiting: dict[int, None] = {}  # all that await a reply
        self.updates = [-1] * players  # how many of each player's updates were published
        self.fewest = -1  # the least of those
        self.fewest_rose = False  # whether that least went up at this publication
        self._slowest = players  # how many players have that least

    def publish(self, round: int, arrived: list[int], unheard: Iterable[int] = ()) -> None:
        """Those `unheard` stand at their start, which counts as theirs."""
        self.round, self.arrived = round, arrived
        self.waiting |= dict.fromkeys(arrived)
        for player in (*arrived, *unheard):
            self._slowest -= self.updates[player] == self.fewest
            self.updates[player] += 1
        self.fewest_rose = not self._slowest
        if self.fewest_rose:
            self.fewest += 1
            self._slowest = self.updates.count(self.fewest)


class Schedule(Family):
    default_kind: ClassVar[str] = "barrier"
    # Whether it draws from `roster.rng`, so that each trial needs a timeline of its own.
    random: ClassVar[bool] = False
    # Whether round 0 goes on without those that are offline, or that outlast its patience.
    hurries: ClassVar[bool] = False
    # Whether a free one of its `places` is filled at once. Otherwise they are drawn anew for each round.
    refills: ClassVar[bool] = False
    # Whether a round stands for all the players, so that a shared model takes the whole of its mean change.
    averages: ClassVar[bool] = False
    # Whether its `memory` is all that it goes by, so that a timeline may be repeated. Each class must say so itself.
    repeats: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.repeats = vars(cls).get("repeats", False)
        super().__pydantic_init_subclass__(**kwargs)

    def recipients(self, roster: Roster) -> list[int]:
        """Which of the waiting players are sent this publication."""
        return list(roster.waiting)

    def needed(self, roster: Roster) -> int:
        """How many new actions make the next one. It never waits for more than are being computed."""
        return roster.players

    def patience(self) -> float:
        """The seconds after a publication from which `least` new actions are enough."""
        return inf

    def least(self) -> int:
        return 1

    @property
    def overlaps(self) -> bool:
        """Whether players compute while their last action is on its way."""
        return False

    @property
    def places(self) -> int:
        """Where the server draws those who work, in place of asking `recipients`: how many. Otherwise 0."""
        return 0

    @property
    def drops(self) -> bool:
        """Whether work that misses its round is abandoned."""
        return False

    def memory(self, roster: Roster) -> list[int]:
        """If it `repeats`: what its answers depend on, besides who waits and who is offline."""
        return []

    def check(self, players: int) -> None:
        """Refuse parameters that do not suit so many players."""

    def in_lockstep(self, players: int) -> bool:
        """Whether every round has one update from every player, as the theorems assume."""
        return False


class Concurrent(Schedule):
    """With `concurrency`, at most so many are at work. A free place goes to a random player that is online and idle."""

    concurrency: Count | None = None
    hurries = refills = True

    @property
    def places(self) -> int:
        return self.concurrency or 0

    def check(self, players: int) -> None:
        check_count(self.places, players, "concurrency")


def check_count(count: int, players: int, key: str = "count") -> None:
    if count > players:
        raise InputError(f"{count:,} is more than the {players:,} players. Lower it.", key)
