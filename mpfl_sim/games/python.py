"""A game that the user writes in Python, quadratic or not."""

import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import InputError, at_key, printable, quoted, suggest
from mpfl_sim.base.notes import Note
from mpfl_sim.base.plugins import find_game
from mpfl_sim.base.user_code import Mistake, UserFunction, blaming, read_only
from mpfl_sim.games.base import Constants, Game, GameSpec, Gradient
from mpfl_sim.games.claim import check_equilibrium
from mpfl_sim.games.measures import Score
from mpfl_sim.games.metrics import OwnMetrics

_FUNCTIONS = ("gradient", "gradient_at", "project", "cost", "metrics")
_VALUES = ("dims", "x0", "equilibrium", "exact_cost", "mu", "ell", "l_max")
_REPEATS = 6  # of a gradient, to see whether it varies. Two minibatches may be equal by chance


class PythonGame(Game):
    runs_user_code = True

    def __init__(self, source: Any) -> None:
        with blaming("object"):
            parts: dict[str, Any] = {name: getattr(source, name, None) for name in (*_FUNCTIONS, *_VALUES)}
        self.summed = parts["gradient_at"] is not None
        self._function = "gradient_at" if self.summed else "gradient"
        for name in ("dims", self._function, "x0"):
            if parts[name] is None:
                raise InputError(
                    f"the game object has no `{name}`. Pass mpfl_sim.load(..., game=obj) an object with "
                    "`dims`, `x0` and `gradient(player, joint)`."
                )
        dims = np.asarray(parts["dims"], dtype=object).tolist()
        if not isinstance(dims, list) or not dims or not all(isinstance(d, int | np.integer) and d >= 1 for d in dims):
            raise InputError("it should list each player's dimension, as whole numbers of 1 or more.", "dims")
        if self.summed and len(set(dims)) > 1:
            raise InputError("it takes the others' mean, so all `dims` must be equal. Write `gradient`.", "gradient_at")
        super().__init__([int(dim) for dim in dims], _vector(parts["x0"], sum(dims), "x0"))
        self.solved = parts["equilibrium"] is not None
        if self.solved:
            self.equilibrium = _vector(parts["equilibrium"], sum(dims), "equilibrium")
        self.constants = Constants(*(_number(parts[name], name) for name in ("mu", "ell", "l_max")))
        self.exact_cost = _number(parts["exact_cost"], "exact_cost")
        if self.exact_cost is not None and not 0 < self.exact_cost < 1e15:
            raise InputError(f"{quoted(parts['exact_cost'])} is not allowed. Give a number above 0.", "exact_cost")
        for name in (self._function, "project", "cost", "metrics"):
            if parts[name] is not None and not callable(parts[name]):
                raise InputError("it should be a function. If it is the game's own data, give it another name.", name)

        self._names = [f"player {player}" for player in range(self.players)]
        self._gradient = UserFunction(parts[self._function], self._too_far)
        self._project, self._cost = (
            UserFunction(parts[name], self._too_far) if parts[name] else None for name in ("project", "cost")
        )
        self.constrained, self.has_costs = bool(self._project), bool(self._cost)
        self._rng_name = _rng_parameter(parts[self._function], self._function, 3 if self.summed else 2)
        self.takes_rng = self._rng_name is not None
        self._try_out()
        self._metrics = OwnMetrics(parts["metrics"], self) if parts["metrics"] else None
        if self._metrics:
            self.metric_names = self._metrics.names
            self.measures = {**self.measures, **dict.fromkeys(self.metric_names, Score)}

    def _too_far(self, player: int, *points: np.ndarray) -> bool:
        return any(map(self.blown_up, points))

    def _try_out(self) -> None:
        """Call each function once, and find whether the gradient is random and whether there is an exact one."""
        for player, (block, view) in enumerate(zip(self.blocks, self.views(self.start), strict=True)):
            call = f"{self._function}({player}, x0)"
            try:
                _vector(self.gradient_at(player, self.start[block], view, self._rng), self.dims[player], call)
                self.project(player, self.start[block])
                if self.has_costs:
                    self.cost(player, self.start)
            except Mistake as mistake:
                mistake.when(f"round 0, at the check of {call} and the other functions")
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
        return self.gradient_at(player, joint[self.blocks[player]], self.view(player, joint[None])[0], rng)

    def gradient_at(
        self, player: int, action: np.ndarray, view: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self.against(player, view)(action.copy(), rng).copy()

    def against(self, player: int, view: np.ndarray) -> Gradient:
        """`gradient` gets a copy. Copies at each step would slow `gradient_at`, so its arrays are read-only."""
        who, dim, start, name = self._names[player], self.dims[player], self.blocks[player].start, self._rng_name
        if self.summed:
            view = read_only(view * (1 / max(self.players - 1, 1)))

        def gradient(action: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
            point = [read_only(action), view] if self.summed else [np.concatenate([view[:start], action, view[start:]])]
            return self._gradient.borrow(who, dim, player, *point, **({name: rng} if name else {}))

        return gradient

    def metrics(self, joints: np.ndarray) -> np.ndarray:
        return self._metrics(joints) if self._metrics else super().metrics(joints)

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
        rng = None if self.has_exact else self._rng
        for player, (block, view) in enumerate(zip(self.blocks, self.views(self.start), strict=True)):
            if distance := np.linalg.norm(goal[block] - self.start[block]):
                with suppress(Mistake):  # no run need come here
                    change = self.gradient_at(player, goal[block], view, rng) - first[block]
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


def _rng_parameter(gradient: Any, key: str, place: int) -> str | None:
    """The name of its last parameter, which gets the generator. One with a default could be meant for anything."""
    extra = _parameters(gradient)[place:]
    for parameter in extra:
        if parameter.name != "rng" and (len(extra) > 1 or parameter.default is not parameter.empty):
            raise InputError(
                f"it has a parameter `{parameter.name}`. If that is the generator, call it `rng`. "
                "Otherwise remove it, and keep its value on the game.",
                key,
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
def _instance(kind: type, arguments: str) -> Any:
    """A search and the run that follows it must play one game, even if making it draws random numbers."""
    with blaming(kind.__name__):
        return kind(**json.loads(arguments))


def _read_parameters(table: Any) -> dict[str, Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, str | int | float):
            raise InputError("a scenario stores only numbers, text, lists and tables. Keep other things in the class.")
        return value

    if not isinstance(table, Mapping):
        raise InputError(f"{quoted(table)} should be a table of the constructor's keywords.")
    checked = {}
    for key, value in table.items():
        with at_key(printable(str(key))):
            checked[str(key)] = map_leaves(check, value)
    return checked


class PythonSpec(GameSpec):
    """`object` is the game, its class, or the name of either in a plugin."""

    kind: Literal["python"] = "python"
    object: Any = None
    parameters: Annotated[dict[str, Any], PlainValidator(_read_parameters)] | None = None
    runs_user_code = True
    model_keys = ("parameters",)

    def _source(self) -> Any:
        with at_key("object"):
            return find_game(self.object) if isinstance(self.object, str) else self.object

    def varies_with_seed(self) -> bool:
        """Whether it is a class that takes `game.seed`."""
        source = self._source()
        return isinstance(source, type) and "seed" in (parameter.name for parameter in _parameters(source))

    def _arguments(self, kind: type) -> dict[str, Any]:
        given, named = self.parameters or {}, {one.name: one for one in _parameters(kind)}
        takes_any = given and any(one.kind == one.VAR_KEYWORD for one in inspect.signature(kind).parameters.values())
        for key in given:
            if key == "seed":
                raise InputError("the class gets game.seed. Set that.", "parameters.seed")
            if key not in named and not takes_any:
                hint = suggest(key, named.keys() - {"seed"}) if named.keys() - {"seed"} else "Add it to `__init__`."
                raise InputError(f"{kind.__name__} takes no such keyword. {hint}", f"parameters.{printable(key)}")
        arguments = given | ({"seed": self.seed} if "seed" in named else {})
        for key in (key for key, one in named.items() if one.default is one.empty and key not in arguments):
            raise InputError(f"{kind.__name__} needs this keyword. Add it.", f"parameters.{key}")
        return arguments

    def build(self) -> Game:
        source = self._source()
        if isinstance(source, type):
            source = _instance(source, json.dumps(self._arguments(source)))
        elif self.parameters and source is not None:
            raise InputError("these go to a constructor, and this game is made already. Give its class.", "parameters")
        return PythonGame(source)  # never cached: its owner may change it between runs
