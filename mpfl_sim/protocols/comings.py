"""The events by which players keep coming and going: churn, and a table of their spells online."""

from collections.abc import Iterator
from functools import partial
from itertools import count, pairwise
from math import inf
from typing import Literal, Self

from pydantic import model_validator

from mpfl_sim.base.errors import at_key
from mpfl_sim.base.streams import exponentials
from mpfl_sim.inputs.availability import SPELL_FIELDS, Spells, read_spells
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.protocols.events import Event, check_player
from mpfl_sim.protocols.presence import Absence, Presence
from mpfl_sim.protocols.protocol import Protocol, Setup
from mpfl_sim.spec import File, Flag, Index, Period


class Churn(Event):
    """Each player is online and offline in turn, for exponentially distributed times."""

    kind: Literal["churn"] = "churn"
    random = True
    mean_online: Period
    mean_offline: Period
    players: tuple[Index, ...] | None = None
    abandon: Flag = False

    def check(self, setup: Setup) -> None:
        for player in self.players or ():
            check_player(player, setup, "players")

    def cycle_s(self, setup: Setup) -> float:
        return 5 * (self.mean_online + self.mean_offline)

    def start(self, protocol: Protocol, number: int) -> None:
        setup, only = protocol.setup, None if self.players is None else set(self.players)
        streams = exponentials(setup.seed, setup.trial, len(setup.step_times), f"churn {number}")
        online, offline = float(self.mean_online), float(self.mean_offline)

        def absences(player: int) -> Iterator[Absence]:
            draws, end = streams(player), 0.0
            while only is None or player in only:
                start = end + online * next(draws)
                yield start, (end := start + offline * next(draws))

        protocol.add_comings(Presence(protocol, absences, self.abandon))


class Availability(Event, NamesColumns):
    """A player is online only in its spells. They begin again after `period`."""

    kind: Literal["availability"] = "availability"
    file: File
    period: Period | None = None
    time_format: str | None = None
    abandon: Flag = False

    @model_validator(mode="after")
    def _names_its_columns(self) -> Self:
        self.check_naming(SPELL_FIELDS, "file")
        return self

    def spells(self, setup: Setup) -> Spells:
        with at_key("file"):
            return read_spells(self.file, self.naming, self.time_format, self.period, tuple(setup.names))

    def check(self, setup: Setup) -> None:
        self.spells(setup)

    def cycle_s(self, setup: Setup) -> float:
        return self.period or max((own[-1][1] for own in self.spells(setup).online.values() if own), default=0.0)

    def start(self, protocol: Protocol, number: int) -> None:
        absences = partial(self._absences, self.spells(protocol.setup))
        protocol.add_comings(Presence(protocol, absences, self.abandon))

    def _absences(self, spells: Spells, player: int) -> Iterator[Absence]:
        if not (own := spells.online.get(player)):
            yield 0.0, inf
            return
        yield 0.0, own[0][0]
        spells_and_next = pairwise([*own, (own[0][0] + (self.period or inf), inf)])
        gaps = [(end, start) for (_, end), (start, _) in spells_and_next if start > end]
        for shift in count(0.0, float(self.period)) if self.period and gaps else [0.0]:
            yield from ((shift + start, shift + end) for start, end in gaps)
