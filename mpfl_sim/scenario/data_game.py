"""`game.kind = "data"`: from a table to each player's training and test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from mpfl_sim.base.errors import InputError, at_key, counted, in_source, listed, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS
from mpfl_sim.games.base import MAX_PLAYERS, Game, GameSpec, PlayerCount, check_size
from mpfl_sim.games.data import DataGame
from mpfl_sim.games.rows import Rows, deal, hold_out
from mpfl_sim.inputs.frames import SKLEARN, as_file, read_frame
from mpfl_sim.inputs.samples import Samples, Values
from mpfl_sim.learning.step_sizes import Auto
from mpfl_sim.spec import Flag, Name, NonNegative, Positive, read_file, read_share

_ALPHA, _STRATA = 0.5, 10
_FEWEST_TO_TELL = 20  # classes, before so many of them suggest a number


def _read_source(value: Any) -> InputFile | str:
    if isinstance(value, str) and value.casefold().startswith(SKLEARN):
        return value.casefold()
    return as_file(value) if hasattr(value, "to_parquet") else read_file(value)


def _read_test(value: Any) -> float | str:
    if not isinstance(value, bool) and (share := read_share(value, 0.99)) is not None:
        return share
    if isinstance(value, str) and read_share(value, np.inf) is None:
        return value
    raise InputError(f"{quoted(value)} is not allowed. Give a share under 1, such as 0.25, or the name of a column.")


class DataSpec(GameSpec):
    kind: Literal["data"] = "data"
    file: Annotated[InputFile | str, PlainValidator(_read_source)]
    target: Name = "target"
    model: Literal["logistic", "ridge"] = "logistic"
    player: Name | None = None
    players: PlayerCount | None = None
    split: Literal["dirichlet", "even"] | None = None
    alpha: Annotated[Positive, Field(ge=1e-3, le=1e9)] | None = None
    test: Annotated[float | str, PlainValidator(_read_test)] = 0.25
    coupling: Annotated[NonNegative, Field(le=1e6)] = 1.0
    weight_decay: Annotated[NonNegative, Field(le=1e6)] = 1e-3
    standardise: Flag = True
    features: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None

    defaults = {"server": {"sends": "needed"}, "algorithm": {"step_size": Auto()}}  # noqa: RUF012
    model_keys = "coupling", "weight_decay", "standardise", "features"

    @classmethod
    def hint(cls, key: str) -> str:
        return 'Did you mean "standardise"?' if key == "standardize" else super().hint(key)

    @model_validator(mode="after")
    def _has_players(self) -> Self:
        if self.player is None and self.players is None:
            raise InputError("whose are the rows? Name a column, or set players for a random split.", "player")
        if self.player is not None and self.players is not None:
            raise InputError("the column that game.player names decides the players. Remove one of them.", "players")
        return self

    @property
    def _name(self) -> str:
        return self.file if isinstance(self.file, str) else self.file.name

    def _data(self) -> "_Data":
        """Games that differ only in their penalties share it."""
        return _prepare(self.model_copy(update=dict.fromkeys(("coupling", "weight_decay", "mu", "ell", "l_max"))))

    def create(self, rng: np.random.Generator) -> Game:
        data = self._data()
        game = DataGame(data.train, data.test, data.classes, self.weight_decay, self.coupling, data.names)
        game.file_notes, game.warnings = {self._name: data.notes}, (*data.warnings, *self._idle_keys())
        return game

    def _idle_keys(self) -> Iterator[Note]:
        for key in ("split", "alpha"):
            if getattr(self, key) and self.player is not None:
                yield Note("no-effect", f"game.{key} has no effect: the column {quoted(self.player)} splits the rows.")
        if self.alpha and self.split == "even":
            yield Note("no-effect", 'game.alpha has no effect on an even split. Set game.split = "dirichlet".')

    def default_measure(self, game: Game, epsilon: float | None) -> str:
        """A job of fixed length is judged by its test rows, and so needs no equilibrium."""
        if not epsilon and game.on_rows and len(game.on_rows.test.targets) > 0:
            return TEST_ERROR if self.model == "logistic" else TEST_LOSS
        return super().default_measure(game, epsilon)

    def varies_with_seed(self) -> bool:
        return (self.players or 0) > 1 or (isinstance(self.test, float) and self.test > 0)


@dataclass(frozen=True)
class _Data:
    train: Rows
    test: Rows
    classes: int
    names: tuple[str, ...] | None
    notes: list[str]
    warnings: list[Note]


@lru_cache(maxsize=1)
def _prepare(spec: DataSpec) -> _Data:
    with at_key("file"), in_source(spec._name):
        samples = Samples(read_frame(spec.file, spec.target))
    places, chosen = _places(spec, samples)
    with at_key("file"), in_source(spec._name):
        target = _target(spec, samples, places["target"])
        owners = samples.values(places["player"], names=True).as_labels() if "player" in places else None
        marked = samples.flags(places["test"]) if "test" in places else None
        if not (features := samples.features(chosen, list(places.values()))):
            raise InputError("no column is left as a feature. Add some, or name them in game.features.")
    owned, tested = _split(spec, target, owners, marked)
    players, width = int(owned.max()) + 1, sum(values.width for values in features) + 1
    check_size(samples.rows * width, "file", "Use fewer rows, or fewer features.")
    check_size(8 * players * width * target.width, "file", "Use fewer players, features or classes.")
    train, test = _rows(features, target, owned, tested, spec.standardise)
    counts = f"{counted(len(train.targets), 'training row')} and {counted(len(test.targets), 'test row')}"
    notes = [f"{counted(players, 'player')} with {counts}, of {counted(width - 1, 'feature')} and an intercept."]
    if target.labels:
        notes.append(f"The classes are {listed(target.labels)}.")
    if texts := [values.heading for values in features if values.labels]:
        notes.append(f"These columns are text, and have a feature for each value: {listed(texts)}.")
    warnings = [note.about(spec._name) for note in samples.warnings]
    return _Data(train, test, target.width, owners.labels if owners else None, notes + samples.notes, warnings)


def _places(spec: DataSpec, samples: Samples) -> tuple[dict[str, int], list[int] | None]:
    """Those of the columns that keys name, and of the features if they are listed."""
    named = [(key, name) for key in ("target", "player", "test") if isinstance(name := getattr(spec, key), str)]
    places: dict[str, int] = {}
    for key, name in named + [(f"features[{number}]", name) for number, name in enumerate(spec.features or ())]:
        with at_key(key), in_source(spec._name):
            place = samples.find(name)
            if other := next((other for other, taken in places.items() if taken == place), None):
                raise InputError(f"game.{other} names {quoted(name)} too. Give each column one use.")
        places[key] = place
    chosen = [places.pop(key) for key in list(places) if key.startswith("features")]
    return places, chosen or None


def _target(spec: DataSpec, samples: Samples, place: int) -> Values:
    values, column = samples.values(place), samples.name(place)
    if not np.ptp(values.numbers):
        only = quoted(values.as_labels().labels[0])
        raise InputError(f"the target is constant: every row has {only}. Name another in game.target.", column)
    if spec.model == "ridge":
        if values.labels:
            problem = f'a regression needs numbers, and the target has {listed(values.labels)}. Use model = "logistic".'
            raise InputError(problem, column)
        return values
    count, fractions = len(np.unique(values.numbers)), (values.numbers % 1).any()
    if count > _FEWEST_TO_TELL and (fractions or count > samples.rows / 4):
        remedy = "Name another in game.target." if values.labels else 'To predict a number, set game.model = "ridge".'
        raise InputError(f"the target has {count:,} different values, too many to be classes. {remedy}", column)
    return values.as_labels()


def _split(
    spec: DataSpec, target: Values, owners: Values | None, marked: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's player, and whether it is for the test."""
    rng, strata = np.random.default_rng(spec.seed), target.numbers
    may_train = np.ones(len(strata), bool) if marked is None else ~marked
    if owners:
        if owners.width > MAX_PLAYERS or owners.width == len(strata) > 1:
            raise InputError(f"its {owners.width:,} values are too many players. Name another column.", "player")
        owned = owners.numbers
        if len(idle := np.flatnonzero(np.bincount(owned[may_train], minlength=owners.width) == 0)):
            who = listed(owners.labels[player] for player in idle)
            raise InputError(f"all the rows of {who} are for the test. Give each player some to train on.", "test")
    else:
        assert spec.players
        if spec.players > may_train.sum():
            raise InputError(f"there are only {counted(may_train.sum(), 'row')} to train on. Lower it.", "players")
        if not target.labels:  # ranges of a number stand in for classes
            strata = np.searchsorted(np.quantile(strata, np.arange(1, _STRATA) / _STRATA), strata)
        owned = deal(strata, spec.players, None if spec.split == "even" else spec.alpha or _ALPHA, may_train, rng)
    return owned, hold_out(owned, float(spec.test), rng) if marked is None else marked


def _rows(
    features: Sequence[Values], target: Values, owned: np.ndarray, tested: np.ndarray, standardise: bool
) -> tuple[Rows, Rows]:
    """The training rows and the test rows, each by player and then in the file's order."""
    order, trained = np.lexsort((owned, tested)), int((~tested).sum())
    matrix = np.ones((len(order), sum(values.width for values in features) + 1))
    for place, column in enumerate(_columns(features, order)):
        if standardise:
            seen = column[:trained]
            column = (column - seen.mean()) / seen.std() if np.ptp(seen) else column - seen[0]
        matrix[:, place] = column
    targets, players = target.numbers[order].astype(float), np.arange(owned.max() + 2)
    train, test = (
        Rows(matrix[part], targets[part], np.searchsorted(owned[order[part]], players))
        for part in (slice(trained), slice(trained, None))
    )
    return train, test


def _columns(features: Sequence[Values], order: np.ndarray) -> Iterator[np.ndarray]:
    for values in features:
        numbers = values.numbers[order]
        yield from ((numbers == code).astype(float) for code in range(values.width)) if values.labels else [numbers]
