"""`mpfl_sim.Method`: an algorithm that the user writes, and the player that it is handed."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.user_code import Mistake, UserFunction, blame
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.joint_action import JointAction
from mpfl_sim.learning.learner import Improve, Sgd
from mpfl_sim.learning.oracle import FULL, Oracle, oracles
from mpfl_sim.learning.randomness import REPEATED, TurnsRandom, Watch, differ, generators
from mpfl_sim.learning.step_sizes import StepSize

_PROBED_PLAYERS = 4


class TrialsPart(Exception):
    """The trials on one timeline took different numbers of gradients, so each needs a timeline of its own."""


class MethodPlayer:
    """One player in one trial.

    `index` is its number, `action` its own action, and `updates` the count of its earlier updates. `local_steps` and
    `step_size` are the scenario's for this update. `state` is a dictionary that lasts from one update to the next, and
    `block` is the slice of the joint action that is its own.
    """

    def __init__(self, game: Game, index: int, sgd: Sgd, oracle: Oracle, seed: int | None) -> None:
        self.index, self.block, self.action = index, game.blocks[index], game.start[game.blocks[index]].copy()
        self.updates, self._local_steps, self.step_size = 0, 0, 0.0
        self.state: dict[Any, Any] = {}
        self._game, self._index, self._sgd, self._oracle, self._seed = game, index, sgd, oracle, seed
        self._shapes = self.action.shape, game.start.shape
        self._minibatches = self._fulls = 0
        self._joint: np.ndarray | None = None
        self._own_view: np.ndarray | None = None
        self._blown_up = self._drew = self._read_steps = False

    @property
    def local_steps(self) -> int:
        self._read_steps = True
        return self._local_steps

    @local_steps.setter
    def local_steps(self, steps: int) -> None:
        self._local_steps = steps

    @cached_property
    def rng(self) -> np.random.Generator:
        """Its own random stream, which follows the scenario's seed."""
        if self._seed is None:
            raise InputError("this method draws random numbers, so it needs trials. Give its class `uses_rng = True`.")
        self._drew = True
        return np.random.default_rng([self._seed, 1])

    def draw(self) -> Any:
        """A minibatch, to take several gradients on. Drawing takes no time."""
        return self._oracle.draw()

    def gradient(self, x: Any, joint: Any, samples: Any = None) -> np.ndarray:
        """Its own gradient at `joint`, with `x` in place of its block.

        A fresh minibatch, or `samples` from `draw`, takes one step time. "full" takes M/b of them.
        """
        x, joint = np.array(x, dtype=float, ndmin=1), np.asarray(joint, dtype=float)
        if (x.shape, joint.shape) != self._shapes:
            raise InputError(
                f"gradient(x, joint) was given shapes {x.shape} and {joint.shape}. "
                f"Give the player's own action, {self._shapes[0]}, and the joint action, {self._shapes[1]}."
            )
        if isinstance(samples, str) and samples == FULL:
            samples, self._fulls = FULL, self._fulls + 1
        else:
            self._minibatches += 1
        if x.dot(x) > self._game.far:
            self._blown_up = True
        gradient = self._oracle.gradient(x, self._view(joint), samples)
        if gradient.dot(gradient) == np.inf:
            self._blown_up = True
        return gradient

    def _view(self, joint: np.ndarray) -> np.ndarray:
        """That of the update's own `joint`, which cannot change, is formed once."""
        if joint is not self._joint:
            return self._oracle.view(joint)
        if self._own_view is None:
            self._own_view = self._oracle.view(joint)
        return self._own_view

    def project(self, x: Any) -> np.ndarray:
        """The nearest action that the game allows. It takes no time."""
        return self._game.project(self._index, np.array(x, dtype=float, ndmin=1))


class Method(Algorithm):
    """Subclass this with a `kind` and an `update`. The class's other fields become keys of `[algorithm]`.

    class Sgd(mpfl_sim.Method):
        kind: Literal["my-sgd"] = "my-sgd"

        def update(self, player, joint):
            x = player.action
            for _ in range(player.local_steps):
                x = x - player.step_size * player.gradient(x, joint)
            return x
    """

    # Whether it draws random numbers of its own. By default it is watched, to find out.
    uses_rng: ClassVar[bool | None] = None
    _seen_to_draw: bool = False

    def update(self, player: MethodPlayer, joint: np.ndarray) -> Any:
        """The player's next action. `joint` is the joint action as it knows it, and is read-only."""
        raise NotImplementedError

    def publish(self, joint: np.ndarray, state: dict[Any, Any]) -> Any:
        """What the server hands out in place of the joint action. `state` lasts from one round to the next."""
        return joint

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        kind = cls.model_fields[cls.tag].default if cls.tag in cls.__annotations__ else None
        if kind in cls.kinds and not issubclass(cls.kinds[kind], Method):
            raise InputError(f"{quoted(kind)} is a built-in algorithm. Give the method another kind.")
        if "__init__" in vars(cls):
            raise InputError("a method takes no `__init__`. Declare each key as a field, as in `beta: float = 0.9`.")
        ours = {*vars(Algorithm), *vars(Method)} - {"update", "publish", "uses_rng", "model_config", "model_post_init"}
        for name in (*vars(cls), *cls.model_fields):
            if name in ours and not name.startswith("_"):
                raise InputError(f"mpfl_sim.Method has its own use for the name `{name}`. Choose another.")
        for name in Algorithm.model_fields.keys() & cls.__annotations__:
            raise InputError(f"every method has the key `{name}`. Set it in the scenario, and not in the class.")
        super().__pydantic_init_subclass__(**kwargs)

    @classmethod
    def parse(cls, table: Any) -> Self:
        try:
            return super().parse(table)
        except InputError:
            raise
        except Exception as error:  # from a validator of the user's
            raise blame(error, cls.__name__)  # noqa: B904

    def problem(self, game: Game) -> Game:
        own = type(self)
        if own.tag not in own.__annotations__:
            raise InputError(f'{own.__name__} has no kind of its own. Add one: kind: Literal["mine"] = "mine".')
        if own.update is Method.update:
            raise InputError(f"{own.__name__} has no `update(self, player, joint)`. Write one.", "kind")
        return game

    @property
    def publishes(self) -> bool:
        return type(self).publish is not Method.publish

    def as_random(self) -> Self:
        method = self.model_copy()
        method._seen_to_draw = True
        return method

    def sgd(self, game: Game, constants: Constants) -> Sgd:
        sgd = super().sgd(game, constants)
        if self.uses_rng or self._seen_to_draw or (self.is_watched(sgd) and self._draws_at_once(game, constants, sgd)):
            return replace(sgd, noisy=True)
        return sgd

    def is_watched(self, sgd: Sgd) -> bool:
        """Whether a draw of its own would be news."""
        return self.uses_rng is None and not sgd.noisy

    def _draws_at_once(self, game: Game, constants: Constants, sgd: Sgd) -> bool:
        """Try a step of the first players, so that most random methods have their trials before any run."""
        watch = Watch(self)
        try:
            with suppress(InputError), np.errstate(all="ignore"):  # the run will meet it, and can name the round
                step = self.bind_step(replace(constants, slope=game.slope(sgd.batch)), None)(0, 1, 0)
                step = 1 / (game.curvature or 1) if math.isnan(step) else step  # where a search for it starts
                for player, block in enumerate(game.blocks[:_PROBED_PLAYERS]):
                    learner = self.learner(game, player, sgd, np.zeros(1, np.uint64))
                    learner(game.start[None, block], game.start[None], 1, step)
                publish = UserFunction(self.publish, lambda joint, state: False)
                if differ(*(publish("the server", len(game.start), game.start.copy(), {}) for _ in range(2))):
                    return True
        except TurnsRandom:
            return True
        return watch.moved()

    def bind_step(self, constants: Constants, rounds: int | None) -> StepSize:
        if self.step_size.from_theorem:
            raise InputError(
                f"{quoted(self.step_size.shorthand())} is a step for pearl-sgd, and its theorem does not cover your "
                'method. Give a number, or "tuned".'
            )
        return super().bind_step(constants, rounds)

    def joint_action(self, game: Game, trials: int, measure: Measure) -> JointAction:
        return _Publisher(self, game, trials, measure) if self.publishes else JointAction(game, trials, measure)

    def learner(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        return MethodLearner(self, game.source, player, sgd, states)


class InFull(Game):
    """A game whose views are whole joint actions, not just what each cost depends on."""

    def __init__(self, source: Game) -> None:
        super().__init__(source.dims, source.start)
        self._source, self.solved, self.runs_user_code = source, source.solved, source.runs_user_code

    @cached_property
    def equilibrium(self) -> np.ndarray:  # type: ignore[override]
        return self._source.equilibrium

    @property
    def source(self) -> Game:
        return self._source

    def needs(self, player: int) -> list[int]:
        return self.source.needs(player)

    def view(self, player: int, joint: np.ndarray) -> np.ndarray:
        return joint.copy()


def _twin(player: MethodPlayer) -> MethodPlayer | None:
    """A copy whose update leaves the player as it is. None if its state cannot be copied."""
    twin = copy(player)
    with suppress(Exception):  # each library has its own for what it will not copy
        twin.action, twin.state = deepcopy((player.action, player.state))
        return twin
    return None


class MethodLearner:
    """`work` is what its latest update took, in step times, and `took_full` whether any took a full gradient."""

    def __init__(self, method: Method, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> None:
        self._game, self._index, self._sgd, self._keeps_own = game, player, sgd, method.publishes
        seeds = [None] * len(states) if method.uses_rng is False else states.tolist()
        trials = zip(oracles(game, player, sgd, states), seeds, strict=True)
        self._players = [MethodPlayer(game, player, sgd, oracle, seed) for oracle, seed in trials]
        self._update = UserFunction(method.update, lambda player, joint: player._blown_up or game.blown_up(joint))
        self._who, self._updates, self.work, self.took_full = f"player {player}", 0, 0.0, False
        self._watched, self.read_steps = method.is_watched(sgd), False

    def checkpoint(self) -> Callable[[], None]:
        """What puts it back as it is now."""
        updates, twins = self._updates, [_twin(player) for player in self._players]
        if not all(twins):
            raise Mistake("its state cannot be copied, so lost work cannot be undone. Keep arrays in it.", self._who)

        def restore() -> None:
            self._updates, self._players = updates, list(filter(None, twins))

        return restore

    def _joints(self, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        """An action that the player was not sent is 0. Where it was sent only a sum, each has an equal share."""
        game, joints = self._game, view
        if view.shape[1] < len(game.start):
            if game.summed and view.shape == action.shape:
                joints = np.tile(view / max(game.players - 1, 1), game.players)
            else:
                joints = np.zeros((len(view), len(game.start)))
                joints[:, game.columns[self._index]] = view
        if joints is not view or not self._keeps_own:
            joints[:, game.blocks[self._index]] = action
        joints.flags.writeable = False
        return joints

    def _differs(self, twin: MethodPlayer, player: MethodPlayer, joint: np.ndarray, result: np.ndarray) -> bool:
        """Whether the same update, made again, gives another action or takes another time. Or it keeps a generator."""
        again = self._update(self._who, len(result), twin, joint)
        same_time = (twin._minibatches, twin._fulls) == (player._minibatches, player._fulls)
        return differ(result, again) or not same_time or bool(generators(player.state.values()))

    def __call__(self, action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        improved, works, joints = np.empty_like(action), set(), self._joints(action, view.copy())
        for trial, player in enumerate(self._players):
            player.action, player.updates = action[trial].copy(), self._updates
            player.local_steps, player.step_size = steps, step_size
            player._minibatches, player._fulls, player._blown_up = 0, 0, False
            joint = player._joint = joints[trial]
            twin = _twin(player) if self._watched and self._updates in REPEATED else None
            result = self._update(self._who, action.shape[1], player, joint)
            player._joint = player._own_view = None
            if twin and self._differs(twin, player, joint, result):
                raise TurnsRandom
            if self._watched and player._drew:
                raise TurnsRandom
            improved[trial] = self._game.project(self._index, result)
            works.add(player._minibatches + player._fulls * self._sgd.full_cost(self._index))
            self.took_full |= bool(player._fulls)
            self.read_steps |= player._read_steps
        if len(works) > 1:
            raise TrialsPart
        self._updates, self.work = self._updates + 1, works.pop()
        return improved


class _Publisher(JointAction):
    """The error stays that of the players' own actions."""

    def __init__(self, method: Method, game: Game, trials: int, measure: Measure) -> None:
        super().__init__(game, trials, measure)
        self._publish = UserFunction(method.publish, lambda joint, state: game.blown_up(joint))
        self._states: list[dict[Any, Any]] = [{} for _ in range(trials)]
        self._published = self.joint

    def post(self, actions: dict[int, np.ndarray]) -> None:
        super().post(actions)
        joints = self.joint.copy()
        joints.flags.writeable = False
        trials = zip(joints, self._states, strict=True)
        self._published = np.array([self._publish("the server", len(joint), joint, state) for joint, state in trials])

    @property
    def handed_out(self) -> np.ndarray:
        return self._published

    def view(self, player: int) -> np.ndarray:
        return self.game.view(player, self._published)
