"""What every game offers, and the keys that every `[game]` table has."""

from collections.abc import Mapping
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
    from mpfl_sim.games.quadratic import QuadraticGame

MAX_PLAYERS = 100_000
MAX_GAME_BYTES = 1 << 30

PlayerCount = Annotated[Count, Field(le=MAX_PLAYERS)]


@dataclass(frozen=True)
class Constants:
    """μ, ℓ and Lmax. Each is None where it is unknown or does not exist."""

    mu: float | None
    ell: float | None
    l_max: float | None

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

    samples = 1
    # Whether each cost depends on the others only through their sum, which then serves as the view.
    summed = False
    solved = True  # whether `equilibrium` is known
    # Whether its gradient has noise besides that of minibatches, and whether it can also be had without.
    stochastic, has_exact = False, True
    exact_cost: float | None = None  # of an exact gradient, in step times, where the samples do not say
    takes_rng = False  # whether `gradient` draws its noise from the generator that it is given
    constrained = has_costs = runs_user_code = False
    # By their names in `stop.error`.
    measures: Mapping[str, type[Measure]] = {"relative": Distance, "absolute": Distance, "residual": Residual}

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
    def source(self) -> "Game":
        """The game that has the gradients, where this one only changes what the players see."""
        return self

    def check_equilibrium(self, epsilon: float | None, scale: float) -> Note | None:
        """Where `equilibrium` is only claimed, refuse a false one. Errors are squared distances over `scale`."""
        return None

    def gradient(self, player: int, joint: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """In one trial, and exact where `rng` is None. A quadratic game gives its `costs` instead."""
        raise NotImplementedError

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
        rng, players = None if self.has_exact else self._rng, range(self.players)
        return np.array([np.concatenate([self.gradient(player, joint, rng) for player in players]) for joint in joints])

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
        """σ²: the total variance of the stochastic gradient at the equilibrium."""
        return len(self.start) * noise_std**2


class GameSpec(Family):
    default_kind: ClassVar[str] = "n-player"
    runs_user_code: ClassVar[bool] = False

    seed: Index = 0
    mu: Positive | None = None
    ell: Positive | None = None
    l_max: Positive | None = None

    def create(self, rng: np.random.Generator) -> Game:
        raise NotImplementedError

    def default_measure(self, game: Game | None = None) -> str:
        """Where `stop.error` is unset. `game` is its instance, if that is at hand."""
        return "relative"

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
