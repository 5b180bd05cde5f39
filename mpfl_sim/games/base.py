"""What every game offers, and the keys that every `[game]` table has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Bytes
from mpfl_sim.games.measures import Distance, Measure, Residual
from mpfl_sim.spec import Count, Family, Index, Positive

if TYPE_CHECKING:
    from mpfl_sim.games.data import DataGame
    from mpfl_sim.games.quadratic import QuadraticGame

MAX_PLAYERS = 100_000
MAX_GAME_BYTES = 1 << 30
SHARED_SOLUTION = "the optimum of one shared model"

Gradient = Callable[[np.ndarray, np.random.Generator | None], np.ndarray]  # from an action and a generator
PlayerCount = Annotated[Count, Field(le=MAX_PLAYERS)]


@dataclass(frozen=True)
class Constants:
    """μ, ℓ and Lmax. Each is None where it is unknown or does not exist."""

    mu: float | None
    ell: float | None
    l_max: float | None
    # Where best responses are known to converge: how fast a minibatch's gradient changes, and how hard the others pull.
    slope: float | None = None
    pull: float | None = None

    def require(self, purpose: str) -> tuple[float, float, float]:
        if self.mu is not None and self.mu <= 0:
            raise InputError(
                f"there is no {purpose} for this game: it is not strongly monotone (μ = {self.mu:.3g}), "
                "so the theorems do not cover it. Give a number, such as 0.01."
            )
        if self.mu is None or self.ell is None or self.l_max is None:
            raise InputError(
                f"there is no {purpose} for this game: its μ, ℓ and Lmax are unknown. "
                "Give a number, or set game.mu, game.ell and game.l_max."
            )
        for key, value in (("mu", self.mu), ("ell", self.ell), ("l_max", self.l_max)):
            if value and not 1e-100 < value < 1e100:
                raise InputError(f"the {purpose} overflows, as game.{key} is {value:.3g}. Give a number, such as 0.01.")
        return self.mu, self.ell, self.l_max


class Game:
    """One instance. Actions are arrays with a row for each trial."""

    samples = 1  # of the player that has most
    names: Sequence[str] | None = None  # of the players
    # Whether each cost depends on the others only through their sum, which then serves as the view.
    summed = False
    solved = True  # whether `equilibrium` is known
    solution = "the equilibrium"  # what people call it
    unsolved = "the game has no `equilibrium` to measure from. Give it one"  # why not, and the remedy
    # Whether its gradient has noise besides that of minibatches, and whether it can also be had without.
    stochastic, has_exact = False, True
    exact_cost: float | None = None  # of an exact gradient, in step times, where the samples do not say
    takes_rng = False  # whether `gradient` draws its noise from the generator that it is given
    constrained = has_costs = runs_user_code = False
    # By their names in `stop.error`.
    measures: Mapping[str, type[Measure]] = {"relative": Distance, "absolute": Distance, "residual": Residual}
    metric_names: tuple[str, ...] = ()  # each is a column of `metrics`, and of a run's history
    warnings: tuple[Note, ...] = ()
    file_notes: Mapping[str, list[str]] = {}  # on how each of its files was read

    def __init__(self, dims: list[int], start: np.ndarray) -> None:
        self.dims, self.players, self.start = dims, len(dims), start
        ends = np.cumsum(dims).tolist()
        self.blocks = [slice(end - dim, end) for dim, end in zip(dims, ends, strict=True)]
        self.equilibrium: np.ndarray

    @property
    def quadratic(self) -> "QuadraticGame | None":
        """Itself, if its costs are quadratic, so that closed forms and the compiled steps apply."""
        return None

    @property
    def on_rows(self) -> "DataGame | None":
        """Itself, if its costs are losses on rows of data, which have compiled steps of their own."""
        return None

    @property
    def shared(self) -> "Game | None":
        """The problem of one model for all players, where the game has a form of its own for that."""
        return None

    @property
    def source(self) -> "Game":
        """The game that has the gradients, where this one only changes what the players see."""
        return self

    def check_equilibrium(self, epsilon: float | None, scale: float) -> Note | None:
        """Where `equilibrium` is only claimed, refuse a false one. Errors are squared distances over `scale`."""
        return None

    def gradient(self, player: int, joint: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """In one trial, and exact where `rng` is None. A quadratic game gives its `costs` instead."""
        raise NotImplementedError

    def gradient_at(
        self, player: int, action: np.ndarray, view: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """The same, from the player's `view`, as a new array. A game that is `summed` must give this itself."""
        start = self.blocks[player].start
        return np.array(self.gradient(player, np.concatenate([view[:start], action, view[start:]]), rng), float)

    def against(self, player: int, view: np.ndarray) -> Gradient:
        """Its gradient for a whole update, in which the view stays as it is. The result is only to be read, at once."""
        return lambda action, rng: self.gradient_at(player, action, view, rng)

    def samples_of(self, player: int) -> int:
        return self.samples

    def metrics(self, joints: np.ndarray) -> np.ndarray:
        """A row for each joint action, and a column for each of `metric_names`."""
        return np.empty((len(joints), 0))

    def player_columns(self, joints: np.ndarray) -> dict[str, np.ndarray]:
        """What it can say of each player, as a mean over these joint actions."""
        return {}

    @property
    def rough_equilibrium(self) -> np.ndarray | None:
        """One that is good enough to be scored, if that is quickly had."""
        return self.equilibrium if self.solved else None

    def needs(self, player: int) -> list[int]:
        """The other players on whom this player's cost depends."""
        return [other for other in range(self.players) if other != player]

    @cached_property
    def columns(self) -> list[np.ndarray]:
        """For each player, where the actions that it needs lie in the joint action."""
        places = np.arange(len(self.start))
        return [
            np.concatenate([places[:0], *(places[self.blocks[other]] for other in self.needs(player))])
            for player in range(self.players)
        ]

    @cached_property
    def model_start(self) -> np.ndarray:
        """Where one shared model starts, if the players' dimensions are equal."""
        return self.total(self.start[None])[0] / self.players

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each player, in a mean of models."""
        return np.ones(self.players)

    @property
    def distance(self) -> float:
        """‖x⁰ − x*‖²."""
        return float(((self.start - self.equilibrium) ** 2).sum())

    @cached_property
    def far(self) -> float:
        """A squared length that only a diverging run reaches."""
        return 1e12 * (1 + float(self.start @ self.start) + (self.distance if self.solved else 0))

    def blown_up(self, point: np.ndarray) -> bool:
        return not point.dot(point) <= self.far

    @cached_property
    def _rng(self) -> np.random.Generator:
        """For the gradients that are no part of any trial."""
        return np.random.default_rng(0)

    def field(self, joints: np.ndarray) -> np.ndarray:
        """F(x) for each row. With its noise, where there is no exact gradient."""
        rng, fields = None if self.has_exact else self._rng, np.empty(joints.shape)
        for joint, field in zip(joints, fields, strict=True):
            for player, (block, view) in enumerate(zip(self.blocks, self.views(joint), strict=True)):
                field[block] = self.gradient_at(player, joint[block], view, rng)
        return fields

    def views(self, joint: np.ndarray) -> Iterator[np.ndarray]:
        """Each player's in turn, in one trial. A sum is formed once."""
        total = self.total(joint[None])[0] if self.summed else None
        for block in self.blocks:
            yield np.concatenate([joint[: block.start], joint[block.stop :]]) if total is None else total - joint[block]

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        """x − Π(x − F(x)) for each row, which is F(x) where there are no constraints."""
        if not self.constrained:
            return self.field(joints)
        return joints - np.array([self.feasible(moved) for moved in joints - self.field(joints)])

    def feasible(self, joint: np.ndarray) -> np.ndarray:
        return np.concatenate([self.project(player, joint[block]) for player, block in enumerate(self.blocks)])

    def project(self, player: int, action: np.ndarray) -> np.ndarray:
        """Π, for one player in one trial."""
        return action

    def cost(self, player: int, joint: np.ndarray) -> float:
        """In one trial, if it `has_costs`."""
        raise NotImplementedError

    def total(self, joint: np.ndarray) -> np.ndarray:
        return joint.reshape(len(joint), self.players, -1).sum(axis=1)

    def view(self, player: int, joint: np.ndarray) -> np.ndarray:
        """All that the player's cost sees of the others."""
        if self.summed:
            return self.total(joint) - joint[:, self.blocks[player]]
        return joint.take(self.columns[player], axis=1)

    @cached_property
    def constants(self) -> Constants:
        return Constants(None, None, None)

    @cached_property
    def curvature(self) -> float | None:
        """The steepest slope of a player's own gradient, from which the search for a step starts."""
        return self.constants.l_max

    def slope(self, batch: int) -> float | None:
        """That of `Constants`, on minibatches of this size."""
        return None

    def jacobian(self) -> np.ndarray:
        """J at the equilibrium, as a D × D array: that of the residual, by central differences."""
        width = 1e-5 * (np.sqrt(self.distance) or 1)
        nudges = width * np.eye(len(self.start))
        return (self.residuals(self.equilibrium + nudges) - self.residuals(self.equilibrium - nudges)).T / (2 * width)

    @cached_property
    def repels(self) -> bool:
        """Whether gradient play leaves the equilibrium, or circles it, however small its step."""
        if (self.constants.mu or 0) > 0 or len(self.start) > 1000:
            return False
        values = np.linalg.eigvals(np.nan_to_num(self.jacobian(), posinf=0, neginf=0))
        return bool(((values.real < 1e-9 * abs(values)) & (abs(values) > 1e-6 * abs(values).max())).any())

    def variance(self, batch: int, noise_std: float) -> float:
        """σ²: the total variance of the stochastic gradient at the equilibrium. NaN where it is unknown."""
        return len(self.start) * noise_std**2


class GameSpec(Family):
    default_kind: ClassVar[str] = "n-player"
    runs_user_code: ClassVar[bool] = False
    defaults: ClassVar[dict[str, dict[str, Any]]] = {}  # its own, for keys of the scenario's other tables
    model_keys: ClassVar[tuple[str, ...]] = ()  # those that change what is learnt, but not how that is scored

    seed: Index = 0
    mu: Positive | None = None
    ell: Positive | None = None
    l_max: Positive | None = None

    def create(self, rng: np.random.Generator) -> Game:
        raise NotImplementedError

    def default_measure(self, game: Game, epsilon: float | None) -> str:
        """Where `stop.error` is unset."""
        return "relative" if game.solved else "residual"

    def varies_with_seed(self) -> bool:
        """Whether the next `seed` gives another game."""
        one, other = self.build(), self.model_copy(update={"seed": self.seed + 1}).build()
        return not (np.array_equal(one.start, other.start) and np.array_equal(one.equilibrium, other.equilibrium))

    def build(self) -> Game:
        return _build(self)

    def constants(self, game: Game) -> Constants:
        """The game's own constants, with those that the scenario overrides."""
        given: dict[str, Any] = {"mu": self.mu, "ell": self.ell, "l_max": self.l_max}
        return replace(game.constants, **{name: value for name, value in given.items() if value})


@lru_cache(maxsize=2)
def _build(spec: GameSpec) -> Game:
    """The points of a study mostly share one game."""
    return spec.create(np.random.default_rng(spec.seed))


def check_size(numbers: float, key: str, remedy: str) -> None:
    if 8 * numbers > MAX_GAME_BYTES:
        size = Bytes(8 * numbers).human() if numbers < 1e15 else "petabytes"
        raise InputError(f"this game needs {size} of memory, and the limit is 1 GiB. {remedy}", key)
