"""The `[[regions]]` of a scenario: a regional server between some players and the server."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.ranges import read_range
from mpfl_sim.games.base import MAX_PLAYERS
from mpfl_sim.protocols.protocol import Region
from mpfl_sim.scenario.network import HostSpec
from mpfl_sim.spec import Count, Index

MAX_REGIONAL_ROUNDS = 10_000


def _spelt_out(players: Any) -> Any:
    remedy = "No game has so many players. Check its ends."
    return (isinstance(players, str) and read_range("", players, MAX_PLAYERS, remedy)) or players


class RegionSpec(HostSpec):
    players: Annotated[tuple[Index, ...], Field(min_length=1), BeforeValidator(_spelt_out)]
    rounds: Annotated[Count, Field(le=MAX_REGIONAL_ROUNDS)] = 1


def resolve_regions(specs: Sequence[RegionSpec], players: int) -> tuple[Region, ...]:
    """Their nodes follow the server's."""
    homes: dict[int, int] = {}
    for number, spec in enumerate(specs):
        key = f"regions[{number}].players"
        for player in spec.players:
            if player >= players:
                raise InputError(f"there is no player {player}. Players count from 0, so give 0 to {players - 1}.", key)
            if player in homes:
                raise InputError(f"player {player} is in region {homes[player]} already. List it once.", key)
            homes[player] = number
    return tuple(Region(players + 1 + k, tuple(sorted(spec.players)), spec.rounds) for k, spec in enumerate(specs))
