"""A scenario's tables. Each layer owns the tables of its own kinds; the small ones are here."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, PrivateAttr, model_validator

from mpfl_sim.base.documents import shallow
from mpfl_sim.base.errors import InputError, at_key, printable, quoted
from mpfl_sim.base.migration import Earlier
from mpfl_sim.base.ranges import read_range
from mpfl_sim.games.base import GameSpec
from mpfl_sim.games.n_player import NPlayer
from mpfl_sim.learning.algorithm import Algorithm, PearlSgd
from mpfl_sim.learning.compression import Compressor, Uncompressed
from mpfl_sim.protocols import comings  # noqa: F401  # importing a kind registers it
from mpfl_sim.protocols.events import Event
from mpfl_sim.protocols.schedules.barrier import Barrier
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.scenario import data_game  # noqa: F401  # importing a kind registers it
from mpfl_sim.scenario.cost import CostSpec
from mpfl_sim.scenario.network import NetworkSpec, ServerSpec
from mpfl_sim.scenario.peers import PeersSpec
from mpfl_sim.scenario.players import PlayersSpec
from mpfl_sim.scenario.regions import RegionSpec
from mpfl_sim.scenario.scale import ScaleSpec
from mpfl_sim.spec import Count, Family, Index, Period, Positive, Spec, read_share

DEFAULT_ROUNDS, MAX_ROUNDS = 100_000, 10**12
MAX_TRIALS = 10_000

# The tables that have a `kind`.
FAMILIES: dict[str, type[Family]] = {
    "game": GameSpec,
    "algorithm": Algorithm,
    "sync": Schedule,
    "compression": Compressor,
}


class StopSpec(Spec):
    epsilon: Positive | None = None
    error: Annotated[str, Field(strict=True)] | None = None
    rounds: Annotated[Count, Field(le=MAX_ROUNDS)] | None = None
    time: Period | None = None
    percentile: Annotated[float, Field(strict=True, ge=5, le=99)] | None = None


class OutputSpec(Spec):
    every: Annotated[Count, Field(le=MAX_ROUNDS)] | None = None
    spans: Annotated[Index, Field(le=1000)] = 0
    spans_from: Annotated[Index, Field(le=MAX_ROUNDS)] = 0


def _table(value: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{quoted(value)} should be a table, with lines such as {example}.")
    return value


def value_list(key: str, values: Any) -> list[Any]:
    """The values that a key is given in turn."""
    if isinstance(values, str) and (spanned := read_range(key, values)):
        return spanned
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (items := list(values)):
        raise InputError(f"{quoted(values)} is not a list of values. Write one, as in [1, 4].", printable(key))
    shallow({key: items})
    return [item.tolist() if isinstance(item, np.generic | np.ndarray) else item for item in items]


def _read_sweep(value: Any, prefix: str = "") -> dict[str, list[Any]]:
    """A dotted key without quotes arrives as nested tables."""
    grid: dict[str, list[Any]] = {}
    for key, values in _table(value, '"algorithm.local_steps" = [1, 4]').items():
        if isinstance(values, Mapping):
            grid |= _read_sweep(values, f"{prefix}{key}.")
        else:
            grid[prefix + key] = value_list(prefix + key, values)
    return grid


def _read_variants(value: Any) -> dict[str, dict[str, Any]]:
    variants = {}
    for name, changes in _table(value, "[variants.impatient]").items():
        with at_key(printable(name)):
            variants[name] = dict(_table(changes, '"sync.kind" = "async"'))
    return variants


def _read_precision(value: Any) -> float:
    if share := read_share(value, 0.999):
        return share
    raise InputError(f'{quoted(value)} is not a precision. Write a share above 0 and under 1, such as "5%".')


class Scenario(Spec):
    name: Annotated[str, Field(strict=True)] = "scenario"
    seed: Annotated[Index, Field(lt=2**63)] = 0
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    draws: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    precision: Annotated[float, PlainValidator(_read_precision)] | None = None
    game: Annotated[GameSpec, PlainValidator(GameSpec.choose)] = NPlayer()
    algorithm: Annotated[Algorithm, PlainValidator(Algorithm.choose)] = PearlSgd()
    sync: Annotated[Schedule, PlainValidator(Schedule.choose)] = Barrier()
    compression: Annotated[Compressor, PlainValidator(Compressor.choose)] = Uncompressed()
    peers: PeersSpec | None = None
    server: ServerSpec = ServerSpec()
    regions: tuple[RegionSpec, ...] = ()
    players: PlayersSpec = PlayersSpec()
    network: NetworkSpec = NetworkSpec()
    events: tuple[Annotated[Event, PlainValidator(Event.choose)], ...] = ()
    scale: ScaleSpec = ScaleSpec()
    stop: StopSpec = StopSpec()
    cost: CostSpec | None = None
    output: OutputSpec = OutputSpec()
    sweep: Annotated[dict[str, list[Any]], PlainValidator(_read_sweep)] = Field(default_factory=dict)
    variants: Annotated[dict[str, dict[str, Any]], PlainValidator(_read_variants)] = Field(default_factory=dict)

    # Where it came from: for messages, and for the paths in overrides.
    _source: str = PrivateAttr("scenario")
    _folder: Path = PrivateAttr(Path())
    _earlier: Earlier | None = PrivateAttr(None)  # the older folder that it reruns unchanged
    _pinned: dict[str, Any] = PrivateAttr(default_factory=dict)  # a study's overrides, which no variant undoes

    @model_validator(mode="after")
    def _with_the_games_defaults(self) -> Self:
        """They still count as unset, so that another kind of game brings its own."""
        for name, defaults in self.game.defaults.items():
            if name == "server" and (self.peers or self.algorithm.shares_model):  # then it has no choice to make
                continue
            table = getattr(self, name)
            unset = {key: value for key, value in defaults.items() if key not in table.model_fields_set}
            filled = vars(self)[name] = table.model_copy(update=unset)
            filled.model_fields_set.difference_update(unset)
        return self


def table_keys() -> dict[str, list[str]]:
    """The keys of each table, over all its kinds. The top level is the table ""."""
    tables: dict[str, Iterable[type[Spec]]] = {name: family.kinds.values() for name, family in FAMILIES.items()}
    tables |= {"": [Scenario], "peers": [PeersSpec], "server": [ServerSpec], "players": [PlayersSpec]}
    tables |= {"network": [NetworkSpec], "stop": [StopSpec], "cost": [CostSpec], "output": [OutputSpec]}
    tables |= {"scale": [ScaleSpec]}
    return {name: sorted({key for spec in specs for key in spec.model_fields}) for name, specs in tables.items()}
