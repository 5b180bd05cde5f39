"""A game that the user writes in Python, quadratic or not."""

import inspect
from contextlib import suppress
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np

from mpfl_sim.base.errors import InputError, at_key, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.plugins import find_game
from mpfl_sim.base.user_code import Mistake, UserFunction, blaming
from mpfl_sim.games.base import Constants, Game, GameSpec
from mpfl_sim.games.claim import check_equilibrium

_PARTS = ("dims", "gradient", "x0")
_OPTIONAL = ("equilibrium", "project", "cost", "exact_cost", "mu", "ell", "l_max")
_REPEATS = 6  # of a gradient, to see whether it varies. Two minibatches may be equal by chance


class PythonGame(Game):
    runs_user_code = True

    def __init__(self, source: Any) -> None:
        with blaming("object"):
            parts: dict[str, Any] = {name: getattr(source, name, None) for name in (*_PARTS, *_OPTIONAL)}
        for name in _PARTS:
            if parts[name] is None:
                raise InputError(
                    f"the game object has no `{name}`. Pass mpfl_sim.load(..., game=obj) an object with "
                    "`dims`, `x0` and `gradient(player, joint)`."
                )
        dims = np.asarray(parts["dims"], dtype=object).tolist()
        if not isinstance(dims, list) or not dims or not all(isinstance(d, int | np.integer) and d >= 1 for d in dims):
            raise InputError("it should list each player's dimension, as whole numbers of 1 or more.", "dims")
        super().__init__([int(dim) for dim in dims], _vector(parts["x0"], sum(dims), "x0"))
        self.solved = parts["equilibrium"] is not None
        if self.solved:
            self.equilibrium = _vector(parts["equilibrium"], sum(dims), "equilibrium")
        self.constants = Constants(*(_number(parts[name], name) for name in ("mu", "ell", "l_max")))
        self.exact_cost = _number(parts["exact_cost"], "exact_cost")
        if self.exact_cost is not None and not 0 < self.exact_cost < 1e15:
            raise InputError(f"{quoted(parts['exact_cost'])} is not allowed. Give a number above 0.", "exact_cost")
        for name in ("gradient", "project", "cost"):
            if parts[name] is not None and not callable(parts[name]):
                raise InputError("it should be a function. If it is the game's own data, give it another name.", name)

        self._names = [f"player {player}" for player in range(self.players)]
        self._gradient = UserFunction(parts["gradient"], self._too_far)
        self._project, self._cost = (
            UserFunction(parts[name], self._too_far) if parts[name] else None for name in ("project", "cost")
        )
        self.constrained, self.has_costs = bool(self._project), bool(self._cost)
        self._rng_name = _rng_parameter(parts["gradient"])
        self.takes_rng = self._rng_name is not None
        self._try_out()

    def _too_far(self, player: int, point: np.ndarray, *_: Any) -> bool:
        return self.blown_up(point)

    def _try_out(self) -> None:
        """Call each function once, and find whether the gradient is random and whether there is an exact one."""
        for player, block in enumerate(self.blocks):
            try:
                _vector(self.gradient(player, self.start, self._rng), self.dims[player], f"gradient({player}, x0)")
                self.project(player, self.start[block])
                self.cost(player, self.start)
            except Mistake as mistake:
                mistake.when(f"round 0, at the check of gradient({player}, x0) and the other functions")
                raise
        self.has_exact = True
        try:
            first = self.field(self.start[None])[0]
        except Mistake:
            if not self.takes_rng:
                raise
            self.has_exact = False
        else:
            # Noise in proportion to the action does not show at zero.
            points = np.array([self.start, self._nearby(first)])
            with suppress(Mistake):  # the run will meet it again, and can name the round
                seen = self.field(points)
                repeats = (self.field(points) for _ in range(_REPEATS))
                self.has_exact = all(np.allclose(seen, again, rtol=1e-10, atol=0) for again in repeats)
        self.stochastic = self.takes_rng or not self.has_exact

    def check_equilibrium(self, epsilon: float | None, scale: float) -> Note | None:
        with at_key("game"):
            return check_equilibrium(self, epsilon, scale)

    def _nearby(self, gradient: np.ndarray) -> np.ndarray:
        """A short step from the start."""
        length = 1e-3 * (np.linalg.norm(self.start) or 1) / (np.linalg.norm(gradient) or 1)
        return self.feasible(self.start - length * gradient)

    def gradient(self, player: int, joint: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The game gets a copy, with which it may do as it likes."""
        who, dim = self._names[player], self.dims[player]
        if self._rng_name:
            return self._gradient(who, dim, player, joint.copy(), **{self._rng_name: rng})
        return self._gradient(who, dim, player, joint.copy())

    def project(self, player: int, action: np.ndarray) -> np.ndarray:
        if self._project is None:
            return action
        return self._project(self._names[player], self.dims[player], player, action.copy())

    def cost(self, player: int, joint: np.ndarray) -> float:
        return float(self._cost(self._names[player], 1, player, joint.copy())[0]) if self._cost else np.nan

    @cached_property
    def repels(self) -> bool:
        """Not known without the equilibrium and an exact gradient all round it."""
        with suppress(Mistake):
            return self.solved and self.has_exact and not self.constrained and super().repels
        return False

    @cached_property
    def curvature(self) -> float:
        """The steepest slope of a player's gradient on its own way from the start to the equilibrium, or downhill."""
        first, slopes = self.field(self.start[None])[0], [0.0]
        goal = self.equilibrium if self.solved else self._nearby(first)
        for player, block in enumerate(self.blocks):
            moved = self.start.copy()
            moved[block] = goal[block]
            if distance := np.linalg.norm(moved - self.start):
                with suppress(Mistake):  # no run need come here
                    change = self.gradient(player, moved, None if self.has_exact else self._rng) - first[block]
                    slopes.append(float(np.linalg.norm(np.nan_to_num(change)) / distance))
        return max(slopes)


def _number(value: Any, key: str) -> float | None:
    if value is not None and not (isinstance(value, Real) or getattr(value, "shape", None) == ()):
        raise InputError("it should be a number. If it is the game's own data, give it another name.", key)
    return None if value is None else float(value)


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [one for one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def _rng_parameter(gradient: Any) -> str | None:
    """The name of its third parameter, which gets the generator. One with a default could be meant for anything."""
    extra = _parameters(gradient)[2:]
    for parameter in extra:
        if parameter.name != "rng" and (len(extra) > 1 or parameter.default is not parameter.empty):
            raise InputError(
                f"it has a parameter `{parameter.name}`. If that is the generator, call it `rng`. "
                "Otherwise remove it, and keep its value on the game.",
                "gradient",
            )
    return extra[0].name if extra else None


def _vector(value: Any, size: int, key: str) -> np.ndarray:
    try:
        vector = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.shape != (size,) or not np.isfinite(vector).all():
        raise InputError(f"it should be a flat array of {size} finite numbers. Check it against `dims`.", key)
    return vector


@lru_cache(maxsize=2)
def _instance(kind: type, **arguments: int) -> Any:
    """A search and the run that follows it must play one game, even if making it draws random numbers."""
    with blaming(kind.__name__):
        return kind(**arguments)


class PythonSpec(GameSpec):
    """`object` is the game, its class, or the name of either in a plugin."""

    kind: Literal["python"] = "python"
    object: Any = None
    runs_user_code = True

    def _source(self) -> Any:
        with at_key("object"):
            return find_game(self.object) if isinstance(self.object, str) else self.object

    def varies_with_seed(self) -> bool:
        """Whether it is a class that takes `game.seed`."""
        source = self._source()
        return isinstance(source, type) and "seed" in (parameter.name for parameter in _parameters(source))

    def default_measure(self, game: Game | None = None) -> str:
        return "relative" if (game or self.build()).solved else "residual"

    def build(self) -> Game:
        source = self._source()
        if isinstance(source, type):
            source = _instance(source, **({"seed": self.seed} if self.varies_with_seed() else {}))
        return PythonGame(source)  # never cached: its owner may change it between runs
