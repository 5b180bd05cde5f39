"""The `[players]` table. Each key is one value for all, a list, or a distribution."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import PlainValidator, SkipValidation, model_validator

from mpfl_sim.base.errors import InputError, at_key, listed, name_players, printable, quoted, suggest
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.fields import fold, read_unit
from mpfl_sim.inputs.naming import ByKey, NamesColumns
from mpfl_sim.inputs.player_table import PLAYER_FIELDS, PlayerTable, read_player_table
from mpfl_sim.inputs.profiles import PROFILES
from mpfl_sim.inputs.traces import TraceFile, TraceKeys, read_trace
from mpfl_sim.network.census import Column
from mpfl_sim.network.layout import Setting
from mpfl_sim.network.linux import QUEUE_PACKETS
from mpfl_sim.scenario.distributions import Distribution
from mpfl_sim.scenario.scale import ScaleSpec
from mpfl_sim.scenario.settings import ENGINE_UNITS, Key, median
from mpfl_sim.spec import (
    File,
    for_each,
    one_or_list,
    read_loss,
    read_name,
    read_queue,
    read_rate,
    read_size,
)

DEFAULTS = {"step_time": Seconds(0.001), "latency": Seconds(0), "uplink": BitRate(inf), "downlink": BitRate(inf)}
_OF_THE_TABLE = ("file", "exceptions", *NamesColumns.model_fields)  # the keys that have no value for each player


def _read_profile(value: Any) -> str:
    name = read_name(value).strip().casefold()
    if name not in PROFILES:
        raise InputError(f"{quoted(value)} is not a link profile. {suggest(name, PROFILES)}")
    return name


class TraceSpec(NamesColumns):
    trace: File
    format: str | None = None
    unit: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    offset: Annotated[
        Seconds | Literal["random"],
        PlainValidator(lambda value: value if value == "random" else Seconds.parse(value)),
    ] = Seconds(0)

    def reading(self, link: str) -> TraceFile:
        """As an "uplink" or a "downlink". `unit` is short for `units.rate`, and `time_unit` for `units.time`."""
        units = ByKey(self.naming.units)
        for short, key, kind in (("unit", "rate", BitRate), ("time_unit", "time", Seconds)):
            if (unit := getattr(self, short)) is not None:
                with at_key(short):
                    if key in units:
                        raise InputError("units gives this too. Keep one of the two.")
                    units[key] = read_unit(unit, kind)
        keys = TraceKeys(self.format, self.time_format, self.naming._replace(units=units))
        return read_trace(self.trace, keys)[link]


def _per_player(read: Callable[[Any], float], traces: bool = False) -> Any:
    def read_one(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return read(value)
        if traces and "distribution" not in value:
            spec = TraceSpec.parse(value)
            spec.reading("uplink")
            return spec
        return Distribution.read(value, read)

    return PlainValidator(one_or_list(read_one))


class PlayersSpec(NamesColumns):
    file: File | None = None
    name: Annotated[Any, PlainValidator(one_or_list(read_name))] = None
    site: Annotated[Any, PlainValidator(one_or_list(read_name))] = None
    profile: Annotated[Any, PlainValidator(one_or_list(_read_profile))] = None
    step_time: Annotated[Any, _per_player(Seconds.parse)] = None
    overhead: Annotated[Any, _per_player(Seconds.parse)] = None
    latency: Annotated[Any, _per_player(Seconds.parse)] = None
    uplink: Annotated[Any, _per_player(read_rate, traces=True)] = None
    downlink: Annotated[Any, _per_player(read_rate, traces=True)] = None
    action_size: Annotated[Any, _per_player(read_size)] = None
    loss: Annotated[Any, _per_player(read_loss)] = None
    uplink_queue: Annotated[Any, PlainValidator(one_or_list(read_queue))] = None
    downlink_queue: Annotated[Any, PlainValidator(one_or_list(read_queue))] = None
    # By key, then by the player's number as text. `--set players.KEY[i]=…` is kept here.
    exceptions: Annotated[dict[str, dict[str, Any]] | None, SkipValidation()] = None

    @model_validator(mode="after")
    def _names_its_columns(self) -> Self:
        self.check_naming(PLAYER_FIELDS if self.file else None, "players.file")
        return self

    def table(self) -> PlayerTable | None:
        return read_player_table(self.file, self.naming) if self.file else None

    @property
    def sized(self) -> bool:
        """Whether any player is given an `action_size`."""
        table = self.table()
        return self.action_size is not None or "action_size" in {
            *(self.exceptions or ()),
            *(table.columns if table else ()),
        }

    @classmethod
    def own_keys(cls) -> list[str]:
        """Those of which each player has a value."""
        return [key for key in cls.model_fields if key not in _OF_THE_TABLE]

    @model_validator(mode="before")
    @classmethod
    def _read_exceptions(cls, table: Any) -> Any:
        """Before the fields, so that an error names `KEY[i]`, as the user typed it."""
        if not isinstance(table, Mapping) or (given := table.get("exceptions")) is None:
            return table
        if not isinstance(given, Mapping) or not all(isinstance(values, Mapping) for values in given.values()):
            raise InputError('write these by key and player, as in { uplink = { 3 = "1 Mbit/s" } }.', "exceptions")
        read = {key: dict(cls._read_exception(key, *item) for item in values.items()) for key, values in given.items()}
        return {**table, "exceptions": {key: values for key, values in read.items() if values} or None}

    @classmethod
    def _read_exception(cls, key: str, player: Any, value: Any) -> tuple[str, Any]:
        place = printable(f"{key}[{player}]")
        if key not in cls.own_keys():
            raise InputError(f"a player has no such key. {suggest(str(key), cls.own_keys())}", place)
        if not str(player).isdecimal() or len(str(player)) > 9:
            raise InputError("this is not a player. Give its number, counted from 0.", place)
        if isinstance(value, list | tuple):
            raise InputError("this is one player's value. Give one, not a list.", place)
        try:
            return str(int(player)), getattr(cls.parse({key: value}), key)
        except InputError as error:
            raise InputError(error.problem, place + error.key.removeprefix(key)) from None


def _in_order_of(names: Sequence[str], cells: dict[str, tuple[Any, ...]]) -> dict[str, tuple[Any, ...]]:
    """A table that names the game's players may list them in any order."""
    rows = {fold(name or ""): row for row, name in enumerate(cells.get("name", ()))}
    order = [rows.get(fold(name), -1) for name in names]
    if sorted(order) != list(range(len(names))):
        return cells
    return {key: tuple(column[row] for row in order) for key, column in cells.items()}


def _named(names: Sequence[str], given: list[str | None]) -> list[str]:
    """A player may have a new name, but not that of another, whose values it would then have too."""
    places = {fold(name): player for player, name in enumerate(names)}
    for own, name in zip(names, given, strict=True):
        if name and fold(name) != fold(own) and fold(name) in places:
            problem = f"{quoted(name)} stands where the data has {quoted(own)}. Use its sorted names: {listed(names)}."
            raise InputError(problem, "name")
    return [name or own for own, name in zip(names, given, strict=True)]


class Fleet:
    """Each player's value of each key: from an exception, its table row, the key, its profile, or the default."""

    def __init__(
        self, spec: PlayersSpec, dims: list[int], scale: ScaleSpec, names: Sequence[str] | None = None
    ) -> None:
        """`names` are those that the game has for its players."""
        self.players = count = len(dims)
        self.warnings: list[str] = []
        self.defaulted: list[str] = []
        self.filled: dict[str, str] = {}  # the players whose cell in each column is blank
        self._spec, self._cells, self._scale = spec, self._read_table(spec), scale
        if names:
            self._cells = _in_order_of(names, self._cells)
        self.exceptions = {key: self._excepted(key) for key in spec.own_keys()}
        self.values: dict[str, list[Any]] = {key: self._given(key) for key in spec.own_keys()}
        if names:
            self.values["name"] = _named(names, self.values["name"])
        for player in self.exceptions["profile"]:
            if all(self.values[key][player] is not None for key in ("latency", "uplink", "downlink")):
                self.warnings.append(f"players.profile[{player}] has no effect: its latency and rates are all given.")
        profiles = [PROFILES.get(name) for name in self.values["profile"]]
        defaults: dict[str, list[Any]] = {key: [default] * count for key, default in DEFAULTS.items()}
        defaults |= {"action_size": [Bytes(8 * dim) for dim in dims], "loss": [0.0] * count}
        defaults["overhead"] = [Seconds(0)] * count
        defaults |= {"uplink_queue": [None] * count, "downlink_queue": [QUEUE_PACKETS] * count}
        for key in ("latency", "uplink", "downlink"):
            pairs = zip(self.values[key], profiles, strict=True)
            self.values[key] = [getattr(profile, key, None) if value is None else value for value, profile in pairs]
        for key in ("site", *defaults):
            if None in self.values[key]:
                self._refuse_blank(key, self.values[key].index(None))
                pairs = zip(self.values[key], defaults.get(key, self.values[key]), strict=True)
                self.values[key] = [default if value is None else value for value, default in pairs]
                self.defaulted.append(key)

    def _read_table(self, spec: PlayersSpec) -> dict[str, tuple[Any, ...]]:
        if spec.file is None:
            return {}
        with at_key("file"):
            table = read_player_table(spec.file, spec.naming)
            if table.rows != self.players:
                raise InputError(
                    f"{quoted(spec.file.name)} lists {table.rows} players, but the game has {self.players}. "
                    "Change the game's players, or the table."
                )
        return table.columns

    def _excepted(self, key: str) -> dict[int, Any]:
        values = {int(player): value for player, value in (self._spec.exceptions or {}).get(key, {}).items()}
        if (last := max(values, default=0)) >= self.players:
            raise InputError(
                f"there is no player {last}. Players count from 0, so give 0 to {self.players - 1}.", f"{key}[{last}]"
            )
        return values

    def ordinary(self, key: str) -> list[Any]:
        """The values of the players for whom no exception is made."""
        own = {*self.exceptions[key], *self.exceptions["profile"]}
        return [value for player, value in enumerate(self.values[key]) if player not in own]

    def _given(self, key: str) -> list[Any]:
        values = for_each(getattr(self._spec, key), self.players, key)
        cells = self._cells.get(key, (None,) * self.players)
        if None not in cells and values[0] is not None:
            self.warnings.append(f"players.{key} has no effect: the player table gives that for every player.")
        cells = tuple(self.exceptions[key].get(player, cell) for player, cell in enumerate(cells))
        if key in self._cells and None in cells and key not in ("name", "profile"):
            self.filled[key] = name_players(player for player, cell in enumerate(cells) if cell is None)
        return [value if cell is None else cell for cell, value in zip(cells, values, strict=True)]

    def _refuse_blank(self, key: str, player: int) -> None:
        """A default stands in only for a key that nobody has."""
        if self._spec.file and (key in self._cells or any(value is not None for value in self.ordinary(key))):
            raise InputError(
                f"{quoted(self._spec.file.name)} leaves the {key} of player {player} blank. "
                f"Fill the cell, or set players.{key} for the blanks.",
                "file",
            )

    @property
    def all_take_time(self) -> bool:
        """Whether every player's update does, typically, or its messages."""
        keys = zip(self.values["step_time"], self.values["latency"], strict=True)
        return all(any(median(value) if isinstance(value, Distribution) else value for value in own) for own in keys)

    @cached_property
    def _keys(self) -> dict[str, Key]:
        return {key: Key(key, self.values[key], self._scale.factor(key)) for key in ENGINE_UNITS}

    def varies(self, key: str) -> bool:
        """Whether the key's values differ from trial to trial."""
        return self._keys[key].varies

    @property
    def random(self) -> bool:
        return any(map(self.varies, ENGINE_UNITS))

    def in_engine_units(self, key: str, draws: np.ndarray) -> np.ndarray:
        return self._keys[key].in_engine_units(draws)

    def settings(self, key: str, seed: int, trial: int) -> Column[Setting]:
        """The key's values in one trial, in the engine's units."""
        return self._keys[key].settings(seed, trial)
